"""Top-n selection."""
