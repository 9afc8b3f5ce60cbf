"""The CSR layout, conversions to it, and integer encoding."""
