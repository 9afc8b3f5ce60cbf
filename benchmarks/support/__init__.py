"""Data sets and table output that all benchmarks share."""
