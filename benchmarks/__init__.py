"""fastrec's benchmarks. Run them from the repository root."""
