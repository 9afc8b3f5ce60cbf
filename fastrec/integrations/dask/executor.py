"""The `Executor` for a `distributed.Client`. Dask is imported only when one is created."""

from collections.abc import Iterator, Sequence
from contextvars import Context
from typing import Any

from fastrec.integrations.dask.cluster import WORKER_TIMEOUT, Box, Cluster, import_distributed
from fastrec.parallel.executor import TaskFunction
from fastrec.utils.progress import track_progress
lazy from fastrec.integrations.dask.plugin import RESOURCE, ResourcePlugin


class DaskExecutor:
    """Runs one task at a time on each worker, with all of that worker's threads.

    The kernels are multithreaded, so concurrent tasks would only multiply the memory use.
    """

    def __init__(self, client: Any, worker_timeout: float = WORKER_TIMEOUT) -> None:
        self.cluster = Cluster(client, worker_timeout)

    @property
    def n_workers(self) -> int:
        """At least 1, since an adaptive cluster starts workers only once it has tasks."""
        return max(len(self.cluster.list_workers()), 1)

    def map[S, T, R](
        self, function: TaskFunction[S, T, R], shared: S, tasks: Sequence[T], label: str
    ) -> Iterator[R]:
        """Yield `function(shared, task, n_threads)` for each task, in order."""
        cluster, n_workers = self.cluster, self.n_workers
        cluster.client.register_plugin(ResourcePlugin())
        source = cluster.share_box(Box((function, shared)))
        # Without a preferred worker, every task would queue where `shared` is.
        positions = [(index % n_workers + 0.5) / n_workers for index in range(len(tasks))]
        rows = [(source, Box(task)) for task in tasks]
        futures = cluster.map_tasks(_run_task, rows, positions, resources={RESOURCE: 1})
        try:
            results: dict[int, R] = {}
            next_index = 0
            with track_progress(label, len(tasks)) as advance:
                for index in cluster.iterate_completed(futures):
                    results[index] = cluster.fetch_result(futures[index])
                    futures[index].release()  # a reference cycle in Dask would retain the result
                    advance(1)
                    while next_index in results:
                        yield results.pop(next_index)
                        next_index += 1
        finally:
            # A traceback would keep these futures, and so the workers' memory, alive.
            for future in source, *futures:
                future.release()


def _run_task[S, T, R](job: Box[tuple[TaskFunction[S, T, R], S]], task: Box[T]) -> R:
    function, shared = job.value
    n_threads = import_distributed().get_worker().state.nthreads
    # A new context has no active executor, so a task never blocks on nested tasks.
    return Context().run(function, shared, task.value, n_threads)
