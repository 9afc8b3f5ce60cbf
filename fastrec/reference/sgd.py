"""Stochastic gradient descent, one mini-batch index a time.

The tile order, the learning rates and the initial factors come from `sgd_plan`, as the kernel's do.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, groupby

import numpy as np

from fastrec.kernels.factorization import sgd_plan
from fastrec.kernels.factorization.sgd import Factorization, InitialFactors
from fastrec.kernels.factorization.sgd_plan import BiasTerm, Regularization
from fastrec.reference.entries import as_coo, list_rows
from fastrec.utils.typing import RandomStateLike, SparseMatrix
from fastrec.utils.validation import as_seed

type _Penalties = Callable[[float, np.ndarray], np.ndarray]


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
    """See `fastrec.kernels.sgd_factorize` for the parameters and the result."""
    entries = [(u, i, value) for u, row in enumerate(list_rows(X)) for i, value in row.items()]
    users, items, values = (np.array(column) for column in zip(*entries, strict=True))
    mean = values.mean() if biases else 0.0
    scale = math.sqrt(np.mean((values - mean) ** 2)) or 1.0
    values = (values - mean) / scale
    max_value = abs(values).max()
    first_rate = learning_rate or sgd_plan.compute_default_rate(rate_schedule, n_epochs, max_value)
    if not isinstance(regularization, tuple):
        regularization = Regularization(*[regularization] * 4)

    def compute_penalties(base: float, counts: np.ndarray) -> np.ndarray:
        return np.asarray(base * (1 + prior_ratings / counts.clip(1))).clip(max=1 / first_rate)

    rng = np.random.default_rng(as_seed(random_state))
    n_users, n_items = as_coo(X).shape
    counts = np.bincount(users, minlength=n_users), np.bincount(items, minlength=n_items)
    bias = [np.zeros(n_users), np.zeros(n_items)]
    if initial is None:
        factors = [sgd_plan.draw_initial_factors(n, n_factors, rng) for n in (n_users, n_items)]
    elif isinstance(initial, Sequence):
        factors = [np.asarray(side) / math.sqrt(scale) for side in initial]
    else:
        factors = [side / math.sqrt(scale) for side in (initial.user_factors, initial.item_factors)]
        bias = [biases * side / scale for side in (initial.user_biases, initial.item_biases)]
    factors = [factors[side].astype(np.float64) * (counts[side] > 0)[:, None] for side in (0, 1)]
    bias = [bias[side].astype(np.float64) * (counts[side] > 0) for side in (0, 1)]
    factor_penalty = [compute_penalties(regularization[side], counts[side]) for side in (0, 1)]
    bias_penalty = [compute_penalties(regularization[2 + side], counts[side]) for side in (0, 1)]
    squares = [np.zeros(len(side)) for side in counts]

    def adapt_rate(rate: float, side: int, row: int, gradient: np.ndarray) -> float:
        if rate_schedule in sgd_plan.GRADIENT_DECAY:
            squares[side][row] *= sgd_plan.GRADIENT_DECAY[rate_schedule]
            squares[side][row] += gradient @ gradient / max(n_factors, 1)
        return rate / math.sqrt(1 + squares[side][row])

    grid = sgd_plan.Grid(*counts, n_factors)
    tiles = grid.user_blocks[users] * grid.size + grid.item_blocks[items]
    terms = [_Term(term, grid.item_blocks[items], compute_penalties) for term in bias_terms]
    for epoch in range(n_epochs):
        rate = sgd_plan.compute_epoch_rate(rate_schedule, first_rate, epoch, n_epochs)
        size = sgd_plan.compute_group_size(rate, max_value, len(terms))
        for group in _iterate_groups(tiles, grid.draw_rounds(schedule, rng).ravel(), users, size):
            user = users[group[0]]
            errors = [
                values[index]
                - bias[0][user]
                - bias[1][items[index]]
                - factors[0][user] @ factors[1][items[index]]
                - sum(term.bias[term.slots[index]] for term in terms)
                for index in group
            ]
            user_rate, factor_update, bias_update = 0.0, np.zeros(n_factors), 0.0
            for index, error in zip(group, errors, strict=True):
                for term in terms:
                    term.update_bias(index, rate, error)
                item, item_row = items[index], factors[1][items[index]]
                gradient = error * item_row - factor_penalty[0][user] * factors[0][user]
                step = adapt_rate(rate, 0, user, gradient)
                user_rate += step
                factor_update += step * error * item_row
                bias_update += step * error
                gradient = error * factors[0][user] - factor_penalty[1][item] * item_row
                step = adapt_rate(rate, 1, item, gradient)
                factors[1][item] += step * gradient
                bias[1][item] += biases * step * (error - bias_penalty[1][item] * bias[1][item])
            factors[0][user] *= max(1 - user_rate * factor_penalty[0][user], 0)
            factors[0][user] += factor_update
            bias[0][user] *= max(1 - user_rate * bias_penalty[0][user], 0)
            bias[0][user] += biases * bias_update
        for term in terms:
            term.average_copies()
    return Factorization(
        (factors[0] * math.sqrt(scale)).astype(np.float32),
        (factors[1] * math.sqrt(scale)).astype(np.float32),
        (bias[0] * scale).astype(np.float32),
        (bias[1] * scale).astype(np.float32),
        float(mean),
        tuple((term.average_copies() * scale).astype(np.float32) for term in terms),
    )


def _iterate_groups(
    tiles: np.ndarray, order: np.ndarray, users: np.ndarray, size: int
) -> Iterator[tuple[int, ...]]:
    """Yield the mini-batches: up to `size` ratings of one user in one tile."""
    for tile in order:
        for _, ratings in groupby(np.flatnonzero(tiles == tile).tolist(), users.__getitem__):
            yield from batched(ratings, size, strict=False)


class _Term:
    def __init__(self, term: BiasTerm, blocks: np.ndarray, compute_penalties: _Penalties) -> None:
        self.slots = list(zip(term.groups, blocks * term.shared, strict=True))
        self.bias: dict[tuple[int, int], float] = defaultdict(float)
        self.penalties = compute_penalties(term.regularization, np.bincount(term.groups))

    def update_bias(self, index: int, rate: float, error: float) -> None:
        slot = self.slots[index]
        self.bias[slot] += rate * (error - self.penalties[slot[0]] * self.bias[slot])

    def average_copies(self) -> np.ndarray:
        sizes = Counter(group for group, _ in self.slots)
        means = np.zeros(len(self.penalties))
        for slot in self.slots:
            means[slot[0]] += self.bias[slot] / sizes[slot[0]]
        self.bias = {slot: means[slot[0]] for slot in self.slots}
        return means
