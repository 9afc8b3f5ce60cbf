"""Sharing of overloads between functions with the same signature."""

from collections.abc import Callable
from typing import cast


def copy_overloads[Kernel](kernel: Kernel) -> Callable[[object], Kernel]:
    """Give the decorated function the static type of `kernel`. It is unchanged at run time."""
    return lambda function: cast(Kernel, function)
