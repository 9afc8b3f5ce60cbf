"""The average of a chain's predictions, in memory that is independent of the number of sweeps."""

from collections.abc import Callable
from functools import partial

import numpy as np
lazy from scipy.linalg import block_diag

from fastrec.kernels.dense import (
    allocate_padded,
    compute_inner_products,
    multiply_tall,
    stack_columns,
)
from fastrec.kernels.sharded.dense import ShardedArray
from fastrec.models.factorization.bayesian import algebra
from fastrec.models.factorization.bayesian.sampler import GibbsChain
from fastrec.parallel.shards import Shards

# An array, and the map from its leading columns to factors and a bias.
type Term = tuple[Shards[np.ndarray], np.ndarray]

_N_SNAPSHOTS = 8
_N_SAMPLED_RATINGS = 16_384  # whose rows choose the directions that a truncation retains
_BLOCK_ROWS = 16_384
_RANK = 1.5  # in multiples of n_factors
_MAX_TERMS = 4


class SweepAverage:
    """A weighted sum of products of user and item factors, stored as one pair of bounded rank.

    Each sweep adds a term to both sides. A few terms are truncated to one by an SVD, in which a
    row weighs as many ratings as it has.
    """

    STATE = "terms total_weight n_added snapshots"

    def __init__(self, chain: GibbsChain, n_sweeps: int) -> None:
        self.sides = chain.users, chain.items
        self.rank = int(_RANK * (len(chain.users.basis) - 1) + 0.5)
        self.samples = [
            algebra.sample_rows(side.matrix.counts, _N_SAMPLED_RATINGS) for side in self.sides
        ]
        self.terms: list[list[Term]] = [[], []]
        self.total_weight, self.n_added = 0.0, 0
        self.snapshot_interval = max(n_sweeps // _N_SNAPSHOTS, 1)
        self.snapshots: list[tuple[np.ndarray, np.ndarray]] = []

    def add_sweep(self) -> None:
        # Conditional means carry less noise than draws, and their products predict better.
        users, items = self.sides
        self._add_terms([(side.means, side.basis) for side in self.sides], 1)
        if self.n_added % self.snapshot_interval == 0:
            draws = ShardedArray(items.coordinates, items.matrix.bounds, len(items.basis))
            rows = draws.take_rows(self.samples[1].rows) @ items.basis
            self.snapshots = [*self.snapshots, (rows, users.basis.T @ users.basis)][-_N_SNAPSHOTS:]
        self.n_added += 1

    def add_rows(self, sides: list[ShardedArray], fraction: float) -> None:
        """Add each side's factors and bias, so that they are `fraction` of the average."""
        weight = self.total_weight * fraction / (1 - fraction)
        self._add_terms([(rows.blocks, np.eye(rows.n_columns)) for rows in sides], weight)

    def _add_terms(self, sides: list[Term], weight: float) -> None:
        for terms, (blocks, basis) in zip(self.terms, sides, strict=True):
            terms.append((blocks, np.c_[basis[:, :-1] * weight**0.5, basis[:, -1] * weight]))
        self.total_weight += weight
        if len(self.terms[0]) == _MAX_TERMS:
            self._truncate()

    def _truncate(self, scale: float = 1) -> None:
        """Replace the terms by one, times `scale`, whose map is the identity."""
        factor_maps, grams = [], []
        for side, sample, terms in zip(self.sides, self.samples, self.terms, strict=True):
            factor_maps.append(block_diag(*(basis[:, :-1] for _, basis in terms)))
            grams.append(
                _map_terms(_compute_sample_gram, terms, sample.split_by_shard(side.matrix))
            )
        left, right = (m.T @ g.compute_sum() @ m for m, g in zip(factor_maps, grams, strict=True))
        # With right = root @ root.T, this is the sum's Gram matrix in an orthonormal basis.
        root = algebra.compute_cholesky(algebra.add_ridge(right, 1e-30))
        values, axes = algebra.compute_principal_axes(root.T @ left @ root, self.rank)
        transforms = (
            root @ axes / np.sqrt(values),
            algebra.solve_lower(root, axes, True) * np.sqrt(values),
        )
        for terms, factor_map, transform in zip(self.terms, factor_maps, transforms, strict=True):
            biases = np.concatenate([basis[:, -1] for _, basis in terms])
            joint_map = np.c_[factor_map @ transform * scale**0.5, biases * scale]
            blocks = _map_terms(_multiply_terms, terms, joint_map.astype(np.float32))
            terms[:] = [(blocks, np.eye(len(values) + 1))]

    def compute_rows(self, std: float) -> list[ShardedArray]:
        """Return each side's mean factors followed by its mean bias, in rating units."""
        self._truncate(std / self.total_weight)
        return [
            ShardedArray(blocks, side.matrix.bounds, len(basis))
            for side, [(blocks, basis)] in zip(self.sides, self.terms, strict=True)
        ]

    def compute_user_precision(self, item_rows: ShardedArray, std: float) -> np.ndarray:
        """Average the snapshots' user priors, transformed into the basis of `item_rows`."""
        rows, scales = self.samples[1].rows, self.samples[1].scales[:, None]
        basis = _build_design(item_rows.take_rows(rows)) * scales
        system = basis.T @ basis
        system += np.diag(1e-4 * system.diagonal())
        covariance = np.zeros_like(system)
        for snapshot, prior_covariance in self.snapshots:
            transform = np.linalg.solve(system, basis.T @ (_build_design(snapshot) * scales))
            covariance += transform @ prior_covariance @ transform.T
        covariance *= std**2 / len(self.snapshots)
        covariance += np.diag(1e-3 * covariance.diagonal())
        return np.asarray(np.linalg.inv(covariance), np.float32)


def _build_design(rows: np.ndarray) -> np.ndarray:
    """Return the factors and a column of ones: the regressors of the other side's rows."""
    return np.hstack([rows[:, :-1], np.ones((len(rows), 1))])


def _map_terms(
    function: Callable[..., np.ndarray], terms: list[Term], argument: object
) -> Shards[np.ndarray]:
    (first, *others), widths = [blocks for blocks, _ in terms], [len(basis) for _, basis in terms]
    return first.map(partial(function, widths), argument, *others)


def _compute_sample_gram(
    widths: list[int], first: np.ndarray, sample: algebra.RowSample, *others: np.ndarray
) -> np.ndarray:
    blocks = _trim_blocks(widths, first, *others)
    rows = stack_columns(blocks, sample.rows, sample.scales)
    return compute_inner_products(rows, rows, None)[: sum(widths), : sum(widths)]


def _multiply_terms(
    widths: list[int], first: np.ndarray, joint_map: np.ndarray, *others: np.ndarray
) -> np.ndarray:
    out, blocks = (
        allocate_padded(len(first), joint_map.shape[1]),
        _trim_blocks(widths, first, *others),
    )
    for start in range(0, len(out), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        stacked = stack_columns([block[rows] for block in blocks])
        multiply_tall(stacked[:, : len(joint_map)], joint_map, None, out[rows])
    return out[:, : joint_map.shape[1]]


def _trim_blocks(widths: list[int], *blocks: np.ndarray) -> list[np.ndarray]:
    return [block[:, :width] for block, width in zip(blocks, widths, strict=True)]
