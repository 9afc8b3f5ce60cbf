"""Weights for a sum of predictions, from held-out ratings in standardized units."""

import numpy as np

from fastrec.parallel.blas import limit_blas_threads

# The ridge penalty, in squared standardized differences summed over ratings.
_PRIOR_PRECISION = 5.0
_N_GENERATIONS = 4000


def fit_blend_weights(features: np.ndarray, targets: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Solve least squares, shrunk toward `prior` so that a small holdout cannot overfit."""
    with limit_blas_threads():
        system = features.T @ features + _PRIOR_PRECISION * np.eye(len(prior))
        residuals = targets - features @ prior
        return np.asarray(prior + np.linalg.solve(system, features.T @ residuals))


def evolve_weights(
    features: np.ndarray, targets: np.ndarray, initial: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Run a (1+1) evolution strategy: add Gaussian noise, and accept it if the error decreases."""
    with limit_blas_threads():
        gram, products = features.T @ features, features.T @ targets
    best, step_size = initial, 0.1
    best_error = best @ gram @ best - 2 * best @ products
    for noise in rng.standard_normal((_N_GENERATIONS, len(initial))):
        candidate = best + step_size * noise
        error = candidate @ gram @ candidate - 2 * candidate @ products
        # Rechenberg's rule: the step size converges to a success rate of 1/5.
        step_size *= 1.2 if error < best_error else 1.2**-0.25
        if error < best_error:
            best, best_error = candidate, error
    return best
