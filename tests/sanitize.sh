#!/usr/bin/env bash
# Runs the tests that reach each kernel on a copy built with bounds checks and GCC's address and
# undefined-behavior sanitizers. Arguments are passed to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
python="${PYTHON:-python}"
supported_variants="$("$python" -c 'from fastrec._kernels import runtime; print(*runtime.list_cpu_variants())')"
build_directory="$(mktemp -d)"
trap 'rm -rf "$build_directory"' EXIT
tar --exclude='*.so' --exclude=__pycache__ -cf - fastrec tests setup.py pyproject.toml README.md LICENSE |
    tar -xf - -C "$build_directory"
cd "$build_directory"
FASTREC_SANITIZE=1 FASTREC_VARIANTS="${FASTREC_VARIANTS:-$supported_variants}" CC=gcc \
    "$python" setup.py --quiet build_ext --inplace

# Python itself is not instrumented, so the runtime is preloaded, and Python's leaks are ignored.
run_sanitized_python() {
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
        ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
        PYTHONPATH="$build_directory" "$python" "$@"
}
module_path="$(run_sanitized_python -c 'from fastrec import _kernels; print(_kernels.sgd.__file__)')"
if ! grep -q __asan_report "$module_path"; then
    echo "$module_path is not instrumented" >&2
    exit 1
fi
FASTREC_DATA= run_sanitized_python -m pytest -q --capture=sys tests/kernels \
    tests/integrations/surprise tests/models/neighbors tests/models/test_contract_filters.py \
    tests/models/test_partitioned_fits.py "$@"
