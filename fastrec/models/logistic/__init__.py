"""Models built on per-item logistic regressions."""
