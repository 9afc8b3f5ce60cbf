"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastrec import _kernels
from fastrec.errors import InputTypeError, InputValueError
from fastrec.kernels.dense import as_padded, compute_inner_products, multiply_padded
from fastrec.kernels.ranges import summarize_range
from fastrec.kernels.sharded.dense import gather_rows
from fastrec.kernels.sharded.rows import stack_blocks
from fastrec.kernels.sharded.sparse import Matrix, as_sharded
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.kernels.sparse.csr import Csr
from fastrec.parallel.blas import limit_blas_threads
from fastrec.parallel.steps import iterate_steps
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.memory import allocate_scratch, require_memory
from fastrec.utils.progress import iterate_chunks
from fastrec.utils.typing import Float32Array, RandomStateLike, SparseMatrix
from fastrec.utils.validation import (
    as_finite_floats,
    as_seed,
    check_integer,
    check_positive,
    check_shape,
)

MAX_FACTORS = 4096
_INITIAL_WIDTH = 0.1
_MAX_CONFIDENCE = 1e9


class ImplicitFactors(NamedTuple):
    """The result of `fit_implicit_als`. A score is the dot product of a row of each.

    Attributes
    ----------
    user_factors : float32 ndarray of shape (n_users, n_factors)
    item_factors : float32 ndarray of shape (n_items, n_factors)
    """

    user_factors: Float32Array
    item_factors: Float32Array


def fit_implicit_als(
    X: SparseMatrix | Csr,
    *,
    n_factors: int = 64,
    regularization: float = 10.0,
    alpha: float = 2.0,
    n_epochs: int = 15,
    initial: tuple[ArrayLike, ArrayLike] | None = None,
    n_steps: int = 2,
    random_state: RandomStateLike = 0,
    n_threads: int | None = None,
) -> ImplicitFactors:
    """Minimize the sum over all pairs of c (p - u.v)^2, plus `regularization` (|U|^2 + |V|^2).

    A stored pair has c = `alpha` * abs(weight), and p = 1 if its weight is positive. Any other pair
    has c = 1 and p = 0. These are the parameters of the `implicit` package. An epoch costs
    O(nnz * n_factors + (n_users + n_items) * n_factors^2).

    Parameters
    ----------
    X : sparse matrix or array of shape (n_users, n_items)
        The weights. Repeated entries add up.
    n_factors : int, default 64
    regularization : float, default 10
    alpha : float, default 2
    n_epochs : int, default 15
        Each updates the users, then the items.
    initial : (user_factors, item_factors), optional
        The factors to start from, such as an earlier result. They are not modified.
    n_steps : int, default 2
        The preconditioned conjugate-gradient steps per row and epoch.
    random_state : int, Generator, RandomState or None, default 0
        Seeds the item factors, unless `initial` is given.
    n_threads : int, optional
        The maximum thread count. The result does not depend on it.

    Returns
    -------
    ImplicitFactors
        Both matrices are rotated in each epoch, so only their product is comparable to `initial`.

    Raises
    ------
    InputTypeError
        If `X` is not sparse, or another argument has the wrong type.
    InputValueError
        If a value is not finite, an argument is out of range, or the factors overflow float32.
    MemoryError
        If the factors would exceed the memory limit.
    """
    by_user, n_epochs = as_csr(X, n_threads, sums_repeats=True), check_integer("n_epochs", n_epochs)
    trainer = ALSTrainer(
        by_user, n_factors, regularization, alpha, n_steps, initial, random_state, n_threads
    )
    trainer.run_epochs(n_epochs)
    return trainer.get_factors()


class ALSTrainer:
    """The state of `fit_implicit_als`, for callers that run the epochs themselves."""

    def __init__(
        self, by_user: Matrix, n_factors: int, regularization: float, alpha: float, n_steps: int,
        initial: tuple[ArrayLike, ArrayLike] | None, random_state: RandomStateLike,
        n_threads: int | None,
    ) -> None:  # fmt: skip
        n_factors = check_integer("n_factors", n_factors, 1)
        by_user = as_sharded(by_user, n_threads)
        n_copies = 1 + 2 / len(by_user.blocks)
        n_bytes = 4 * n_copies * sum(by_user.shape) * n_factors + 100.0 * n_factors**2
        require_memory(n_bytes, f"Fitting {n_factors:,} factors", "lower n_factors")
        self.n_factors = check_integer("n_factors", n_factors, 1, MAX_FACTORS)
        self.options = (
            check_positive("regularization", regularization),
            check_positive("alpha", alpha),
            check_integer("n_steps", n_steps, 1, 10_000),
        )
        if (confidence := alpha * max(by_user.blocks.map(_find_max_weight))) > _MAX_CONFIDENCE:
            raise InputValueError(
                f"alpha times the largest weight is {confidence:g}, which could overflow float32"
            )
        self.matrices = by_user, by_user.transpose()
        self.sides = [
            matrix.blocks.map(
                _pad_factors, side if side is None else matrix.split_rows(side), n_factors
            )
            for matrix, side in zip(
                self.matrices, _initialize(by_user, n_factors, initial, random_state), strict=True
            )
        ]

    def run_epochs(self, n_epochs: int) -> None:
        for _ in iterate_steps("Epochs", n_epochs, [(self, "sides")]):
            self.run_epoch()

    def run_epoch(self) -> None:
        for solved, fixed in [(0, 1), (1, 0)] if all(self.matrices[0].shape) else []:
            eigenvalues, axes = self.compute_axes(fixed)
            self.sides[fixed] = self.sides[fixed].map(multiply_padded, axes)
            self.sides[solved] = self.matrices[solved].blocks.map(
                _solve_block, self.sides[solved], gather_rows(self.sides[fixed]), eigenvalues, axes,
                self.options,
            )  # fmt: skip

    def compute_axes(self, side: int) -> tuple[Float32Array, Float32Array]:
        """Return the eigenvalues and eigenvectors of the Gram matrix of the users (0) or items."""
        gram = self.sides[side].map(_compute_gram, self.n_factors).compute_sum()
        with limit_blas_threads():
            eigenvalues, axes = np.linalg.eigh(_check_finite(gram))
        return eigenvalues.clip(0).astype(np.float32), axes.astype(np.float32)

    def collect_side(self, side: int, axes: np.ndarray | None = None) -> Float32Array:
        """Return the factors of the users (0) or of the items, times any `axes`."""
        blocks = self.sides[side] if axes is None else self.sides[side].map(multiply_padded, axes)
        rows = (block[:, : self.n_factors] for block in blocks)
        return np.array(stack_blocks(rows, self.matrices[side].shape[0]), order="C")

    def get_factors(self) -> ImplicitFactors:
        return ImplicitFactors(self.collect_side(0), _check_finite(self.collect_side(1)))


def _find_max_weight(block: Csr) -> float:
    return float(abs(summarize_range(block.values)).max(initial=0))


def _pad_factors(block: Csr, factors: np.ndarray | None, n_factors: int) -> np.ndarray:
    factors = np.zeros((block.shape[0], n_factors), np.float32) if factors is None else factors
    return as_padded(factors, n_factors)


def _compute_gram(factors: np.ndarray, n_factors: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return compute_inner_products(factors, factors, None)[:n_factors, :n_factors]


def _solve_block(
    matrix: Csr, factors: np.ndarray, fixed: np.ndarray, eigenvalues: np.ndarray, axes: np.ndarray,
    options: tuple[float, float, int],
) -> np.ndarray:  # fmt: skip
    factors, padded = multiply_padded(factors, axes), as_padded(eigenvalues[None], len(axes))[0]
    solve_rows(matrix, as_padded(fixed, len(axes)), padded, factors, *options, None)
    return factors


def draw_initial_items(n_items: int, n_factors: int, rng: np.random.Generator) -> Float32Array:
    return (rng.random((n_items, n_factors), np.float32) - np.float32(0.5)) * np.float32(
        _INITIAL_WIDTH
    )


def solve_rows(
    matrix: Csr,
    fixed: np.ndarray,
    eigenvalues: np.ndarray,
    factors: np.ndarray,
    regularization: float,
    alpha: float,
    n_steps: int,
    n_threads: int | None,
) -> None:
    """Improve `factors` in place. `fixed` has the diagonal Gram matrix `eigenvalues`."""
    steps = (matrix.counts + 8) * ((n_steps + 1) * (factors.shape[1] + 32) / 8)
    n_threads = resolve_threads(n_threads, steps.sum())
    scratch = allocate_scratch(n_threads, 16 * factors.shape[1]).view(np.float32)
    penalties = np.full(len(factors), regularization, np.float32)
    for chunk in iterate_chunks("Solving", len(factors), steps, n_threads):
        _kernels.als.solve_rows(
            matrix, fixed, eigenvalues, alpha, penalties, n_steps, chunk.start, chunk.stop, factors,
            scratch,
        )  # fmt: skip


def _initialize(
    matrix: Matrix,
    n_factors: int,
    initial: tuple[ArrayLike, ArrayLike] | None,
    seed: RandomStateLike,
) -> Sequence[np.ndarray | None]:
    rng = np.random.default_rng(as_seed(seed))
    if initial is None:
        items = draw_initial_items(matrix.n_columns, n_factors, rng)
        return [None, items]
    if not isinstance(initial, tuple | list) or len(initial) != 2:
        raise InputTypeError(
            f"initial must be (user_factors, item_factors), not a {type(initial).__name__}"
        )
    sides = [as_finite_floats("initial", side) for side in initial]
    for index, side in enumerate(sides):
        check_shape(f"initial[{index}]", side.shape, matrix.shape[index], n_factors)
    return sides


def _check_finite(array: np.ndarray) -> np.ndarray:
    if not np.isfinite(array).all():
        raise InputValueError("The factors overflow float32; lower alpha, or rescale the weights")
    return array
