"""The loop of an iterative fit, which a checkpoint store can save and resume."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Protocol

from fastrec.utils.progress import track_progress

# Objects, each with the space-separated names of the attributes that the steps change.
type LoopState = Sequence[tuple[object, str]]


class CheckpointStore(Protocol):
    def restore_state(self, state: LoopState, key: object) -> int:
        """Load the latest checkpoint of `key`, if there is one. Return its number of steps."""

    def save_state(self, state: LoopState, n_steps: int) -> None:
        """Write a checkpoint, if one is due."""


active_store: ContextVar[CheckpointStore | None] = ContextVar("checkpoint_store", default=None)


def iterate_steps(label: str, n_steps: int, state: LoopState, key: object = None) -> Iterator[int]:
    """Yield the steps that remain. `key` is JSON data: what else the result depends on."""
    store = active_store.get()
    with track_progress(label, n_steps) as advance:
        advance(first := store.restore_state(state, key) if store else 0)
        for step in range(first, n_steps):
            yield step
            if store:
                store.save_state(state, step + 1)
            advance(1)
