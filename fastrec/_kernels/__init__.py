"""The compiled kernels: arrays in, arrays out, no input validation.

Each vectorized module is compiled once per instruction set. ``_kernels.sgd`` resolves to the active
variant, so access it as an attribute of this package instead of importing it.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from fastrec._kernels import openmp, runtime  # openmp must load the runtime
from fastrec.errors import InputValueError

if TYPE_CHECKING:
    from fastrec._kernels import als as als
    from fastrec._kernels import biases as biases
    from fastrec._kernels import bounds as bounds
    from fastrec._kernels import dense as dense
    from fastrec._kernels import gibbs as gibbs
    from fastrec._kernels import logistic as logistic
    from fastrec._kernels import neighbors as neighbors
    from fastrec._kernels import ordered as ordered
    from fastrec._kernels import products as products
    from fastrec._kernels import ranges as ranges
    from fastrec._kernels import ranking as ranking
    from fastrec._kernels import scores as scores
    from fastrec._kernels import selection as selection
    from fastrec._kernels import sgd as sgd
    from fastrec._kernels import similarity as similarity
    from fastrec._kernels import sweeps as sweeps

VARIANT_VARIABLE = "FASTREC_SIMD"
_VECTORIZED_MODULES = (
    "als", "biases", "bounds", "dense", "gibbs", "logistic", "neighbors", "ordered", "products",
    "ranges", "ranking", "scores", "selection", "sgd", "similarity", "sweeps",
)  # fmt: skip
variant: str


def list_available_variants() -> list[str]:
    """Return the instruction sets that are built and that this CPU supports, slowest first."""
    return [
        name for name in runtime.list_cpu_variants() if find_spec(f"{__name__}.selection_{name}")
    ]


def use_variant(name: str) -> None:
    global variant
    if name not in list_available_variants():
        raise InputValueError(
            f"{VARIANT_VARIABLE}={name} is not available for this build and CPU; "
            f"choose from {', '.join(list_available_variants())}"
        )
    variant = name
    for module in _VECTORIZED_MODULES:
        globals().pop(module, None)


def _load_attribute(name: str) -> ModuleType | str:
    if name not in (*_VECTORIZED_MODULES, "variant"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if "variant" not in globals():
        use_variant(os.environ.get(VARIANT_VARIABLE) or list_available_variants()[-1])
    if name == "variant":
        return variant
    # Not read back from globals(): use_variant in another thread may remove the entry.
    module = globals()[name] = import_module(f"{__name__}.{name}_{variant}")
    return module


# `lazy import` cannot select a module at run time. Assigned indirectly so that type checkers use
# the stubs and still reject unknown attributes.
globals()["__getattr__"] = _load_attribute
