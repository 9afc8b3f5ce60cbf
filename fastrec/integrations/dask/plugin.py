"""Gives each worker one unit of a resource, so that tasks that require it run one at a time."""

from distributed import Worker, WorkerPlugin

RESOURCE = "fastrec"


class ResourcePlugin(WorkerPlugin):
    name = "fastrec-resource"
    idempotent = True

    async def setup(self, worker: Worker) -> None:
        if RESOURCE not in worker.state.total_resources:
            await worker.set_resources(**{RESOURCE: 1})
