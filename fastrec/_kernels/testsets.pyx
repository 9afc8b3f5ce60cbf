"""Converts between a testset's tuples and arrays. Other threads may mutate the inputs."""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport int32_t

from vector cimport prefetch

from fastrec.errors import InputValueError

cdef enum:
    PREFETCH_DISTANCE = 16  # the tuples are scattered over the heap


cdef inline int32_t get_inner_id(dict inner_ids, object raw_id) except? -2:
    cdef int32_t inner_id
    with cython.critical_section(inner_ids):  # Cython compiles dict.get to a borrowed reference
        inner_id = inner_ids.get(raw_id, -1)
    if not -1 <= inner_id < len(inner_ids):
        raise IndexError(f"trainset has inner id {inner_id}, outside [0, {len(inner_ids)})")
    return inner_id


@cython.boundscheck(True)
def encode_rows(list rows, dict user_ids, dict item_ids, int32_t[:, ::1] codes):
    """Fill `codes` with the inner user and item id of each row, or -1 for an unknown id."""
    cdef Py_ssize_t index
    cdef tuple row
    for index in range(codes.shape[1]):
        with cython.critical_section(rows):  # a concurrent resize would free the item array
            if index + PREFETCH_DISTANCE < len(rows):
                prefetch(PyList_GET_ITEM(rows, index + PREFETCH_DISTANCE))
        row = tuple(rows[index])
        if len(row) != 3:
            raise InputValueError(f"Each row of testset must be (user, item, rating), not {row!r}")
        codes[0, index] = get_inner_id(user_ids, row[0])
        codes[1, index] = get_inner_id(item_ids, row[1])


@cython.boundscheck(True)
def build_predictions(list rows, type prediction_type, const double[::1] estimates, list templates,
                      const int32_t[::1] template_indices):
    """Return a named tuple per row: its three fields, its estimate and a copy of its details."""
    cdef Py_ssize_t index
    cdef list predictions = []
    # A named tuple's own constructor is a Python function that only calls this one.
    construct = getattr(tuple, "__new__")
    for index in range(estimates.shape[0]):
        user, item, rating = rows[index]
        details = (<dict?>templates[template_indices[index]]).copy()
        fields = user, item, rating, estimates[index], details
        predictions.append(construct(prediction_type, fields))
    return predictions
