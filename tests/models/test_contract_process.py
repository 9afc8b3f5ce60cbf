"""A model's effects on its process: threads, forks, signals and memory."""

import ctypes
import itertools
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from operator import methodcaller

import numpy as np
import pytest
import threadpoolctl
from models.catalog import build_ratings, collect_answers, generate_stars, get_training_ratings

import fastrec as fr
from fastrec.kernels.ranking import linear
from fastrec.models._core import ranking
from fastrec.models.ranking import predictors
from fastrec.parallel import threads
from fastrec.utils import progress

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def measure_peak_bytes(workload):
    tracemalloc.start()
    try:
        workload()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_fits_and_recommends(unfitted, monkeypatch):
    monkeypatch.setattr(threads, "_STEPS_PER_THREAD", 1)
    expected = collect_answers(unfitted.set_params(n_threads=2).fit(get_training_ratings()))

    def workload():
        sys.exit(
            collect_answers(unfitted) != expected
            or collect_answers(unfitted.fit(get_training_ratings())) != expected
        )

    child = multiprocessing.get_context("fork").Process(target=workload, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_blas_limits_and_subnormal_floats_are_preserved(model, unfitted):
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        collect_answers(unfitted.fit(get_training_ratings()).fold_in(get_training_ratings()))
        assert threadpoolctl.threadpool_info() == before
    assert sys.float_info.min / 2 != 0
    assert np.float32(1e-38) / np.float32(8) != 0


def test_many_threads_share_one_model(model, unfitted):
    def run_queries(model, user):
        return collect_answers(model.fold_in(fr.Ratings([user], [7], [user % 5 + 1])), [user, 101])

    unfitted.fit(get_training_ratings())  # so that the threads race to fill its caches
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(run_queries, [unfitted] * 6, range(6)))
    assert results == [run_queries(model, user) for user in range(6)]


def call_and_detect_gil_release(call):
    """The result of a compiled call, and whether another thread ran Python during it.

    No bytecode runs between the two ticks, so only the call can give up the GIL. The other thread
    has requested it by then, and CPython hands it over however brief the call is.
    """
    ticks, is_finished = itertools.count(), threading.Event()

    def count_ticks():
        while not is_finished.is_set():
            next(ticks)

    counter_thread = threading.Thread(target=count_ticks)
    sleep_with_gil = partial(ctypes.PyDLL(None).usleep, 1000)
    steps = sleep_with_gil, ticks.__next__, call, ticks.__next__
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    counter_thread.start()
    try:
        _, before, result, after = map(methodcaller("__call__"), steps)
    finally:
        is_finished.set()
        counter_thread.join()
        sys.setswitchinterval(interval)
    return result, after > before + 1


@posix_only
def test_a_call_that_holds_the_gil_is_detected():
    assert not call_and_detect_gil_release(partial(sum, range(10**6)))[1]


@posix_only
def test_a_fitted_models_kernels_release_the_gil(model, monkeypatch):
    has_released = {}

    def run_queries():
        collect_answers(model)
        collect_answers(model.fold_in(fr.Ratings([1], [7], [3])), [1])

    def record_gil_release(kernel, *arguments):
        if has_released.get(kernel):
            return kernel(*arguments)
        result, has_released[kernel] = call_and_detect_gil_release(partial(kernel, *arguments))
        return result

    run_queries()  # loads the compiled modules
    for name, module in list(sys.modules.items()):
        if name.startswith("fastrec._kernels.") and not name.endswith("runtime"):
            for key, kernel in list(vars(module).items()):
                if "function" in type(kernel).__name__ and not key.endswith("_bytes"):
                    monkeypatch.setattr(module, key, partial(record_gil_release, kernel))
    for _ in range(100):  # on a busy machine the other thread may be late to request the GIL
        run_queries()
        if all(has_released.values()):
            break
    assert has_released
    assert [kernel for kernel, released in has_released.items() if not released] == []


def test_an_interrupted_fit_leaves_the_earlier_model(model, unfitted, monkeypatch):
    unfitted.fit(get_training_ratings())
    train = type(unfitted).train

    def train_and_interrupt(self, ratings):
        train(self, ratings)
        raise KeyboardInterrupt

    monkeypatch.setattr(type(unfitted), "train", train_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        unfitted.fit(build_ratings(*generate_stars(20, 10, 60)))
    assert collect_answers(unfitted) == collect_answers(model)


@pytest.fixture(scope="module")
def large_ratings():
    return fr.generate_ratings(6000, 3000, 500_000)


@posix_only
@pytest.mark.parametrize(
    "workload",
    [
        lambda ratings: fr.SGDFactorization(n_factors=2000, n_epochs=10**4).fit(ratings),
        lambda ratings: fr.BayesianFactorization(n_sweeps=10**5).fit(ratings),
        lambda ratings: fr.ItemLogistic(C=3).fit(ratings),
        lambda ratings: fr.MarkovNetwork(C=3).fit(ratings),
        lambda ratings: fr.Ensemble().fit(ratings),
        lambda ratings: fr.Recommender().fit(ratings),
        lambda ratings: fr.ImplicitALS(n_epochs=10**4).fit(ratings),
        lambda ratings: fr.EASE().fit(ratings).recommend(ratings.users),
        lambda ratings: fr.ItemKNN().fit(ratings).recommend(ratings.users),
        lambda ratings: fr.UserKNN(memory_budget=0).fit(ratings).recommend(ratings.users),
    ],
    ids=[
        "sgd",
        "bayesian",
        "logistic",
        "markov",
        "ensemble",
        "recommender",
        "als",
        "ease",
        "item-knn",
        "user-knn",
    ],
)
def test_ctrl_c_is_handled_within_one_cpu_second(large_ratings, workload, monkeypatch):
    """Counts one thread's processor time, which a busy machine does not stretch."""
    monkeypatch.setattr("fastrec._kernels.openmp.THREAD_SETTING", "1")
    signal_times = [time.process_time()]

    def handle_alarm(*_):
        signal_times.append(time.process_time())
        if signal_times[-1] - signal_times[0] > 0.4:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGALRM, handle_alarm)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        with pytest.raises(KeyboardInterrupt):
            workload(large_ratings)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    assert np.diff([*signal_times, time.process_time()]).max() < 1


def test_recommend_does_not_allocate_all_pairs(unfitted, monkeypatch):
    monkeypatch.setattr(ranking, "_PAIRS_PER_BLOCK", 2**12)
    monkeypatch.setattr(linear, "_CELLS_PER_BLOCK", 2**12)
    monkeypatch.setattr(predictors, "_USERS_PER_CHUNK", 100)
    users, items = np.arange(1500) % 50, np.arange(1500) // 3
    unfitted.fit(build_ratings(users, items, (users + items) % 5))
    unfitted.recommend(1)
    assert measure_peak_bytes(lambda: unfitted.recommend(users, 3)) < 4 * 1500 * 500


def test_ranking_reports_progress(monkeypatch):
    monkeypatch.setattr(ranking, "_PAIRS_PER_BLOCK", 1000)
    model, steps = fr.ItemKNN().fit(get_training_ratings()), []
    with progress.reporting(lambda label, total: nullcontext(steps.append)):
        model.recommend(model.user_ids_)
    assert len(steps) > 1 and sum(steps) == len(model.user_ids_)


@pytest.mark.parametrize("model", [fr.Baseline(), fr.SGDFactorization(n_factors=16, n_epochs=1)])
def test_top_10_for_135_000_users_adds_under_200_mb(model):
    rows = np.arange(400_000)
    model.fit(fr.Ratings(rows % 135_000, rows % 4600, rows % 7))
    assert measure_peak_bytes(lambda: model.recommend(model.user_ids_).items) < 200e6


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_user_knn_on_150_000_users_stays_under_1_gb():
    script = """
import numpy, fastrec
rng = numpy.random.default_rng(0)
pairs = numpy.unique(rng.integers(150_000 * 10_000, size=1_001_000))[:1_000_000]
ratings = fastrec.Ratings(*numpy.divmod(pairs, 10_000), rng.integers(1, 6, len(pairs)))
queries = rng.integers([150_000, 10_000], size=(100_000, 2))
assert fastrec.UserKNN().fit(ratings).predict(*queries.T).std() > 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) * 1024 < 1e9


def test_70_000_by_70_000_keeps_pairs_distinct():
    users, items = np.divmod([0, 2**32, 70_000**2 - 1], 70_000)
    other_ids = np.arange(1, 69_999)
    ratings = fr.Ratings(
        np.r_[users, other_ids], np.r_[items, other_ids], np.r_[1, 5, 2, other_ids * 0 + 3]
    )
    model = fr.ItemKNN.study().fit(ratings)
    assert model.similarity_ is None
    assert model.predict(users, items).tolist() == pytest.approx([1, 5, 1], abs=1e-3)


@pytest.mark.parametrize(
    "model_class", [fr.SGDFactorization, fr.BayesianFactorization, fr.ImplicitALS]
)
def test_excessive_n_factors_raises_before_allocating(model_class):
    with pytest.raises(MemoryError, match=r"GB.*lower n_factors"):
        model_class(n_factors=10**12).fit(get_training_ratings())


def test_bayesian_memory_does_not_grow_with_sweeps():
    ratings = fr.generate_ratings(1000, 100, 5000)
    model = fr.BayesianFactorization(n_factors=4, n_implicit=4, n_sweeps=2).fit(ratings)
    short_peak, long_peak = (
        measure_peak_bytes(lambda n=n: model.clone(n_sweeps=n).fit(ratings)) for n in (30, 150)
    )
    assert long_peak < 1.2 * short_peak
