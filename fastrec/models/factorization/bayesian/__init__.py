"""Bayesian factorization."""
