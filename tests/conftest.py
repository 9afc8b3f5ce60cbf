import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastrec import _kernels
from fastrec.parallel import threads
from fastrec.utils import progress

# A shell starts background jobs with SIGINT ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real data sets, whose licenses do not allow redistribution."""
    if not os.environ.get("FASTREC_DATA"):
        pytest.skip("FASTREC_DATA is not set")
    return Path(os.environ["FASTREC_DATA"])


@pytest.fixture
def iterate_thread_counts(monkeypatch):
    """Provide a generator function that yields 1, 2 and 7 threads under each instruction set.

    Small inputs would get one thread and one chunk, so those limits are lowered.
    """
    monkeypatch.setattr(threads, "_STEPS_PER_THREAD", 1)
    monkeypatch.setattr(progress, "CHUNK_STEPS", 2e4)
    original_variant = _kernels.variant

    def iterate_thread_counts():
        for variant in _kernels.list_available_variants():
            _kernels.use_variant(variant)
            yield from (1, 2, 7)

    yield iterate_thread_counts
    _kernels.use_variant(original_variant)


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a file, without newline translation, and return its path."""

    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content
