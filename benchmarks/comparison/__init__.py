"""The jobs of `benchmarks.compare`, and each side's implementation."""
