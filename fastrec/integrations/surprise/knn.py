"""The drop-ins for Surprise's k-NN algorithms.

As in Surprise, x is the side that similarities compare (users if `user_based`), and y is the other.
The matrix has a row for each y, in input order, which is how Surprise breaks ties.
"""

import numpy as np
import surprise
from surprise.prediction_algorithms.knns import SymmetricAlgo

from fastrec.errors import ArgumentValueError, InputValueError
from fastrec.integrations.surprise.base import (
    UNKNOWN_ID_REASON,
    DropIn,
    Estimates,
    check_option_names,
)
from fastrec.integrations.surprise.predictions import Details, Template, Testset
from fastrec.kernels.neighbors.search import NeighborSearch
from fastrec.kernels.neighbors.similarity import compute_dense_similarity
from fastrec.kernels.neighbors.similarity_engine import SimilarityMetric
from fastrec.kernels.sparse.csr import Csr
from fastrec.utils.validation import build_unknown_name_error, check_integer
from fastrec.utils.warnings import warn_caller

# Scripts often pass random_state, which is accepted and unused: k-NN is deterministic.
_ARGUMENTS = ("k", "min_k", "sim_options", "bsl_options", "verbose", "n_threads", "random_state")
_SIMILARITY_OPTIONS = ("name", "user_based", "min_support", "shrinkage")
_SIMILARITIES = ("cosine", "msd", "pearson", "pearson_baseline")


class UnknownSimilarityError(ArgumentValueError, NameError):
    """The name in `sim_options` is invalid. Surprise raises a NameError."""


class _KNNBase(DropIn):
    def __init__(self, *args: object, n_threads: int | None = None, **kwargs: object) -> None:
        check_option_names(f"{type(self).__name__} argument", kwargs, _ARGUMENTS)
        super().__init__(*args, n_threads=n_threads, **kwargs)

    def _fit_terms(self) -> None:
        check_option_names("key of sim_options", self.sim_options, _SIMILARITY_OPTIONS)
        check_integer("k", self.k, 1)
        check_integer("min_k", self.min_k)
        SymmetricAlgo.fit(self, self.trainset)
        self._fit_offsets()
        self.sim = self.compute_similarities()

    @property
    def _is_by_user(self) -> bool:
        return not self.sim_options["user_based"]

    def _fit_offsets(self) -> None:
        """Fit the offsets that center the ratings."""

    def _test_vectorized(self, testset: Testset, verbose: bool) -> list[surprise.Prediction]:
        if self._refresh_matrix().shape != (self.n_y, self.n_x):
            return list(surprise.AlgoBase.test(self, testset, verbose))
        return super()._test_vectorized(testset, verbose)

    def compute_similarities(self) -> np.ndarray:
        """Compute the similarities that `sim_options` specifies.

        Returns
        -------
        ndarray of float64, shape (n_x, n_x)
        """
        options, matrix = self.sim_options, self._matrix
        if (name := str(options.get("name", "msd")).lower()) not in _SIMILARITIES:
            raise UnknownSimilarityError(
                *build_unknown_name_error("similarity", name, _SIMILARITIES).args
            )
        min_support = options.get("min_support", 1)
        metric = SimilarityMetric(name.replace("pearson_baseline", "cosine"), True, min_support)
        if matrix.transpose(self.n_threads).flag_unsorted_rows(self.n_threads).any():
            warn_caller(
                "The trainset repeats some (user, item) pairs, so Surprise's own, slower code "
                "computes the similarities. Drop the repeats to get fastrec's speed.",
            )
            return np.asarray(super().compute_similarities())
        if name == "pearson_baseline":
            shrinkage = options.get("shrinkage", 100)
            metric = SimilarityMetric("cosine", True, max(metric.min_support, 2), shrinkage)
            matrix = self._compute_residuals()
        self._log_progress(f"Computing the {name} similarity matrix...")
        similarity = compute_dense_similarity(matrix, metric, self.n_threads, np.float64)
        np.fill_diagonal(similarity, 1)
        self._log_progress("Done computing similarity matrix.")
        return similarity

    def _compute_residuals(self) -> Csr:
        x_biases, y_biases = self.switch(*self.compute_baselines())
        y_offsets = self._get_global_mean() + y_biases
        return self._matrix.subtract_offsets(y_offsets, x_biases, None, self.n_threads)

    def _average_neighbors(
        self, matrix: Csr, users: np.ndarray, items: np.ndarray
    ) -> tuple[np.ndarray, Estimates]:
        """Return the mask of pairs with `min_k` neighbors, and the weighted means (else 0)."""
        similarity = np.ascontiguousarray(self.sim, np.float64)  # callers may set `sim`
        if similarity.shape != (expected := (self.n_x, self.n_x)):
            raise InputValueError(f"sim must have shape {expected}, not {similarity.shape}")
        is_known = (users >= 0) & (items >= 0)
        xs, ys = self.switch(users[is_known], items[is_known])
        search = NeighborSearch(matrix, self.k, 0, self.n_threads)
        sums = search.sum_from_matrix(similarity, ys, xs, np.full(len(xs), -1, np.int32))
        means, sizes = np.zeros(len(users)), np.zeros(len(users), np.int32)
        means[is_known], sizes[is_known] = sums.compute_means(), sums.sizes
        has_min_k = sizes >= max(self.min_k, 1)
        details, size_range = Details(len(users)), range(sizes.max(initial=0) + 1)
        templates: list[Template] = [{"actual_k": k, "was_impossible": False} for k in size_range]
        details.assign_templates(is_known, templates, sums.sizes)
        return has_min_k, Estimates(means * has_min_k, details, {UNKNOWN_ID_REASON: ~is_known})


class KNNBasic(_KNNBase, surprise.KNNBasic):
    """Predicts the similarity-weighted mean of the k nearest ratings.

    An unknown id, or a pair with fewer than `min_k` neighbors, gets the global mean.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.KNNBasic`.
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        has_min_k, result = self._average_neighbors(self._matrix, users, items)
        result.impossible["Not enough neighbors."] = (
            ~has_min_k & ~result.impossible[UNKNOWN_ID_REASON]
        )
        return result


class KNNWithMeans(_KNNBase, surprise.KNNWithMeans):
    """Predicts x's mean plus the weighted mean of the neighbors' deviations from their means.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.KNNWithMeans`.
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def _fit_offsets(self) -> None:
        by_x = self._matrix.transpose(self.n_threads)
        self.means = by_x.compute_row_means(n_threads=self.n_threads)

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        centered = self._matrix.subtract_offsets(None, self.means, None, self.n_threads)
        _, result = self._average_neighbors(centered, users, items)
        result.values += self.means[self.switch(users, items)[0]]
        return result


class KNNWithZScore(_KNNBase, surprise.KNNWithZScore):
    """As `KNNWithMeans`, with each deviation in units of its x's standard deviation.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.KNNWithZScore`.
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def _fit_offsets(self) -> None:
        by_x = self._matrix.transpose(self.n_threads)
        self.means = by_x.compute_row_means(n_threads=self.n_threads)
        self.overall_sigma = by_x.values.std(dtype=np.float64)
        squared_deviations = by_x.compute_moments(self.means, None, self.n_threads)[1]
        sigmas = np.sqrt(squared_deviations / by_x.counts.clip(1))
        self.sigmas = np.where(sigmas > 0, sigmas, self.overall_sigma)

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        centered = self._matrix.subtract_offsets(None, self.means, None, self.n_threads)
        centered.values[:] /= np.where(self.sigmas > 0, self.sigmas, 1)[centered.indices]
        _, result = self._average_neighbors(centered, users, items)
        xs = self.switch(users, items)[0]
        result.values = self.means[xs] + result.values * self.sigmas[xs]
        return result


class KNNBaseline(_KNNBase, surprise.KNNBaseline):
    """Predicts the baseline plus the weighted mean of the neighbors' residuals.

    Parameters
    ----------
    *args, **kwargs
        As in `surprise.KNNBaseline`.
    n_threads : int, optional
        The thread count; by default all usable cores. Results do not depend on it.
    """

    def _fit_offsets(self) -> None:
        self.bu, self.bi = self.compute_baselines()
        self.bx, self.by = self.switch(self.bu, self.bi)

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        _, result = self._average_neighbors(self._compute_residuals(), users, items)
        del result.impossible[UNKNOWN_ID_REASON]
        result.values += self._estimate_baselines(users, items)
        return result
