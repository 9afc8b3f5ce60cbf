"""Saves the state of a partitioned fit between its steps, in the format of model files."""

import hashlib
import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from fastrec.data.partitioned import PartitionedFeedback
from fastrec.errors import ArgumentValueError
from fastrec.io.archive import read_archive, write_archive
from fastrec.models._core.schema import Decoder, Encoder
from fastrec.parallel.shards import LocalShards, Shards
from fastrec.parallel.steps import LoopState, active_store
from fastrec.utils.files import expand_path
from fastrec.utils.typing import StrPath
from fastrec.utils.validation import check_number

_MANIFEST = "state"
_settings: ContextVar[tuple[Path, float] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def use_checkpoints(directory: StrPath, interval: float = 60) -> Iterator[None]:
    """Within the block, a fit of partitioned data saves its progress, and resumes from it.

    A fit resumes only from a checkpoint of the same rows, parameters and seed, and gives the same
    result as if it had not stopped. It deletes its checkpoint when it completes.

    Parameters
    ----------
    directory : path
        Created if it does not exist. The caller and every worker must see it at the same path.
    interval : float, default 60
        The minimum number of seconds between checkpoints.

    Raises
    ------
    OSError
        If `directory` cannot be created.
    """
    path, interval = expand_path(directory).absolute(), check_number("interval", interval, 0)
    if path.is_file():
        raise ArgumentValueError(f"The checkpoint directory {path} is a file")
    path.mkdir(parents=True, exist_ok=True)
    with _settings.set((path, interval)):
        yield


@contextmanager
def checkpoint_fit(table: PartitionedFeedback, model_key: str) -> Iterator[None]:
    """Give the block's loop a store, if checkpoints are on, and delete it if the block succeeds."""
    if (settings := _settings.get()) is None:
        yield
        return
    store = _Store(*settings, table.partitions, [model_key, table.compute_checksums()])
    with active_store.set(store):
        yield
    if store.directory is not None:
        shutil.rmtree(store.directory, ignore_errors=True)


class _Store:
    """A fit's directory has a manifest, which names a subdirectory with a file for each shard."""

    def __init__(self, root: Path, interval: float, like: Shards[Any], key: object) -> None:
        self._root, self._interval, self._like, self._key = root, interval, like, key
        self.directory: Path | None = None

    def restore_state(self, state: LoopState, key: object) -> int:
        digest = hashlib.sha256(json.dumps([self._key, key]).encode()).hexdigest()
        self.directory, self._last_time = self._root / f"fit-{digest[:24]}", monotonic()
        return (
            self._load_state(state, self.directory) if (self.directory / _MANIFEST).exists() else 0
        )

    def _load_state(self, state: LoopState, directory: Path) -> int:
        _, content, arrays = read_archive(directory / _MANIFEST)
        n_steps, values = _StateDecoder(arrays, directory, self._like).decode(content)
        for (owner, names), fields in zip(state, values, strict=True):
            for name, value in zip(names.split(), fields, strict=True):
                setattr(owner, name, value)
        return int(n_steps)

    def save_state(self, state: LoopState, n_steps: int) -> None:
        if self.directory is None or monotonic() - self._last_time < self._interval:
            return
        # A killed client's tasks may still be writing to an earlier subdirectory.
        (current := self.directory / f"step-{n_steps}-{secrets.token_hex(4)}").mkdir(parents=True)
        encoder = _StateEncoder(current)
        values = [[getattr(owner, name) for name in names.split()] for owner, names in state]
        content = encoder.encode([n_steps, values])
        write_archive(self.directory / _MANIFEST, content, encoder.arrays, is_private=True)
        # From here on, a lost shard is read from its file, and not recomputed from the first step.
        self._load_state(state, self.directory)
        for earlier in set(self.directory.glob("step-*")) - {current}:
            shutil.rmtree(earlier, ignore_errors=True)
        self._last_time = monotonic()


class _StateEncoder(Encoder):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory, self._n_files = directory, 0

    def encode(self, value: object) -> object:
        if not isinstance(value, Shards):
            return super().encode(value)
        paths = [self._directory / str(self._n_files + index) for index in range(len(value))]
        self._n_files += len(paths)
        value.map(_write_shard, LocalShards(paths)).wait()
        return {"shards": [f"{path.parent.name}/{path.name}" for path in paths]}


class _StateDecoder(Decoder):
    def __init__(self, arrays: list[np.ndarray], directory: Path, like: Shards[Any]) -> None:
        super().__init__(arrays)
        self._directory, self._like = directory, like

    def decode(self, value: object) -> Any:
        match value:
            case {"shards": names}:
                paths = [self._directory / name for name in names]
                (shards := self._like.distribute(paths).map(_read_shard)).wait()
                return shards
        return super().decode(value)


def _write_shard(array: np.ndarray, path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"A worker cannot access {path.parents[2]}; use a shared directory")
    write_archive(path, None, [array], is_private=True)


def _read_shard(path: Path) -> np.ndarray:
    return read_archive(path)[2][0]
