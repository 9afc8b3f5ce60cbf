"""Building a CSR matrix gives the same result for any order of its entries."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastrec.kernels.sparse.csr import build_csr


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("has_repeats", [False, True])
@pytest.mark.parametrize("keys", ["", "row", "column", "column row", "row column"])
def test_sorted_entries_give_the_same_matrix(keys, has_repeats, dtype):
    cells = np.random.default_rng(0).choice(300 * 200, 20_000, replace=has_repeats)
    sides = {"row": cells // 200 + 1, "column": cells % 200 + 1}
    order = np.lexsort([np.arange(len(cells)), *(sides[key] for key in keys.split())])
    rows, columns = (side[order].astype(np.int32) for side in sides.values())
    values = np.arange(len(cells), dtype=dtype)
    matrix, expected = build_csr(rows, columns, values, (302, 202)), np.lexsort((columns, rows))
    assert matrix.shape == (302, 202)
    assert_array_equal(matrix.expand_row_indices(), rows[expected])
    assert_array_equal(matrix.indices, columns[expected])
    assert_array_equal(matrix.values, values[expected])
    assert not np.shares_memory(matrix.values, values)
