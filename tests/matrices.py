"""Small generated inputs for the kernel tests."""

import numpy as np
import scipy.sparse
from hypothesis import strategies as st

VALUE_GENERATORS = {
    "stars": lambda rng, n: rng.integers(1, 6, n),
    "with zeros": lambda rng, n: rng.integers(-2, 3, n),
    "continuous": lambda rng, n: rng.normal(3, 4, n),
}


def generate_matrix(n_users, n_items, density, seed=0, values="stars"):
    """Return a CSR matrix with skewed row and column counts, and with explicit zeros retained."""
    rng = np.random.default_rng(seed)
    probabilities = density * rng.lognormal(0, 0.7, (n_users, 1)) * rng.lognormal(0, 0.7, n_items)
    users, items = np.nonzero(rng.random((n_users, n_items)) < probabilities)
    data = VALUE_GENERATORS[values](rng, len(users)).astype(np.float32)
    return scipy.sparse.csr_matrix((data, (users, items)), shape=(n_users, n_items))


def build_matrix_strategy(max_users=40, max_items=30):
    return st.builds(
        generate_matrix,
        st.integers(1, max_users),
        st.integers(1, max_items),
        st.sampled_from([0.03, 0.2, 0.7]),
        st.integers(0, 2**16),
        st.sampled_from(list(VALUE_GENERATORS)),
    )


seeds = st.integers(0, 2**16)
