"""Validation, memory limits, progress, interrupts and atomic files."""
