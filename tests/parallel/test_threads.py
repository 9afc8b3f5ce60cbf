"""Thread counts, the OpenMP runtime's settings, and forks from C."""

import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

from fastrec._kernels import runtime
from fastrec.parallel import threads

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not runtime.has_openmp(), reason="needs Linux and OpenMP"
)


def run_python(code, **variables):
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    result = subprocess.run(
        [sys.executable, "-c", code],
        env=inherited | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_a_child_forked_from_c_recommends():
    code = """
import ctypes, os, signal, fastrec
model = fastrec.SGDFactorization(n_threads=2).fit(fastrec.generate_ratings(500, 3000, 50_000))
expected = model.recommend(model.user_ids_[:100]).columns()["item"]
if not (pid := ctypes.PyDLL(None).fork()):
    signal.alarm(30)
    os._exit(int((model.recommend(model.user_ids_[:100]).columns()["item"] != expected).any()))
print(os.waitpid(pid, 0)[1])
"""
    assert run_python(code) == "0\n"


@pytest.mark.parametrize(
    ("variables", "spin_count"),
    [({}, 2000), ({"OMP_WAIT_POLICY": "passive"}, 0), ({"GOMP_SPINCOUNT": "77"}, 77)],
)
def test_the_spin_count_is_low_unless_the_environment_sets_it(variables, spin_count):
    code = "import os; before = dict(os.environ); import fastrec; assert os.environ == before"
    output = run_python(code, OMP_DISPLAY_ENV="verbose", **variables)
    if "GOMP_SPINCOUNT" not in output:
        pytest.skip("needs GCC's runtime")
    assert f"GOMP_SPINCOUNT = '{spin_count}'" in output


def test_binding_threads_does_not_lower_their_count():
    code = "from fastrec.parallel.threads import resolve_threads; print(resolve_threads(None))"
    assert int(run_python(code, OMP_PROC_BIND="true")) >= int(run_python(code))


def test_threadpoolctl_sets_the_default_count():
    default = threads.resolve_threads(None)
    with threadpool_limits(1):
        assert (threads.resolve_threads(None), threads.resolve_threads(3)) == (1, 3)
    assert threads.resolve_threads(None) == default


@pytest.mark.parametrize(
    "call",
    [
        "fastrec.read_ratings(table, n_threads=1)",
        "fastrec.ItemKNN(n_threads=1).fit(table).fold_in(table)",
        "fastrec.cross_validate(fastrec.Baseline(n_threads=1), table, 2)",
        "with threadpoolctl.threadpool_limits(1): fastrec.SGDFactorization().fit(table)",
    ],
)
def test_a_limit_of_one_starts_no_thread(call):
    code = f"""
import os, numpy, threadpoolctl, fastrec
rows = numpy.arange(300_000)
table = dict(user=rows // 100, item=rows % 100, rating=rows % 7)
before = len(os.listdir("/proc/self/task"))
{call}
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert run_python(code, OPENBLAS_NUM_THREADS="1") == "0\n"
