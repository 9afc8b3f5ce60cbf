"""(user, row) pairs sorted by row, so that each row is loaded once."""

from typing import NamedTuple, Self

import numpy as np

from fastrec.kernels.sparse.csr import group_by_key
from fastrec.utils.validation import MAX_INDEX


class PairBatch(NamedTuple):
    users: np.ndarray
    rows: np.ndarray
    positions: np.ndarray  # of each pair in the input

    @classmethod
    def from_pairs(
        cls, users: np.ndarray, rows: np.ndarray, n_rows: int, n_threads: int | None
    ) -> Self:
        if len(rows) * 16 < n_rows + 4096:  # too few pairs to amortize a counting sort
            positions = rows.argsort(kind="stable").astype(np.int32)
            return cls(users[positions], rows[positions], positions)
        positions = np.arange(len(rows), dtype=np.int32)
        groups = group_by_key(rows, users, positions, (n_rows, MAX_INDEX), n_threads)
        return cls(groups.indices, groups.expand_row_indices(), groups.values)

    def take_slice(self, chunk: slice) -> PairBatch:
        return PairBatch(self.users[chunk], self.rows[chunk], self.positions[chunk])

    def find_row_bounds(self) -> np.ndarray:
        """Return the offsets that delimit the pairs of each distinct row."""
        changes = np.flatnonzero(self.rows[1:] != self.rows[:-1]) + 1
        return np.concatenate([[0], changes, [len(self.rows)]])
