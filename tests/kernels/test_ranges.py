import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastrec.kernels.ranges import summarize_range

LENGTH = 200_003


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("offset", [-5000, 0, 5000])
def test_the_summary_has_the_same_extremes(iterate_thread_counts, dtype, offset):
    values = np.random.default_rng(0).normal(offset, 300, LENGTH).astype(dtype)
    for n_threads in iterate_thread_counts():
        summary = summarize_range(values, n_threads)
        assert_array_equal([summary.min(), summary.max()], [values.min(), values.max()])


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("index", [0, 70_001, -1])
def test_a_value_that_is_not_finite_is_in_the_summary(value, index):
    values = np.ones(LENGTH, np.float32)
    values[index] = value
    summary = summarize_range(values)
    assert_array_equal(summary[~np.isfinite(summary)], [value])
