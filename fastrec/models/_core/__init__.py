"""What all models share: the base classes, the fitted state and the file schema."""
