"""Time fastrec beside its fastest peers, and print the table as Markdown.

Peers are installed under .peers/ on first use. Rows on real data need FASTREC_DATA.
The exit status is 1 if a row fails to run or misses its minimum ratio, RMSE or checksum.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.comparison.environments import CACHE_DIRECTORY, ROOT, ensure_peer_environment
from benchmarks.comparison.jobs import PYARROW, SPARK, Job, list_jobs
from benchmarks.comparison.measures import Result
from benchmarks.support import datasets
from benchmarks.support.clusters import ensure_parquet_split
from benchmarks.support.report import describe_hardware, print_header, print_row

PEER_RESULTS = CACHE_DIRECTORY / "peer_results.json"
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def run_side(python: Path | str, target: str, arguments: dict) -> Result:
    environment = {key: value for key, value in os.environ.items() if key not in BLAS_OVERRIDES}
    for library in ("OMP", "OPENBLAS", "MKL"):
        environment[f"{library}_NUM_THREADS"] = str(arguments["n_threads"])
    if directory := datasets.get_data_directory():
        environment["FASTREC_DATA"] = str(directory.resolve())
    with tempfile.TemporaryDirectory() as temporary_directory:
        output = Path(temporary_directory, "result.json")
        command = [
            python,
            "-m",
            "benchmarks.comparison.worker",
            target,
            json.dumps(arguments),
            output,
        ]
        process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        if process.returncode:
            print(f"{target} failed:\n{process.stderr}", file=sys.stderr)
            return {"error": process.stderr or f"exit status {process.returncode}"}
        return json.loads(output.read_text())


def run_peer(job: Job, arguments: dict, reuse_since: str) -> Result:
    """Return the peer's saved result if it dates from `reuse_since` or later; else measure it."""
    saved = json.loads(PEER_RESULTS.read_text()) if PEER_RESULTS.exists() else {}
    key = json.dumps([describe_hardware(), job.peer.function, arguments], sort_keys=True)
    if key in saved and saved[key]["measured"] >= reuse_since:
        return saved[key]
    result = run_side(
        ensure_peer_environment(job.peer.environment),
        f"{job.peer.module}.{job.peer.function}",
        arguments,
    )
    if "error" not in result:
        saved[key] = result = result | {"measured": get_timestamp()}
        PEER_RESULTS.write_text(json.dumps(saved))
    return result


def run_job(job: Job, options: argparse.Namespace, started: str) -> tuple[Result, Result]:
    # The peers' environments have no fastrec to generate the data with.
    if job.peer is PYARROW:
        datasets.ensure_generated_csv(job.data)
    elif job.peer is SPARK:
        ensure_parquet_split(datasets.GENERATED_SIZES[job.data][2])
    elif job.data in datasets.GENERATED_SIZES:
        datasets.ensure_generated_arrays(job.data)
    arguments = {"data": job.data, "n_threads": options.threads, **job.options}
    peer = run_peer(job, arguments, "" if options.reuse_peers else started)
    if options.only_peers or "error" in peer:
        return peer, {}
    if "validation_rmse" in peer:
        arguments["validation_rmse"] = peer["validation_rmse"]
    return peer, run_side(sys.executable, f"ours.{job.function}", arguments | job.our_options)


def measure_jobs(
    jobs: list[Job], options: argparse.Namespace
) -> Iterator[tuple[Job, Result, Result]]:
    """Yield each job with each side's fastest result. A failure in any round is reported."""
    results: dict[str, list[tuple[Result, Result]]] = defaultdict(list)
    for _ in range(options.rounds):
        started = get_timestamp()
        for job in jobs:
            results[job.name].append(run_job(job, options, started))
            if len(results[job.name]) == options.rounds:
                sides = zip(*results[job.name], strict=True)
                peer, ours = (min(side, key=lambda run: run.get("seconds", 0)) for side in sides)
                yield job, peer, ours


def list_failed_checks(job: Job, peer: Result, ours: Result) -> list[str]:
    if "error" in peer or "error" in ours:
        return ["failed to run"]
    if not ours:
        return []
    checks = {
        "too slow": peer["seconds"] / ours["seconds"] < (job.min_speedup or 0),
        "higher RMSE": not ours.get("rmse", 0) <= peer.get("rmse", 0) + job.rmse_tolerance,
        "higher loss": ours.get("loss", 0) > peer.get("loss", 0),
        "answers differ": not math.isclose(
            ours.get("checksum", 0), peer.get("checksum", 0), rel_tol=1e-3
        ),
    }
    return [name for name, has_failed in checks.items() if has_failed]


def format_row(job: Job, peer: Result, ours: Result, started: str) -> list[str]:
    def format_time(side: Result) -> str:
        if "seconds" not in side:
            return ""
        note = f" ({side['note']})" if "note" in side else ""
        return f"{side['seconds']:.3g} s{note}"

    reused = " †" if peer.get("measured", started) < started else ""
    ratio = f"{peer['seconds'] / ours['seconds']:.3g}x" if "seconds" in ours else ""
    targets = [
        f"{target:.3g}x" if target else "" for target in (job.min_speedup, job.target_speedup)
    ]
    errors = [f"{side['rmse']:.4f}" if "rmse" in side else "" for side in (peer, ours)]
    times = [format_time(peer) + reused, format_time(ours)]
    failed_checks = ", ".join(list_failed_checks(job, peer, ours))
    return [job.title, job.data, job.peer.label, *times, ratio, *targets, *errors, failed_checks]


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def parse_arguments() -> tuple[argparse.Namespace, list[Job]]:
    jobs = list(list_jobs())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Jobs: " + " ".join(job.name for job in jobs)
    )
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="JOB-PATTERN",
        help="a substring of a job name; * is a wildcard",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--rounds",
        type=int,
        default=1,
        help="repeat all jobs and keep each side's best time",
    )
    parser.add_argument(
        "--reuse-peers", action="store_true", help="use each peer's last saved result, if any"
    )
    parser.add_argument(
        "--only-peers", action="store_true", help="measure and save the peers' side alone"
    )
    parser.add_argument(
        "--json",
        type=Path,
        default=CACHE_DIRECTORY / "comparison.json",
        help="where to save the results",
    )
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    selected = set()
    for pattern in options.patterns or ["*"]:
        if not (names := {job.name for job in jobs if fnmatchcase(job.name, f"*{pattern}*")}):
            parser.error(f"no job matches {pattern!r}; --help lists them")
        selected |= names
    return options, [job for job in jobs if job.name in selected]


def main() -> int:
    options, jobs = parse_arguments()
    started, records, versions = get_timestamp(), [], set()
    options.json.parent.mkdir(parents=True, exist_ok=True)
    columns = ["job", "data", "peer", "peer's time", "fastrec's time", "ratio", "minimum", "target"]
    print_header(*columns, "peer's RMSE", "fastrec's RMSE", "failed checks")
    skipped = [
        job
        for job in jobs
        if job.data in datasets.REAL_DATASETS and not datasets.get_data_directory()
    ]
    for job in skipped:
        print(f"Skipped {job.name}: FASTREC_DATA is not set", file=sys.stderr)
    for job, peer, ours in measure_jobs([job for job in jobs if job not in skipped], options):
        print_row(format_row(job, peer, ours, started))
        for side, packages in [(peer, [job.peer.package]), (ours, ["fastrec-cf", "numpy"])]:
            installed = side.get("versions", {})
            versions |= {f"{name} {installed[name]}" for name in packages if name in installed}
        failed_checks = list_failed_checks(job, peer, ours)
        records.append(
            {"job": job.name, "peer": peer, "fastrec": ours, "failed_checks": failed_checks}
        )
        metadata = {"started": started, "hardware": describe_hardware(), "threads": options.threads}
        options.json.write_text(json.dumps(metadata | {"rows": records}, indent=1))
    print(f"\n{options.threads} threads on {describe_hardware()}. {', '.join(sorted(versions))}.")
    if options.reuse_peers:
        print("† Saved from an earlier run.")
    return int(any(record["failed_checks"] for record in records))


if __name__ == "__main__":
    sys.exit(main())
