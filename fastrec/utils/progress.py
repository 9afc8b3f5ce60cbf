"""Progress reporting. Kernels run in chunks, and report and handle interrupts between them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import numpy as np

from fastrec.utils.interrupts import raise_pending_interrupt

type Advance = Callable[[float], None]
type Reporter = Callable[[str, float], AbstractContextManager[Advance]]

# Elementary operations per thread and chunk: about 0.1 s, which bounds the latency of Ctrl-C.
CHUNK_STEPS = 2e8

_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


@contextmanager
def reporting(reporter: Reporter) -> Iterator[None]:
    """Send the progress of every task in the block to `reporter`.

    Parameters
    ----------
    reporter : callable
        Each task enters the context manager `reporter(label, total)`, and calls the function
        that it yields with each increment of progress.

    Returns
    -------
    context manager
        Restores the previous reporter on exit.
    """
    with _reporter.set(reporter):
        yield


@contextmanager
def track_progress(label: str, total: float) -> Iterator[Advance]:
    """Yield a callback that reports progress and re-raises any pending interrupt."""
    reporter = _reporter.get()
    with reporter(label, total) if reporter else nullcontext() as report:

        def advance(amount: float) -> None:
            raise_pending_interrupt()
            if report:
                report(amount)

        yield advance


def iterate_chunks(
    label: str, length: int, steps: float | np.ndarray, n_threads: int
) -> Iterator[slice]:
    """Split `length` tasks, costing `steps` each, into chunks, and report their progress."""
    budget = CHUNK_STEPS * n_threads
    if (steps.sum() if isinstance(steps, np.ndarray) else steps * length) <= budget:
        if length:
            yield slice(0, length)
        return
    cumulative_steps = np.r_[0, np.cumsum(np.broadcast_to(steps, length), dtype=np.float64)]
    with track_progress(label, cumulative_steps[-1]) as advance:
        start = 0
        while start < length:
            stop = int(np.searchsorted(cumulative_steps, cumulative_steps[start] + budget))
            stop = min(max(stop, start + n_threads), length)
            yield slice(start, stop)
            advance(cumulative_steps[stop] - cumulative_steps[start])
            start = stop


@contextmanager
def run_interruptibly(stop_flag: np.ndarray) -> Iterator[Callable[..., None]]:
    """Yield a function that runs a call on another thread, so that this one handles Ctrl-C.

    For kernels whose single tasks may be long. They poll `stop_flag[0]`, which an exception sets.
    """
    with ThreadPoolExecutor(1) as pool:
        try:
            yield lambda *call: pool.submit(*call).result()
        except BaseException:
            stop_flag[0] = 1
            raise
