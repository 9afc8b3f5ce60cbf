"""Combinations of models."""
