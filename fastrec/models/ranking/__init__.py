"""The models that rank items by how likely a user is to choose them."""
