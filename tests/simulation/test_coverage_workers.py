"""A study gives the same table wherever it runs, and survives a lost worker or an interrupt."""

import io
import itertools
import socket
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest
import tqdm

import rootstar as rs
from rootstar.simulation import samples, workers
from rootstar.study.cluster import dask_executor


@pytest.fixture
def mean(monkeypatch):
    monkeypatch.setattr(samples, "_LARGEST_BLOCK", 64)
    return rs.fit("y ~ 1", {"y": [9.1, 10.4, 11.9, 9.7, 10.2]}).infer("Intercept")


class Watching(Executor):
    """Runs each task on `inner`, and calls `hook` with its number first."""

    def __init__(self, inner, hook):
        self.inner, self.hook, self.numbers = inner, hook, itertools.count()

    def submit(self, *call):
        self.hook(next(self.numbers))
        return self.inner.submit(*call)


class Immediate(Executor):
    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


def test_threads_give_the_same_table(mean):
    with ThreadPoolExecutor(3) as executor:
        assert mean.coverage(replicates=1000, executor=executor) == mean.coverage(replicates=1000)


def test_an_interrupt_keeps_the_replicates_done(mean):
    def interrupt(number):
        if number == 5:
            raise KeyboardInterrupt

    cut_short = mean.coverage(executor=Watching(Immediate(), interrupt))
    assert cut_short.table.equals(mean.coverage(replicates=5 * 64).table)
    assert "interrupted" in str(cut_short)


def test_only_so_many_tasks_are_in_flight():
    taken, gate = [], threading.Event()
    shared = workers.Shared(lambda rows: gate.wait())
    tasks = (taken.append(number) or workers.Task(shared, range(1), 1) for number in range(10**9))
    with ThreadPoolExecutor(1) as executor:
        results = workers.run(tasks, 10**9, Watching(executor, lambda number: number == 255 and gate.set()), "")
        next(results)
        results.close()
    assert len(taken) == 256


def test_memory_does_not_grow_with_the_replicates(mean, monkeypatch):
    monkeypatch.setattr(samples, "_LARGEST_BLOCK", 4096)

    def peak(replicates):
        tracemalloc.start()
        mean.coverage("auto", replicates=replicates, executor=Immediate())
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(64)
    assert peak(100_000) < 1.1 * peak(10_000)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(mean, monkeypatch, is_terminal):
    stream, bar = io.StringIO(), tqdm.tqdm
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(tqdm, "tqdm", lambda **options: bar(**options | {"delay": 0, "mininterval": 0}))
    mean.coverage(replicates=128)
    assert ("Coverage:  50%" in stream.getvalue()) == is_terminal


SCRIPT = """
import os, loky, numpy as np, rootstar as rs
from rootstar.simulation import workers

print("started")
here = os.getpid()
def simulate(p, rng):
    open("here" if os.getpid() == here else "there", "w").close()
    return rng.exponential(p["mean"], 4)

loglik = lambda p, y: -np.log(p["mean"]) - y / p["mean"]
fit = rs.fit_likelihood(loglik, np.array([0.3, 1.2, 0.7, 2.5]), {"mean": 1.0}, {"mean": (0, None)}, simulate)
study = lambda: fit.infer(lambda p: 1 / p["mean"]).coverage("profile", replicates=100, at={"mean": [1, 2, 3, 4]})
alone = study()
print(os.path.exists("there"))
workers._LONG_SECONDS, loky.cpu_count = 0, lambda: 2
print(study() == alone, os.path.exists("there"))
"""


def test_a_plain_script_with_lambdas_uses_other_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout.split(), done.stderr) == (["started", "False", "True", "True"], "")


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_table():
    distributed = pytest.importorskip("distributed")
    mean = rs.fit("y ~ 1", {"y": [9.1, 10.4, 11.9, 9.7, 10.2]}).infer("Intercept")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        nanny = cluster.workers[0]

        def stop_a_worker(number):
            if number == 8:
                cluster.sync(nanny.close)

        with dask_executor(cluster.scheduler_address) as executor:
            shared = mean.coverage("wald", replicates=50_000, executor=Watching(executor, stop_a_worker))
        assert len(cluster.scheduler.workers) == 1
    assert shared == mean.coverage("wald", replicates=50_000)


def test_a_missing_scheduler_is_named():
    pytest.importorskip("distributed")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(rs.InputError, match="No Dask scheduler answers"), dask_executor(address, timeout=0.3):
            pass
