"""Readers, output writers and the model archive."""
