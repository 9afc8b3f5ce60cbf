"""The sdist, a wheel built from it, and that wheel in a new environment: `make test-wheel`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

TEST_DIRECTORY = Path(__file__).parent
PROJECT_ROOT = TEST_DIRECTORY.parents[1]


def run_command(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    process = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # Built from a copy, because setuptools writes to the source tree and reuses stale artifacts.
    source = tmp_path_factory.mktemp("build") / "source"
    ignore_artifacts = shutil.ignore_patterns(".*", "build", "dist", "wheelhouse", "*.egg-info")
    shutil.copytree(PROJECT_ROOT, source, ignore=ignore_artifacts)
    run_command(sys.executable, "-m", "build", cwd=source)  # the sdist, then a wheel from the sdist
    (wheel_path,) = (source / "dist").glob("*.whl")
    return wheel_path


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    """The scripts directory of a virtual environment with the wheel and its dependencies."""
    directory = tmp_path_factory.mktemp("environment")
    run_command(sys.executable, "-m", "venv", directory, cwd=directory)
    scripts = directory / ("Scripts" if os.name == "nt" else "bin")
    run_command(scripts / "pip", "install", "--no-compile", wheel, cwd=directory)
    return scripts


def test_wheel_contains_only_runtime_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    package = {name for name in names if ".dist-info/" not in name}
    sources = {
        path.relative_to(PROJECT_ROOT).as_posix()
        for pattern in ("*.py", "*.pyi")
        for path in (PROJECT_ROOT / "fastrec").rglob(pattern)
    }
    not_compiled = {name for name in package if not name.endswith((".so", ".pyd"))}
    assert not_compiled == sources | {
        "fastrec/py.typed",
        "fastrec/capi.pxd",
        "fastrec/io/reading/known_formats.toml",
    }
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def test_demo_runs_outside_checkout(scripts, tmp_path):
    rows = map(str.split, run_command(scripts / "fastrec", "demo", cwd=tmp_path).splitlines())
    rmse = {row[0]: row[1] for row in rows if len(row) == 3}
    assert float(rmse["bayesian"]) < float(rmse["item-knn"]) < float(rmse["baseline"])


def test_integrations_run_outside_checkout(scripts, tmp_path):
    script = shutil.copy(TEST_DIRECTORY / "integrations.py", tmp_path)
    # The other libraries come from the development environment, which has compiled some.
    libraries = sysconfig.get_path("purelib")
    assert "RMSE" in run_command(scripts / "python", script, cwd=tmp_path, PYTHONPATH=libraries)


def test_external_extension_cimports_capi(scripts, tmp_path):
    shutil.copytree(TEST_DIRECTORY / "external", tmp_path, dirs_exist_ok=True)
    run_command(
        scripts / "pip", "install", "--no-compile", "Cython", "setuptools", "pytest", cwd=tmp_path
    )
    run_command(scripts / "cythonize", "--inplace", "caller.pyx", cwd=tmp_path, CFLAGS="-O0")
    variants = json.loads(run_command(scripts / "fastrec", "info", "--json", cwd=tmp_path))[
        "available"
    ]
    assert variants
    for variant in variants:
        run_command(scripts / "pytest", "check_caller.py", cwd=tmp_path, FASTREC_SIMD=variant)
