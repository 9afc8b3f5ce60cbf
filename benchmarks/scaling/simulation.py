"""Builds and loads `scheduler.pyx`, which must happen before fastrec is imported."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from time import perf_counter
from types import ModuleType
from typing import NamedTuple

import pyximport

from benchmarks.comparison.environments import CACHE_DIRECTORY

REGION_SECONDS = 20e-6  # assumed for waking the threads and for their barrier


class Prediction(NamedTuple):
    seconds: float
    serial_seconds: float  # outside parallel regions
    total_seconds: float


def load_scheduler() -> ModuleType:
    """Load it with global symbols, which take precedence over those of libgomp."""
    assert "fastrec" not in sys.modules
    importers, flags = (
        pyximport.install(build_dir=str(CACHE_DIRECTORY / "build")),
        sys.getdlopenflags(),
    )
    sys.setdlopenflags(flags | os.RTLD_GLOBAL)
    try:
        return import_module("benchmarks.scaling.scheduler")
    finally:
        sys.setdlopenflags(flags)
        pyximport.uninstall(*importers)


def predict_time(scheduler: ModuleType, run_job: Callable[[], object]) -> Prediction:
    before, start = scheduler.read_totals(), perf_counter()
    run_job()
    total = perf_counter() - start
    parallel, scheduled, n_regions = (
        b - a for a, b in zip(before, scheduler.read_totals(), strict=True)
    )
    return Prediction(
        total - parallel + scheduled + n_regions * REGION_SECONDS, total - parallel, total
    )
