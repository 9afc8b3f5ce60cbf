import numpy as np
import pytest

from fastrec import metrics


def test_errors_equal_known_values():
    assert metrics.rmse([1, 2, 3], [1, 5, 7]) == pytest.approx((25 / 3) ** 0.5)
    assert metrics.mae(np.uint8([1, 2, 3]), np.uint8([1, 5, 7])) == pytest.approx(7 / 3)


def test_squares_do_not_overflow_float32():
    assert metrics.rmse(np.float32([1e30]), np.float32([-1e30])) == pytest.approx(2e30)


@pytest.mark.parametrize(
    ("predicted", "actual", "message"),
    [
        ([1], [1, 2], "shape"),
        ([[1], [2]], [1, 2], "shape"),
        ([], [], "no ratings"),
        ([np.nan], [1], "NaN"),
    ],
)
def test_invalid_arrays_are_rejected(predicted, actual, message):
    with pytest.raises(ValueError, match=message):
        metrics.rmse(predicted, actual)


def test_every_count_has_a_bin():
    bins = metrics.error_by_bins([1, 2, 3, 4], [0, 0, 0, 0], [0, 9, 10, 5000], [10, 20, 30])
    assert [(row["bin"], row["n_ratings"], row["mae"]) for row in bins.to_rows()] == [
        ("0-9", 2, 1.5),
        ("10-19", 1, 3),
        ("30+", 1, 4),
    ]
    assert list((bins + bins).to_frame()["n_ratings"]) == [4, 2, 2]


@pytest.mark.parametrize("edges", [[10, 5], [5, 5], [-1], [1.5], 4])
def test_invalid_edges_are_rejected(edges):
    with pytest.raises((ValueError, TypeError), match="edge"):
        metrics.error_by_bins([1], [1], [1], edges)


def test_precision_divides_by_k_even_if_the_list_is_shorter():
    quality = metrics.ranking_quality([[False, True]], [2], k=10)
    assert quality == pytest.approx((0.1, 0.5, 1 / np.log2(3) / (1 + 1 / np.log2(3))))


def test_users_without_relevant_items_are_excluded():
    assert metrics.ranking_quality([[True, True], [False, False]], [5, 0]) == (1, 0.4, 1)
