"""Similarities and neighborhood predictions."""
