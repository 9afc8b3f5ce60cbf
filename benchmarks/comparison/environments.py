"""The peers' virtual environments: their requirements conflict with each other."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE_DIRECTORY = ROOT / ".peers"

REQUIREMENTS = {
    "general": "similaripy implicit irspack scikit-learn pyarrow scikit-surprise pandas",
    "lenskit": "torch lenskit",
    "libmf": "--no-cache-dir --no-binary libmf libmf numpy scipy",
    "myfm": "myfm setuptools<80",
    "spark": "pyspark numpy scipy pandas pyarrow",  # with Java, and OpenBLAS as the system's BLAS
}
# With these flags LIBMF's package is as fast as its authors' own build.
NATIVE_FLAGS = "-O3 -march=native -DUSEAVX -DUSEOMP -fopenmp"
BUILD_FLAGS = {
    "general": {"IMPLICIT_DISABLE_CUDA": "1"},
    "libmf": {"CFLAGS": NATIVE_FLAGS, "CXXFLAGS": NATIVE_FLAGS, "LDFLAGS": "-fopenmp"},
}


def ensure_peer_environment(name: str) -> Path:
    """Install a peer environment on first use, and return its interpreter."""
    directory = CACHE_DIRECTORY / name
    python, stamp = directory / "bin" / "python", directory / "installed.txt"
    if not stamp.exists() or stamp.read_text() != REQUIREMENTS[name]:
        print(f"Installing into {directory}: {REQUIREMENTS[name]}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name].split()],
            env=os.environ | BUILD_FLAGS.get(name, {}),
            check=True,
        )
        stamp.write_text(REQUIREMENTS[name])
    return python
