"""Runs independent fits: sequentially, on threads or on a cluster."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext

lazy from joblib import Parallel, delayed

from fastrec.parallel.executor import get_active_executor
from fastrec.parallel.threads import count_usable_cores, resolve_threads
from fastrec.utils.progress import Advance, reporting, track_progress
from fastrec.utils.validation import check_integer


def run_tasks[Shared, Task, Result](
    function: Callable[[Shared, Task, int | None], Result],
    shared: Shared,
    tasks: Sequence[Task],
    label: str,
    n_jobs: int | None,
    n_threads: int | None,
) -> list[Result]:
    """Return `function(shared, task, threads)` for each task. The jobs divide `n_threads`."""
    total_threads = resolve_threads(n_threads)
    if n_jobs != -1:
        n_jobs = check_integer("n_jobs", 1 if n_jobs is None else n_jobs, 1)
        n_jobs = min(n_jobs, n_threads or count_usable_cores())
    n_jobs = min(total_threads if n_jobs == -1 else n_jobs, len(tasks))
    # A single task runs locally, so that its kernels can be distributed over the cluster.
    if (executor := get_active_executor()) is not None and len(tasks) > 1:
        return list(executor.map(function, shared, tasks, label))
    job_threads = max(1, total_threads // n_jobs) if n_jobs > 1 else n_threads
    with track_progress(label, len(tasks)) as advance:

        def run_task(task: Task) -> Result:
            result = function(shared, task, job_threads)
            advance(1)
            return result

        return _map_on_threads(run_task, tasks, n_jobs) if n_jobs > 1 else [*map(run_task, tasks)]


def _map_on_threads[T, R](function: Callable[[T], R], tasks: Sequence[T], n_jobs: int) -> list[R]:
    """Only the main thread receives SIGINT, so the others stop at their next progress report."""
    is_canceled, locks = threading.Event(), [threading.Lock() for _ in tasks]

    def raise_if_canceled(_: float) -> None:
        if is_canceled.is_set():
            raise CancelledError

    def report_progress(label: str, total: float) -> AbstractContextManager[Advance]:
        raise_if_canceled(0)
        return nullcontext(raise_if_canceled)

    def run_task(task: T, lock: threading.Lock) -> R:
        with lock, reporting(report_progress):
            raise_if_canceled(0)
            return function(task)

    try:
        calls = map(delayed(run_task), tasks, locks, strict=True)
        return list(Parallel(n_jobs, backend="threading")(calls))
    finally:
        is_canceled.set()
        for lock in locks:
            with lock:  # wait for running tasks: no kernel may outlive this call
                pass
