"""Input handling that all kernels share: formats, validation and seeds."""

import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from matrices import generate_matrix
from numpy.testing import assert_allclose, assert_array_equal

from fastrec import kernels, reference

X = generate_matrix(12, 9, 0.6, values="with zeros")
SIMILARITY = np.random.default_rng(0).random((9, 9))
MATRIX_KERNELS = {
    "pearson": lambda X: kernels.pearson_similarity(X),
    "top cosine": lambda X: kernels.cosine_similarity(X, top_n=3).toarray(),
    "msd": lambda X: kernels.msd_similarity(X),
    "knn": lambda X: kernels.knn_predict(X, SIMILARITY, range(9), range(9))[0],
    "sgd": lambda X: kernels.sgd_factorize(X, n_factors=3).user_factors,
    "logistic": lambda X: kernels.item_logistic(X, penalty="l2").weights,
    "gibbs": lambda X: kernels.draw_factors(X, np.ones((9, 2)), np.ones((12, 2)), np.eye(2), 1)[0],
    "ranking": lambda X: kernels.top_n_products(np.ones((12, 1)), np.ones((9, 1)), 4, exclude=X)[0],
}
parametrize_kernels = pytest.mark.parametrize(
    "kernel", MATRIX_KERNELS.values(), ids=list(MATRIX_KERNELS)
)


@pytest.mark.parametrize("name", reference.__all__)
def test_references_have_the_kernels_signatures(name):
    def list_parameters(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]

    assert list_parameters(kernels) == list_parameters(reference)
    assert list_parameters(kernels)[-1] == ("n_threads", inspect.Parameter.KEYWORD_ONLY, None)


@parametrize_kernels
def test_results_are_independent_of_format_and_dtype(kernel):
    int64_indexed = scipy.sparse.csr_array(X)
    int64_indexed.indices, int64_indexed.indptr = (
        int64_indexed.indices.astype(np.int64),
        int64_indexed.indptr.astype(np.int64),
    )
    variants = [X.tocsc(), X.tocoo(), X.tolil(), X.todok(), X.tobsr((1, 1)), int64_indexed]
    for variant in [*variants, X.astype(np.int8), X.astype(np.float64), scipy.sparse.csc_array(X)]:
        assert_array_equal(kernel(variant), kernel(X))


@parametrize_kernels
def test_read_only_unsorted_input_is_accepted_and_unchanged(kernel):
    order = np.lexsort((-X.indices, X.tocoo().row))
    unsorted = scipy.sparse.csr_matrix((X.data[order], X.indices[order], X.indptr), X.shape)
    for matrix in unsorted, X.copy():
        arrays = matrix.data, matrix.indices, matrix.indptr
        before = [array.tobytes() for array in arrays]
        for array in arrays:
            array.flags.writeable = False
        assert_array_equal(kernel(matrix), kernel(X))
        assert [array.tobytes() for array in arrays] == before


@parametrize_kernels
def test_a_duplicate_entry_uses_its_last_value(kernel):
    entries = X.tocoo()
    coordinates = np.r_[entries.row[:2], entries.row], np.r_[entries.col[:2], entries.col]
    repeated = scipy.sparse.coo_array((np.r_[4, 4, entries.data], coordinates), X.shape)
    with pytest.warns(UserWarning, match="repeats 2 entries"):
        assert_array_equal(kernel(repeated), kernel(X))


@parametrize_kernels
@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("data", np.nan, "NaN"),
        ("data", np.inf, "infinite"),
        ("indices", -1, "index -1"),
        ("indices", 9, "index 9"),
        ("indices", 2**40, f"index {2**40}"),
        ("indptr", 10**6, "indptr"),
    ],
)
def test_a_corrupted_matrix_raises(kernel, attribute, value, message):
    corrupted = X.copy()
    corrupted.indices = corrupted.indices.astype(np.int64)
    getattr(corrupted, attribute)[1] = value
    with pytest.raises(ValueError, match=message):
        kernel(corrupted)


@parametrize_kernels
def test_a_dense_array_raises(kernel):
    with pytest.raises(TypeError, match="sparse"):
        kernel(X.toarray())


@pytest.mark.parametrize("index", [-1, 12, 2**40])
def test_indices_out_of_range_raise(index):
    for call in (
        lambda: kernels.knn_predict(X, SIMILARITY, [index], [0]),
        lambda: kernels.knn_predict(X, SIMILARITY, [0], [index]),
        lambda: kernels.item_logistic(X, items=[index]),
    ):
        with pytest.raises(IndexError, match=str(index)):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.knn_predict(X, SIMILARITY[1:], [0], [0]), "shape"),
        (lambda: kernels.knn_predict(X, SIMILARITY * np.nan, [0], [0]), "NaN"),
        (lambda: kernels.knn_predict(X, SIMILARITY, [0, 1], [0]), "length"),
        (lambda: kernels.top_n(np.ones((2, 2, 2)), 1), "dimensions"),
        (lambda: kernels.top_n([1.0], -1), "at least 0"),
        (lambda: kernels.pearson_similarity(X, top_n=0), "top_n"),
        (lambda: kernels.pearson_similarity(X, n_threads=0), "n_threads"),
        (lambda: kernels.sgd_factorize(X, schedule="tilde"), "Did you mean 'tiled'"),
        (lambda: kernels.sgd_factorize(X, initial=(np.ones((2, 2)),) * 2), "shape"),
        (lambda: kernels.item_logistic(X, C=0), "C must"),
        (lambda: kernels.item_logistic(X, [True]), "labels must have shape"),
        (lambda: kernels.item_logistic(X, X.data), "labels must contain booleans"),
        (lambda: kernels.sgd_factorize(X, random_state=-1), "random_state"),
        (lambda: kernels.top_n_products(np.ones((2, 3)), np.ones((2, 4)), 1), "columns"),
        (lambda: kernels.pearson_similarity(scipy.sparse.coo_array((2**31 + 5, 3))), "limit"),
    ],
)
def test_bad_arguments_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_memory_errors_state_the_size_and_a_remedy():
    with pytest.raises(MemoryError, match=r"4,000\.0 GB.*top_n"):
        kernels.pearson_similarity(scipy.sparse.coo_array((3, 10**6)))
    with pytest.raises(MemoryError, match=r"GB.*lower n_factors"):
        kernels.sgd_factorize(X, n_factors=10**12)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 3)])
def test_empty_matrices_have_empty_similarities(shape):
    empty = scipy.sparse.csr_array(shape)
    assert_array_equal(kernels.pearson_similarity(empty), np.zeros((shape[1],) * 2))
    assert kernels.pearson_similarity(empty, top_n=2).nnz == 0


@pytest.mark.parametrize("create_rng", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(
    ("name", "options", "field"),
    [
        ("sgd_factorize", {"n_factors": 3, "n_epochs": 2}, "user_factors"),
        ("item_logistic", {"penalty": "l2", "max_raters": 4, "tolerance": 1e-9}, "weights"),
    ],
)
def test_random_state_accepts_a_generator_or_a_random_state(create_rng, name, options, field):
    def fit(module, rng):
        return getattr(getattr(module, name)(X, random_state=rng, **options), field)

    rng = create_rng(1)
    expected = fit(kernels, rng)
    assert_array_equal(fit(kernels, create_rng(1)), expected)
    assert_allclose(fit(reference, create_rng(1)), expected, atol=2e-4)
    assert not np.array_equal(fit(kernels, rng), expected)  # the first call advanced the state


def run_python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_fastrec_simd_selects_a_variant_and_an_invalid_value_lists_the_choices():
    code = "from fastrec import _kernels; print(_kernels.sgd.__name__)"
    assert run_python(code, FASTREC_SIMD="baseline").stdout.strip().endswith("sgd_baseline")
    assert "choose from baseline" in run_python(code, FASTREC_SIMD="sse9").stderr


def test_importing_the_kernels_loads_no_other_dependency():
    loaded = run_python("import sys, fastrec.kernels; print(*sys.modules)").stdout.split()
    assert "numpy" in loaded
    assert not {"duckdb", "typer", "rich", "pandas", "fastrec.models"} & set(loaded)
