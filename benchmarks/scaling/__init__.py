"""Predicted speedups on many cores. `python -m benchmarks.scaling` prints them."""
