"""The default model: a blend that is chosen on held-out training rows."""
