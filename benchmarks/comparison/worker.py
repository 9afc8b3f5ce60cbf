"""Run one side of one job. The arguments are MODULE.FUNCTION, JSON keywords and a result file."""

import json
import os
import sys
from importlib import import_module, metadata
from pathlib import Path


def main(target: str, encoded_arguments: str, result_file: str) -> None:
    arguments = json.loads(encoded_arguments)
    if hasattr(os, "sched_setaffinity"):  # also limits libraries that take no thread count
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments["n_threads"]])
    module, function = target.split(".")
    result = getattr(import_module(f"benchmarks.comparison.{module}"), function)(**arguments)
    versions = {package.name.lower(): package.version for package in metadata.distributions()}
    Path(result_file).write_text(json.dumps(result | {"versions": versions}))


if __name__ == "__main__":
    main(*sys.argv[1:])
