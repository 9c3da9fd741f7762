"""A run leaves its process as it found it, and shares a machine well."""

import errno
import multiprocessing
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.envs import ROOT, Toy, output_of, python, train

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and rlimits")

THREADS = """
import os, sys
if sys.argv[1] == "variable":
    os.environ["OPENBLAS_NUM_THREADS"] = "2"
import numpy, threadpoolctl
from tests.envs import Toy, train
if sys.argv[1] == "call":
    threadpoolctl.threadpool_limits(threadpoolctl.threadpool_info()[0]["num_threads"] + 1)
def show(*_):
    print(threadpoolctl.threadpool_info()[0]["num_threads"], len(os.environ))
    return True
show(), train(Toy, callback=show, quiet=True), show()
"""


@pytest.mark.parametrize("choice", ["none", "variable", "call"])
def test_one_thread_whatever_was_imported_first_unless_a_variable_is_set(choice):
    before, during, after = output_of("-c", THREADS, choice).splitlines()
    assert after == before
    assert during == (f"1 {before.split()[1]}" if choice != "variable" else before)


def test_a_variable_for_another_blas_does_not_lift_the_limit():
    script = THREADS.replace('"OPENBLAS_NUM_THREADS"] = "2"', '"MKL_NUM_THREADS"] = "1"')
    assert output_of("-c", script, "variable").splitlines()[1].startswith("1 ")


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"])
def test_a_variable_that_is_set_after_numpy_has_loaded_is_obeyed(variable):
    script = THREADS.replace("def show", f"os.environ['{variable}'] = '1'\ndef show")
    assert output_of("-c", script, "none").splitlines()[1].startswith("1 ")


def test_a_blas_that_the_environment_loads_is_held_to_one_thread_too():
    Path("own.py").write_text(
        "import ctypes, shutil, threadpoolctl\nfrom tests.envs import Toy\n"
        "path = threadpoolctl.threadpool_info()[0]['filepath']\n"
        "ctypes.CDLL(shutil.copy(path, './libopenblas-second.so'))"
    )
    script = """
import threadpoolctl
from tests.envs import train
def show(*_):
    print([library["num_threads"] for library in threadpoolctl.threadpool_info()])
    return True
train("own:Toy", callback=show, quiet=True)
"""
    assert output_of("-c", script) == "[1, 1]\n"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_keeps_neither_the_signal_handlers_nor_the_lock():
    children, ready = [], multiprocessing.get_context("fork").Event()

    def fork(agent, step):
        child = multiprocessing.get_context("fork").Process(target=lambda: time.sleep(20))
        if agent.steps == 10:  # this one outlives the run
            child = multiprocessing.get_context("fork").Process(
                target=lambda: ready.set() or time.sleep(20)
            )
        child.start()
        children.append(child)
        if agent.steps < 10:
            child.terminate()
        return agent.steps == 10

    train(Toy, out="run", callback=fork)
    ready.wait(20)
    output_of(ROOT / "train.py", "--resume", "run", "--quiet")  # it needs the lock
    children[-1].terminate()
    assert [child.join() or child.exitcode for child in children] == [-signal.SIGTERM] * 10


def test_an_ignored_interrupt_stays_ignored():
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        result = train(Toy, callback=lambda *_: signal.raise_signal(signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert result.policy.steps == 60


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks(monkeypatch, code):
    def unsupported(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr("fcntl.lockf", unsupported)
    assert train(Toy).score == 5


def test_a_limit_on_address_space_gets_one_line():
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)

    flags = "--steps", "1e8", "--buffer-size", "1e8"
    _, err = python(ROOT / "train.py", *flags, preexec_fn=limit).communicate()
    assert err.startswith("error: this run needs 5.2 GB")
    assert err.count("\n") == 1
