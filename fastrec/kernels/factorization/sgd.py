"""Matrix factorization by stochastic gradient trainer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastrec import _kernels
from fastrec.errors import InputValueError
from fastrec.kernels.dense import compute_inner_products, multiply_tall
from fastrec.kernels.factorization import sgd_plan
from fastrec.kernels.factorization.sgd_plan import BiasTerm, Regularization, compute_epoch_rate
from fastrec.kernels.ranges import summarize_range
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.parallel.blas import limit_blas_threads
from fastrec.parallel.threads import resolve_threads
from fastrec.utils import progress, validation
from fastrec.utils.memory import pad_rows, require_memory
from fastrec.utils.typing import Float32Array, RandomStateLike, SparseMatrix
from fastrec.utils.validation import as_seed, check_integer, check_number, check_shape

MAX_FACTORS = 10_000
_WEAK_VARIANCE_RATIO = 0.15  # to the largest, at which a direction gets half the shrinkage
_BIAS, _BIAS_PENALTY, _FACTOR_PENALTY = range(3)


@dataclass(frozen=True, eq=False)
class Factorization:
    """The result of `sgd_factorize`, in the units of its input.

    rating = mean + user bias + item bias + user factors . item factors + term biases.

    Attributes
    ----------
    user_factors, item_factors : float32 ndarray of shape (n_users or n_items, n_factors)
    user_biases, item_biases : float32 ndarray of shape (n_users or n_items,)
    mean : float
    term_biases : tuple of float32 ndarray of shape (n_groups,)
        One array per `BiasTerm`.
    """

    user_factors: Float32Array
    item_factors: Float32Array
    user_biases: Float32Array
    item_biases: Float32Array
    mean: float
    term_biases: tuple[Float32Array, ...] = ()


type InitialFactors = Factorization | Sequence[ArrayLike] | None


def sgd_factorize(
    X: SparseMatrix,
    *,
    n_factors: int = 64,
    n_epochs: int = 20,
    learning_rate: float | None = None,
    regularization: float | Regularization = 0.035,
    prior_ratings: float = 120,
    biases: bool = True,
    bias_terms: Sequence[BiasTerm] = (),
    rate_schedule: str = "decay",
    schedule: str = "tiled",
    initial: InitialFactors = None,
    random_state: RandomStateLike = 0,
    n_threads: int | None = None,
) -> Factorization:
    """Fit mean + b_u + b_i + p_u . q_i to the stored values of X (users x items).

    With error e, rate a and row penalty r, the updates are b += a (e - r b) for each bias,
    p_u += a (e q_i - r p_u) and q_i += a (e p_u - r q_i). The values are standardized first, so
    the same settings suit every scale. Up to four ratings of one user form a mini-batch; fewer if
    the rate is high. The cost is O(n_epochs * ratings * n_factors).

    Parameters
    ----------
    X : sparse matrix or array of shape (n_users, n_items)
        The ratings. A stored 0 is a rating.
    n_factors : int, default 64
        The number of latent factors, at most 10,000.
    n_epochs : int, default 20
        The number of passes over the ratings.
    learning_rate : float, optional
        The initial rate. The default is chosen so that `n_epochs` suffice.
    regularization : float or Regularization, default 0.035
        One L2 penalty, or one for each of the four parameter groups.
    prior_ratings : float, default 120
        A row with n ratings has r = `regularization` * (1 + `prior_ratings` / n), at most 1 / a.
        0 gives the textbook rule.
    biases : bool, default True
        Whether to fit the mean and the user and item biases.
    bias_terms : sequence of BiasTerm, default ()
        Additional biases, by group of ratings.
    rate_schedule : {"decay", "constant", "inverse-root", "adagrad", "rmsprop"}, default "decay"
        "decay" falls linearly to 0. "adagrad" and "rmsprop" adapt the rate per row.
    schedule : {"tiled", "hogwild"}, default "tiled"
        "tiled" is bit-identical for any thread count. "hogwild" has no barriers, and its threads
        race on shared rows.
    initial : Factorization or (user factors, item factors), optional
        The starting point. The default is small random factors.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the initial factors and the tile order.
    n_threads : int, optional
        The maximum thread count.

    Returns
    -------
    Factorization
        In the units of `X`. Users and items without ratings have zero factors and biases.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If `X` is empty, an argument is out of range, or SGD diverges.
    MemoryError
        If the factors would exceed the memory limit.
    """
    trainer = SGDTrainer(
        as_csr(X, n_threads),
        n_factors=n_factors,
        n_epochs=n_epochs,
        learning_rate=learning_rate,
        regularization=regularization,
        prior_ratings=prior_ratings,
        biases=biases,
        bias_terms=bias_terms,
        rate_schedule=rate_schedule,
        schedule=schedule,
        initial=initial,
        random_state=random_state,
        n_threads=n_threads,
    )
    with progress.track_progress("SGD", check_integer("n_epochs", n_epochs)) as advance:
        for epoch in range(n_epochs):
            rate = compute_epoch_rate(rate_schedule, trainer.learning_rate, epoch, n_epochs)
            trainer.run_epoch(rate)
            advance(1)
    return trainer.get_factorization()


class SGDTrainer:
    """The state of `sgd_factorize`, for callers that run the epochs themselves.

    The compiled `train_tiles` reads its attributes.
    """

    def __init__(
        self,
        matrix: Csr,
        *,
        n_factors: int,
        n_epochs: int,
        learning_rate: float | None,
        regularization: float | Regularization,
        prior_ratings: float,
        biases: bool,
        bias_terms: Sequence[BiasTerm],
        rate_schedule: str,
        schedule: str,
        initial: InitialFactors,
        random_state: RandomStateLike,
        n_threads: int | None,
        unit: float | None = None,
        mean: float | None = None,
        total_counts: Sequence[np.ndarray] | None = None,
    ) -> None:
        """Train on (value - `mean`) / `unit`; by default, on the standardized values.

        If `matrix` is a subset of the ratings, `total_counts` by user and item set the penalties.
        """
        if not matrix.nnz:
            raise InputValueError("X has no stored ratings; at least 1 is required")
        self.n_factors = check_integer("n_factors", n_factors, 0)
        n_bytes = 8.0 * n_factors * sum(matrix.shape)
        require_memory(n_bytes, f"n_factors={n_factors:,}", "lower n_factors")
        check_integer("n_factors", n_factors, 0, MAX_FACTORS)
        self.prior_ratings = check_number("prior_ratings", prior_ratings, 0)
        self.has_biases = validation.check_bool("biases", biases)
        self.is_adaptive = rate_schedule in sgd_plan.GRADIENT_DECAY
        self.gradient_decay = sgd_plan.GRADIENT_DECAY.get(rate_schedule, 0.0)
        self.schedule, self.epoch = schedule, 0
        self.rng = np.random.default_rng(as_seed(random_state))
        self.n_threads = resolve_threads(n_threads, matrix.nnz * (n_factors + 50) / 10)
        self.kernel = _kernels.sgd
        self.counts = matrix.counts, matrix.count_by_column(n_threads)
        self.grid = self._build_grid()

        if mean is None:
            mean = float(matrix.compute_moments(n_threads=n_threads)[0].sum() / matrix.nnz)
        self.mean = mean * biases
        squares = matrix.compute_moments(np.array(self.mean), n_threads=n_threads)[1].sum()
        self.std = math.sqrt(squares / matrix.nnz) or 1.0
        self.scale = unit or self.std
        extremes = summarize_range(matrix.values, n_threads)
        deviation = float(max(extremes.max() - self.mean, self.mean - extremes.min()))
        self.max_value = deviation / self.scale
        if learning_rate is None:
            n_epochs = check_integer("n_epochs", n_epochs)
            learning_rate = sgd_plan.compute_default_rate(rate_schedule, n_epochs, self.max_value)
        self.learning_rate = validation.check_positive("learning_rate", learning_rate)
        sources = self._build_tiles(matrix, keep_sources=bool(bias_terms))
        self._build_terms(bias_terms, sources)
        if not isinstance(regularization, tuple):
            regularization = Regularization(*[regularization] * 4)
        user_penalty, item_penalty, user_bias_penalty, item_bias_penalty = regularization
        counts = total_counts or self.counts
        self.users = self._build_states(counts[0], user_bias_penalty, user_penalty)
        self.items = self._build_states(counts[1], item_bias_penalty, item_penalty)
        self.user_factors = self._initialize_rows(0, initial)
        self.item_factors = self._initialize_rows(1, initial)

    def _build_grid(self) -> sgd_plan.Grid:
        return sgd_plan.Grid(*self.counts, self.n_factors)

    def _build_tiles(self, matrix: Csr, keep_sources: bool) -> np.ndarray | None:
        size = self.grid.size
        user_bounds = self.grid.user_blocks.searchsorted(np.arange(size + 1))
        ends = np.zeros((size, size), np.int64)
        self.ratings = np.empty((matrix.nnz, 3), np.int32)
        sources = np.empty(matrix.nnz, np.int64) if keep_sources else None
        self.kernel.build_tiles(
            matrix, user_bounds, self.grid.item_blocks, self.mean, 1 / self.scale, ends,
            self.ratings, sources, self.n_threads,
        )  # fmt: skip
        self.tiles = np.c_[np.r_[0, ends.ravel()[:-1]], ends.ravel()]
        return sources

    def _build_terms(self, terms: Sequence[BiasTerm], sources: np.ndarray | None) -> None:
        """Assign each term a slice of `self.terms`, with layout (n_copies, n_groups)."""
        self.n_terms = len(terms)
        slots = np.empty((len(self.ratings), len(terms)), np.int32)
        states, start = [np.zeros((0, 4), np.float32)], 0
        self.term_layouts: list[tuple[slice, np.ndarray]] = []  # with each copy's averaging weights
        for column, term in enumerate(terms):
            groups = validation.as_index_array("BiasTerm.groups", term.groups, 2**31 // 256)
            check_shape("BiasTerm.groups", groups.shape, len(slots))
            n_copies, n_groups = self.grid.size if term.shared else 1, int(groups.max()) + 1
            copies = self.grid.item_blocks[self.ratings[:, 1]] if term.shared else 0
            indices = copies * n_groups + groups[sources]
            counts = np.bincount(indices, minlength=n_copies * n_groups).reshape(n_copies, -1)
            totals = counts.sum(axis=0)
            slots[:, column] = start + indices
            states.append(self._build_states(np.tile(totals, n_copies), term.regularization, 0))
            self.term_layouts.append((slice(start, start + counts.size), counts / totals.clip(1)))
            start += counts.size
        self.slots, self.terms = slots.ravel(), np.concatenate(states)

    def _build_states(self, counts: np.ndarray, bias_l2: float, factor_l2: float) -> np.ndarray:
        """Return each row's (bias, bias penalty, factor penalty, sum of squared gradients)."""
        states = np.zeros((len(counts), 4), np.float32)
        weights = 1 + self.prior_ratings / counts.clip(1)
        for column, penalty in (_BIAS_PENALTY, bias_l2), (_FACTOR_PENALTY, factor_l2):
            penalties = check_number("regularization", penalty, 0) * weights
            states[:, column] = np.minimum(penalties, 1 / self.learning_rate)
        return states

    def _initialize_rows(self, axis: int, initial: InitialFactors) -> Float32Array:
        """Return the padded factors of the users (`axis` 0) or items, and set their biases."""
        name, states = (("user", self.users), ("item", self.items))[axis]
        shape, lanes = (len(states), self.n_factors), self.kernel.VECTOR_LANES
        if initial is None:
            factors = pad_rows(sgd_plan.draw_initial_factors(*shape, self.rng), lanes)
        else:
            field = f"{name}_factors"
            values = initial[axis] if isinstance(initial, Sequence) else getattr(initial, field)
            factors = pad_rows(_validate_initial(field, values, *shape), lanes)
            factors /= math.sqrt(self.scale)
            if self.has_biases and not isinstance(initial, Sequence):
                field = f"{name}_biases"
                biases = _validate_initial(field, getattr(initial, field), len(states))
                states[:, _BIAS] = biases / self.scale
        is_unrated = self.counts[axis] == 0
        factors[is_unrated], states[is_unrated, _BIAS] = 0, 0
        return factors

    def run_epoch(self, rate: float) -> float:
        """Visit every rating once, and return the RMSE of the errors before each update."""
        self.epoch += 1
        steps = len(self.ratings) * (self.n_factors + 50) / 8 / self.grid.size**2
        turns = self.tiles[self._plan_schedule(progress.CHUNK_STEPS / steps)]
        losses = np.empty(turns.shape[:3])
        group_size, n_threads = self._compute_group_size(rate), self.n_threads
        axis = int(len(turns) == 1)  # a single turn is chunked by lane
        steps *= math.prod(losses.shape[axis + 1 :])
        for chunk in progress.iterate_chunks("Epoch", turns.shape[axis], steps, n_threads):
            index = np.s_[:, chunk] if axis else chunk
            self.kernel.train_tiles(self, rate, group_size, turns[index], losses[index], n_threads)
        # An exact sum, since the order of the losses depends on the thread count.
        error = math.sqrt(math.fsum(losses.flat) / len(self.ratings))
        check_divergence(
            error * self.scale, max(self.std, self.scale), self.epoch, self.learning_rate
        )
        for rows, weights in self.term_layouts:
            if len(weights) > 1:
                self.terms[rows, _BIAS] = np.tile(self._average_copies(rows, weights), len(weights))
        return error * self.scale

    def shrink_weak_directions(self, fraction: float) -> None:
        """Shrink the factors by up to `fraction`, along the directions of little variance."""
        if not self.n_factors:
            return
        with limit_blas_threads():
            gram = compute_inner_products(self.item_factors, self.item_factors, self.n_threads)
            variances, axes = np.linalg.eigh(gram)
            ratios = variances / (_WEAK_VARIANCE_RATIO * variances[-1] + 1e-30)
            transform = axes * (1 - fraction / (1 + ratios**2)) @ axes.T
        for factors in self.user_factors, self.item_factors:
            factors[:] = multiply_tall(factors, transform, self.n_threads)

    def _plan_schedule(self, max_tiles: float) -> np.ndarray:
        rounds = self.grid.draw_rounds(self.schedule, self.rng)
        return sgd_plan.merge_into_lanes(rounds, self.n_threads, max_tiles)

    def _compute_group_size(self, rate: float) -> int:
        return sgd_plan.compute_group_size(rate, self.max_value, self.n_terms)

    def _average_copies(self, rows: slice, weights: np.ndarray) -> np.ndarray:
        return np.asarray((self.terms[rows, _BIAS].reshape(weights.shape) * weights).sum(axis=0))

    def get_factorization(self) -> Factorization:
        root, scale = np.float32(math.sqrt(self.scale)), np.float32(self.scale)
        term_biases = (self._average_copies(*layout) for layout in self.term_layouts)
        return Factorization(
            self.user_factors[:, : self.n_factors] * root,
            self.item_factors[:, : self.n_factors] * root,
            self.users[:, _BIAS] * scale,
            self.items[:, _BIAS] * scale,
            self.mean,
            tuple(biases.astype(np.float32) * scale for biases in term_biases),
        )


class DivergenceError(FloatingPointError, InputValueError):
    """The learning rate was too high."""


def check_divergence(error: float, value_scale: float, epoch: int, rate: float) -> None:
    """Raise if an epoch's RMSE is NaN, or at least 100 times `value_scale`."""
    if not error < 100 * value_scale:
        raise DivergenceError(f"SGD diverged in epoch {epoch}; lower learning_rate from {rate}")


def _validate_initial(field: str, values: ArrayLike, *shape: int) -> Float32Array:
    array = validation.as_finite_floats(f"initial {field}", values)
    check_shape(f"initial {field}", array.shape, *shape)
    return array
