"""Sparse and dense matrices in shards of consecutive rows."""
