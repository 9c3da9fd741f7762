import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from ddpg_tools.process import one_thread
from tests import gradcheck

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def on_one_thread():
    with one_thread():
        yield


@pytest.fixture(autouse=True, scope="session")
def with_the_default_interrupt_handler():
    """Under `&` in a script, pytest starts with SIGINT ignored, and its children would too."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def call(monkeypatch, capsys):
    """Run a command's `main` with these arguments, for (exit status, output, error output)."""

    def run(main, *arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def pytest_terminal_summary(terminalreporter):
    if gradcheck.WORST:
        terminalreporter.section("handwritten gradients against finite differences")
        terminalreporter.line(f"{'gradient':<44}{'cases':>6}  worst relative error (limit 1e-06)")
        for name, (cases, worst) in gradcheck.WORST.items():
            terminalreporter.line(f"{name:<44}{cases:>6}  {worst:.1e}")
