"""Thread counts, BLAS limits, and the executor protocol."""
