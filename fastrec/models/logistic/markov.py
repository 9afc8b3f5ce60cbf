"""A Markov network over the items, from the L1 regressions' weights."""

from dataclasses import replace
from functools import cached_property

import numpy as np
lazy from scipy.sparse import coo_array, csr_matrix

from fastrec.data import is_single_id
from fastrec.kernels.logistic import compute_logits
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.levels import find_rating_levels
from fastrec.models._core.predictor import Histories, IdFormatter, Query, Terms
from fastrec.models._core.schema import define_model, define_record
from fastrec.models._core.training import TrainingSet
from fastrec.models.logistic.classifiers import ClassifierModel, ClassifierPredictor, Classifiers
from fastrec.parallel.blas import limit_blas_threads
from fastrec.utils.typing import Float32Array, Float64Array, Id, Ids
from fastrec.utils.validation import check_array, check_positive

_HISTOGRAM_PRIOR_RATINGS = 8
# The terms of an explanation. The last potential, the edges, gets one term per rated item.
_POTENTIAL_NAMES = "item's histogram", "user's histogram", "overall histogram", "items seen"
# The prior mean of each potential's weight.
_PRIOR_WEIGHTS = np.array([1.0, 1.0, -1.0, 0.3, 0.5])
_PRIOR_PRECISION = 10.0
_NEWTON_STEPS = 12


@define_record("predictor.markov")
class MarkovPredictor(ClassifierPredictor):
    """In `couplings`, column 2 j is the weight of having rated j, and 2 j + 1 the edge to j."""

    couplings: Csr
    levels: Float32Array
    std: float
    user_log_histograms: Float32Array
    item_log_histograms: Float32Array
    potential_weights: Float64Array

    @cached_property
    def split_couplings(self) -> tuple[Csr, Csr]:
        """The even columns of `couplings`, and the odd columns, which are the edges."""
        is_edge = self.couplings.indices % 2 == 1
        return self.couplings.filter_entries(~is_edge), self.couplings.filter_entries(is_edge)

    def compute_potentials(self, query: Query) -> list[np.ndarray]:
        """Return each unweighted log-potential, broadcastable to (n_pairs, n_levels)."""
        users, items, _, n_threads = query
        item_logs, user_logs = self.item_log_histograms, self.user_log_histograms
        potentials = [item_logs[items], user_logs[users], item_logs[-1:]]
        standardized_levels = (self.levels - self.levels[0]) / self.std
        for couplings in self.split_couplings:
            logits = compute_logits(self.classifiers.features, couplings, users, items, n_threads)
            potentials.append(logits[:, None] * standardized_levels)
        return potentials

    def compute_probabilities(self, query: Query) -> Float32Array:
        pairs = zip(self.potential_weights.tolist(), self.compute_potentials(query), strict=True)
        return _compute_softmax(np.asarray(sum(weight * potential for weight, potential in pairs)))

    def score(self, query: Query) -> Float32Array:
        return (self.compute_probabilities(query) * self.levels).sum(axis=1, dtype=np.float32)

    def compute_terms(self, query: Query, ids: IdFormatter) -> Terms:
        log_odds = [values[0, -1] - values[0, 0] for values in self.compute_potentials(query)]
        terms = dict(zip(_POTENTIAL_NAMES, self.potential_weights * log_odds, strict=False))
        edges = self.split_couplings[1].take_rows(query.items)
        rated = self.classifiers.features.take_rows(query.users)
        items, edge_indices, rating_indices = np.intersect1d(
            edges.indices // 2, rated.indices, return_indices=True
        )
        scale = self.potential_weights[-1] * (self.levels[-1] - self.levels[0]) / self.std
        contributions = scale * edges.values[edge_indices] * rated.values[rating_indices]
        for item, contribution in zip(items.tolist(), contributions, strict=True):
            terms[f"rating of item {ids.format_item(item)}"] = contribution
        return Terms(terms, "log-odds of the highest level against the lowest")

    def fold_in(self, histories: Histories) -> MarkovPredictor:
        classifiers = self.classifiers.fold_in(histories)
        prior = np.exp(self.item_log_histograms[-1])
        histograms = _compute_log_histograms(histories.matrix, self.levels, prior)
        network = replace(self, classifiers=classifiers, user_log_histograms=histograms)
        vars(network)["split_couplings"] = self.split_couplings  # shares the cached value
        return network

    def check_arrays(self, n_users: int, n_items: int) -> None:
        self.classifiers.check_arrays(n_users, n_items)
        self.couplings.check(n_items, 2 * n_items)
        check_positive("std", self.std)
        check_array("levels", self.levels, np.float32, None)
        n_levels = len(self.levels)
        check_array("user_log_histograms", self.user_log_histograms, np.float32, n_users, n_levels)
        check_array("item_log_histograms", self.item_log_histograms, np.float32, n_items, n_levels)
        check_array("potential_weights", self.potential_weights, np.float64, len(_PRIOR_WEIGHTS))


def _compute_softmax(potentials: np.ndarray) -> np.ndarray:
    probabilities = np.exp(potentials - potentials.max(axis=1, keepdims=True))
    return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))


def _compute_log_histograms(ratings: Csr, levels: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return each row's smoothed log-frequency of each level, rounding to the nearest level."""
    cells = ((levels[1:] + levels[:-1]) / 2).searchsorted(ratings.values)
    cells += np.repeat(np.arange(ratings.shape[0]) * len(levels), ratings.counts)
    counts = np.bincount(cells, minlength=ratings.shape[0] * len(levels)).reshape(-1, len(levels))
    counts = counts + _HISTOGRAM_PRIOR_RATINGS * prior
    return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True)), np.float32)


def _build_couplings(classifiers: Classifiers) -> Csr:
    """Return the regression weights, a row per item, with the rating weights symmetrized."""
    weights = classifiers.weights
    assert isinstance(weights, Csr)
    items = np.flatnonzero(classifiers.row_indices >= 0)[weights.expand_row_indices()]
    is_edge = weights.indices % 2 == 1
    values = np.where(is_edge, weights.values / 2, weights.values)
    rows = np.r_[items, weights.indices[is_edge] // 2]
    columns = np.r_[weights.indices, 2 * items[is_edge] + 1]
    shape = len(classifiers.row_indices), weights.n_columns
    return as_csr(coo_array((np.r_[values, values[is_edge]], (rows, columns)), shape).tocsr())


def _fit_potential_weights(potentials: list[np.ndarray], outcomes: np.ndarray) -> np.ndarray:
    """Minimize the held-out log-loss plus a Gaussian prior, by Newton steps of bounded length."""
    features = np.stack(np.broadcast_arrays(*potentials), axis=2).astype(float)
    observed, weights = features[np.arange(len(outcomes)), outcomes].sum(axis=0), _PRIOR_WEIGHTS
    flat = features.reshape(-1, len(weights))
    with limit_blas_threads():
        for _ in range(_NEWTON_STEPS):
            weighted = features * _compute_softmax(features @ weights)[:, :, None]
            expected = weighted.sum(axis=1)
            prior_gradient = _PRIOR_PRECISION * (weights - _PRIOR_WEIGHTS)
            gradient = expected.sum(axis=0) - observed + prior_gradient
            hessian = weighted.reshape(flat.shape).T @ flat - expected.T @ expected
            step = np.linalg.solve(hessian + _PRIOR_PRECISION * np.eye(len(weights)), gradient)
            weights = weights - step / max(1, 3 * abs(step).max())
            if abs(step).max() < 1e-4:
                break
    return weights


@define_model("model.markov_network")
class MarkovNetwork(ClassifierModel[MarkovPredictor]):
    """A distribution over each user's ratings, whose nodes are items. `predict` is its mean.

    Items i and j share an edge where either's L1 regression weights the other's rating. The edge's
    log-affinity is a(i,j) (r_i - c_i) (r_j - c_j), with c the centering values and a a multiple of
    the two weights' mean. A node's own potential comes from the item's and the user's histograms
    and from which items the user rated. Their weights are fitted on held-out ratings.

    Unrated neighbors are omitted, not marginalized: a user's network has just the items that the
    user rated and the queried item. Inference is therefore exact. An unknown id has the overall
    histogram and no edges. Ratings must take at most 21 levels.

    Parameters
    ----------
    C, centering, min_raters, max_raters, tolerance, random_state, n_threads
        As for the L1 regressions of `ItemLogistic`.
    """

    def train(self, training: TrainingSet) -> MarkovPredictor:
        levels = find_rating_levels(training.matrix, "MarkovNetwork")
        retained, holdout = training.split_holdout(0.1, self.random_state, max_size=50_000)
        potentials = self._fit_network(retained, levels).compute_potentials(holdout.query)
        weights = _fit_potential_weights(potentials, levels.searchsorted(holdout.values))
        return replace(self._fit_network(training, levels), potential_weights=weights)

    def _fit_network(self, training: TrainingSet, levels: Float32Array) -> MarkovPredictor:
        """Fit everything but the potential weights, which are set to their prior mean."""
        classifiers = self._fit_classifiers(training, "l1")
        counts = np.bincount(levels.searchsorted(training.matrix.values), minlength=len(levels))
        prior = (counts + 1.0) / (counts + 1.0).sum()
        users = _compute_log_histograms(training.matrix, levels, prior)
        items = _compute_log_histograms(training.by_item, levels, prior)
        couplings, std = _build_couplings(classifiers), training.std
        return MarkovPredictor(classifiers, couplings, levels, std, users, items, _PRIOR_WEIGHTS)

    def predict_proba(self, users: object, items: Id | Ids | None = None) -> Float32Array:
        """Predict the probability of each of `levels_`, given the user's other ratings.

        Parameters
        ----------
        users, items : id or array-like of shape (n_pairs,)
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_pairs, n_levels), dtype float32
            The shape is (n_levels,) for a single pair.

        Raises
        ------
        InputError
            As in `predict`.
        """
        probabilities = self._map_pairs(users, items, None, MarkovPredictor.compute_probabilities)
        return probabilities[0] if is_single_id(users) and is_single_id(items) else probabilities

    @property
    def levels_(self) -> Float32Array:
        """The distinct training ratings, ascending, of shape (n_levels,)."""
        return self._predictor.levels

    @property
    def affinities_(self) -> csr_matrix:
        """a(i,j), as a symmetric float32 matrix in the order of `item_ids_`."""
        network, edges = self._predictor, self._predictor.split_couplings[1]
        scale = network.potential_weights[-1] / (network.std * network.classifiers.feature_scale)
        values = edges.values * np.float32(scale)
        matrix = Csr(edges.indptr[:-1], edges.indices // 2, values, len(self.item_ids_))
        return csr_matrix(matrix.to_scipy())
