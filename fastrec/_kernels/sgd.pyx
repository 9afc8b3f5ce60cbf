"""Stochastic gradient descent over tiles of ratings.

One step updates a group of up to four ratings of one user. Their errors are independent, which
hides instruction latency, and the user's row is loaded and stored once per group.
"""

from cython.parallel cimport prange
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t

from arrays cimport Csr, as_csr, as_int32_ptr, as_matrix_ptr
from vector cimport (LANES, flush_denormals, prefetch, reduce_sum, restore_denormals, splat_float,
                     vec)


# update_group must be specialized per group size, but exceeds the compilers' inlining limits.
cdef extern from *:
    """
    #ifdef __GNUC__
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    """

cdef enum:
    MAX_GROUP_SIZE = 4
    PREFETCH_DISTANCE = 8

VECTOR_LANES = LANES

cdef struct Rating:
    int32_t user
    int32_t item
    float value

cdef struct RowState:
    float bias
    float bias_penalty
    float factor_penalty
    float gradient_squares

cdef struct SGDTrainer:
    const Rating* ratings
    float* user_factors
    float* item_factors
    RowState* users
    RowState* items
    Py_ssize_t n_vectors
    int group_size
    float rate
    bint has_biases
    bint is_adaptive
    float square_decay  # of the accumulated squared gradients, per adaptive update
    float inverse_rank
    Py_ssize_t n_terms
    const int32_t* term_indices  # n_terms per rating
    RowState* terms


cdef inline int64_t find_run_end(const Csr* matrix, int64_t entry, int64_t stop,
                                 const int32_t* item_blocks) noexcept nogil:
    """Return the end of the entries that follow `entry` in the same item block."""
    cdef int32_t block = item_blocks[matrix.indices[entry]]
    while entry < stop and item_blocks[matrix.indices[entry]] == block:
        entry += 1
    return entry


cdef void fill_block(const Csr* matrix, Py_ssize_t start, Py_ssize_t stop,
                     const int32_t* item_blocks, Py_ssize_t n_blocks, double mean, double scale,
                     int64_t* ends, Rating* ratings, int64_t* sources) noexcept nogil:
    """Sort one block of users into tiles, and store each tile's end offset in `ends`."""
    cdef int64_t entry, count, run_end, run_start = matrix.indptr[start], offset = run_start
    cdef Py_ssize_t user, block
    while run_start < matrix.indptr[stop]:
        run_end = find_run_end(matrix, run_start, matrix.indptr[stop], item_blocks)
        ends[item_blocks[matrix.indices[run_start]]] += run_end - run_start
        run_start = run_end
    for block in range(n_blocks):
        count = ends[block]
        ends[block] = offset
        offset += count
    for user in range(start, stop):
        run_start = matrix.indptr[user]
        while run_start < matrix.indptr[user + 1]:
            run_end = find_run_end(matrix, run_start, matrix.indptr[user + 1], item_blocks)
            block = item_blocks[matrix.indices[run_start]]
            offset = ends[block] - run_start
            ends[block] = offset + run_end
            for entry in range(run_start, run_end):
                ratings[offset + entry] = Rating(<int32_t>user, matrix.indices[entry],
                                                 <float>((matrix.values[entry] - mean) * scale))
                if sources:
                    sources[offset + entry] = entry
            run_start = run_end


def build_tiles(csr, const int64_t[::1] user_bounds, const int32_t[::1] item_blocks, double mean,
                double scale, int64_t[:, ::1] ends, int32_t[:, ::1] ratings, int64_t[::1] sources,
                int n_threads):
    """`ends` must be zero-initialized. `sources`, unless None, receives the CSR offsets."""
    cdef Csr matrix = as_csr(csr)
    cdef int64_t* source_offsets = NULL if sources is None else &sources[0]
    cdef Py_ssize_t block
    for block in prange(ends.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        fill_block(&matrix, user_bounds[block], user_bounds[block + 1], &item_blocks[0],
                   ends.shape[1], mean, scale, &ends[block, 0], <Rating*>&ratings[0, 0],
                   source_offsets)


cdef inline float update_adagrad_rate(const SGDTrainer* trainer, RowState* row, const vec* factors,
                                      const vec* other_factors, float error) noexcept nogil:
    """Accumulate the gradient's mean square, and return the row's AdaGrad learning rate."""
    cdef vec gradient, squares = splat_float(0)
    cdef Py_ssize_t i
    for i in range(trainer.n_vectors):
        gradient = other_factors[i] * error - factors[i] * row.factor_penalty
        squares = squares + gradient * gradient
    row.gradient_squares = (trainer.square_decay * row.gradient_squares
                            + reduce_sum(squares) * trainer.inverse_rank)
    return trainer.rate / sqrtf(<float>1 + row.gradient_squares)


cdef inline float compute_decay(float rate, float penalty) noexcept nogil:
    """Return the weight decay multiplier of one step."""
    return <float>1 - rate * penalty


cdef inline void update_bias(RowState* row, float rate, float error) noexcept nogil:
    row.bias = row.bias * compute_decay(rate, row.bias_penalty) + rate * error


cdef inline float update_group(const SGDTrainer* trainer, int64_t first, int size, int lookahead,
                               bint is_plain) noexcept nogil:
    """Update the parameters for `size` ratings of one user, and return their squared error.

    Also prefetch the item rows of the ratings that are `lookahead` entries later.
    """
    cdef const Rating* ratings = trainer.ratings + first
    cdef const int32_t* term_indices = trainer.term_indices + first * trainer.n_terms
    cdef Py_ssize_t i, term, n_vectors = trainer.n_vectors
    cdef vec* user = <vec*>trainer.user_factors + ratings.user * n_vectors
    cdef RowState* user_state = trainer.users + ratings.user
    cdef RowState* state
    cdef vec* items[MAX_GROUP_SIZE]
    cdef vec* next_items[MAX_GROUP_SIZE]
    cdef vec dots[MAX_GROUP_SIZE]
    cdef float[MAX_GROUP_SIZE] errors, user_steps, item_rates, item_decays
    cdef vec old_user, new_user, item
    cdef int member
    cdef float error, rate = trainer.rate, user_rate = 0, user_decay, user_bias, loss = 0
    for member in range(size):
        items[member] = <vec*>trainer.item_factors + ratings[member].item * n_vectors
        next_items[member] = (<vec*>trainer.item_factors
                              + ratings[member + lookahead].item * n_vectors)
        dots[member] = splat_float(0)
    for i in range(n_vectors):
        for member in range(size):
            dots[member] = dots[member] + user[i] * items[member][i]
    for member in range(size):
        state = trainer.items + ratings[member].item
        error = ratings[member].value - state.bias - user_state.bias
        if not is_plain:
            for term in range(trainer.n_terms):
                error -= trainer.terms[term_indices[member * trainer.n_terms + term]].bias
        errors[member] = error = error - reduce_sum(dots[member])
        item_rates[member] = rate
        if not is_plain and trainer.is_adaptive:
            item_rates[member] = update_adagrad_rate(trainer, state, items[member], user, error)
            rate = update_adagrad_rate(trainer, user_state, user, items[member], error)
        user_steps[member] = rate * error
        user_rate += rate
        item_decays[member] = compute_decay(item_rates[member], state.factor_penalty)

    user_decay = max(compute_decay(user_rate, user_state.factor_penalty), <float>0)
    for i in range(n_vectors):
        old_user = user[i]
        new_user = old_user * user_decay
        for member in range(size):
            prefetch(next_items[member] + i)
            item = items[member][i]
            new_user = new_user + item * user_steps[member]
            items[member][i] = (item * item_decays[member]
                                + old_user * (item_rates[member] * errors[member]))
        user[i] = new_user

    # The biases are updated last, so that they do not stall the vector operations.
    if trainer.has_biases:
        user_bias = user_state.bias * max(compute_decay(user_rate, user_state.bias_penalty),
                                          <float>0)
        for member in range(size):
            update_bias(trainer.items + ratings[member].item, item_rates[member], errors[member])
            user_bias += user_steps[member]
        user_state.bias = user_bias
    for member in range(size):
        loss += errors[member] * errors[member]
        if not is_plain:
            for term in range(trainer.n_terms):
                update_bias(trainer.terms + term_indices[member * trainer.n_terms + term],
                            trainer.rate, errors[member])
    return loss


cdef inline double train_range(const SGDTrainer* shared, int64_t start, int64_t stop,
                               bint is_plain) noexcept nogil:
    cdef SGDTrainer trainer = shared[0]
    cdef double loss = 0
    cdef int size, lookahead
    while start < stop:
        lookahead = PREFETCH_DISTANCE if start + PREFETCH_DISTANCE + MAX_GROUP_SIZE <= stop else 0
        size = <int>min(trainer.group_size, stop - start)
        while trainer.ratings[start + size - 1].user != trainer.ratings[start].user:
            size -= 1
        if size == 4:
            loss += update_group(&trainer, start, 4, lookahead, is_plain)
            start += 4
        elif size == 3:
            loss += update_group(&trainer, start, 3, lookahead, is_plain)
            start += 3
        elif size == 2:
            loss += update_group(&trainer, start, 2, lookahead, is_plain)
            start += 2
        else:
            loss += update_group(&trainer, start, 1, lookahead, is_plain)
            start += 1
    return loss


cdef double train_tile(const SGDTrainer* trainer, int64_t start, int64_t stop) noexcept nogil:
    # Each call is specialized for `is_plain`, so that disabled options have no cost.
    cdef unsigned fpu_state = flush_denormals()
    cdef double loss
    if trainer.is_adaptive or trainer.n_terms:
        loss = train_range(trainer, start, stop, False)
    else:
        loss = train_range(trainer, start, stop, True)
    restore_denormals(fpu_state)
    return loss


cdef void train_shard(const SGDTrainer* trainer, const int64_t* bounds, Py_ssize_t n_tiles,
                      double* losses) noexcept nogil:
    cdef Py_ssize_t tile
    for tile in range(n_tiles):
        losses[tile] = train_tile(trainer, bounds[2 * tile], bounds[2 * tile + 1])


def train_tiles(state, float rate, int group_size, const int64_t[:, :, :, ::1] tiles,
                double[:, :, ::1] losses, int n_threads):
    """Train on `tiles`, of shape (stages, shards, tiles, 2), with a barrier after each stage."""
    cdef SGDTrainer trainer = SGDTrainer(
        <const Rating*>as_int32_ptr(state.ratings.reshape(-1)), as_matrix_ptr(state.user_factors),
        as_matrix_ptr(state.item_factors), <RowState*>as_matrix_ptr(state.users),
        <RowState*>as_matrix_ptr(state.items), state.user_factors.shape[1] // LANES, group_size,
        rate, state.has_biases, state.is_adaptive, state.gradient_decay,
        1.0 / max(state.n_factors, 1), state.n_terms, as_int32_ptr(state.slots),
        <RowState*>as_matrix_ptr(state.terms))
    cdef Py_ssize_t stage, shard, n_shards = tiles.shape[1], n_tiles = tiles.shape[2]
    with nogil:
        for stage in range(tiles.shape[0]):
            if n_shards == n_threads:  # a fixed shard per thread keeps its users in cache
                for shard in prange(n_shards, num_threads=n_threads, schedule="static"):
                    train_shard(&trainer, &tiles[stage, shard, 0, 0], n_tiles,
                                &losses[stage, shard, 0])
            else:
                for shard in prange(n_shards, num_threads=n_threads, schedule="dynamic"):
                    train_shard(&trainer, &tiles[stage, shard, 0, 0], n_tiles,
                                &losses[stage, shard, 0])


cdef double run_sgd_pass(const int32_t* users, const int32_t* items, const float* values,
                         Py_ssize_t length, float* user_factors, float* item_factors,
                         Py_ssize_t n_factors, float* user_biases, float* item_biases, float mean,
                         float rate, float penalty) noexcept nogil:
    cdef Rating rating = Rating(0, 0, 0)
    cdef RowState user = RowState(0, penalty, penalty, 0), item = user
    cdef SGDTrainer trainer = SGDTrainer(&rating, NULL, NULL, &user, &item, n_factors // LANES, 1,
                                         rate, True, False, 0, 0, 0, NULL, NULL)
    cdef Py_ssize_t i
    cdef double loss = 0
    for i in range(length):
        trainer.user_factors = user_factors + users[i] * n_factors
        trainer.item_factors = item_factors + items[i] * n_factors
        user.bias, item.bias = user_biases[users[i]], item_biases[items[i]]
        rating.value = values[i] - mean
        loss += update_group(&trainer, 0, 1, 0, True)
        user_biases[users[i]], item_biases[items[i]] = user.bias, item.bias
    return loss


CAPI_ADDRESS = <size_t>&run_sgd_pass
