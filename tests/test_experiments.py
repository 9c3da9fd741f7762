"""Each experiment runs from its command line. What they claim is checked in test_dpg.py."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from ddpg_tools.errors import DDPGError
from experiments import bandit, control, limit, theorem


@pytest.mark.parametrize(
    ("experiment", "arguments", "expected"),
    [
        (theorem, "--gain 0.5 --gamma 0.9", "| -3.16337"),
        (limit, "--episodes 100", "| 0.01 | -3.166"),
        (bandit, "--pulls 200 --seeds 2", "Here, at 50:"),
        (control, "--steps 300 --ddpg-steps 50 --seeds 1 --episodes 1", "| COPDAC-Q"),
    ],
)
def test_a_table_and_if_possible_a_figure(call, experiment, arguments, expected):
    _, out, _ = call(experiment.main, *arguments.split(), "--plot", "figure.png")
    assert expected in out
    assert Path("figure.png").exists() == bool(find_spec("matplotlib"))


def test_without_matplotlib_the_table_still_comes(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    _, out, _ = call(theorem.main)
    assert out.count("-3.16337") == 3
    assert ".[plot]" in out


def test_a_gain_with_no_finite_return_is_refused(call):
    with pytest.raises(DDPGError, match="infinite"):
        call(theorem.main, "--gain", 2)
