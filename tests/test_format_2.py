"""Runs saved in format 2 open, act and resume as they did under their own release.

Never regenerate tests/format-2: it stands for the files that users already have. expected.json
holds what that release computed from them.
"""

import json
import shutil

import gymnasium as gym
import pytest

from ddpg_io import files
from ddpg_np import Agent, Settings, load
from ddpg_tools import plot, train
from ddpg_tools.folder import read_progress
from tests.envs import ROOT

SAVED = ROOT / "tests" / "format-2"
EXPECTED = json.loads((SAVED / "expected.json").read_text())
each_run = pytest.mark.parametrize("name", ["default", "mid-episode", "fine-tuned", "auto"])


def pendulum_with_a_dict():
    """The environment of the run named auto, which also has layer norm."""
    space = gym.spaces.Dict(angle=gym.spaces.Box(-1, 1, (2,)), speed=gym.spaces.Box(-8, 8, (1,)))
    return gym.wrappers.TransformObservation(
        gym.make("Pendulum-v1"), lambda s: {"angle": s[:2], "speed": s[2:]}, space
    )


def resume(name, **settings):
    shutil.copytree(SAVED / name, "run")
    return train(pendulum_with_a_dict() if name == "auto" else None, resume="run", **settings)


def assert_computes(policy, expected):
    states, action = EXPECTED["states"], EXPECTED["action"]
    assert [policy.act(s)[0] for s in states] == pytest.approx(expected["act"], abs=1e-4)
    assert [policy.q(s, action) for s in states] == pytest.approx(expected["q"], rel=1e-4)


@each_run
@pytest.mark.parametrize("file", ["policy.npz", "checkpoint.npz"])
def test_it_opens_and_acts_the_same(name, file):
    policy = load(SAVED / name / file)
    assert_computes(policy, EXPECTED[name])
    assert policy.steps == EXPECTED[name]["steps"]


@each_run
def test_its_next_updates_are_the_same(name):
    with files.read(SAVED / name / "checkpoint.npz") as (meta, arrays):
        agent = Agent(3, [-2], [2], Settings(**meta["settings"] | {"steps": 1000}))
        files.fill(agent, (meta, arrays))
    for _ in range(10):  # these use the targets, the replay, the generator and Adam's moments
        agent.update()
    assert_computes(agent, EXPECTED[name]["after_10_updates"])


@each_run
def test_it_resumes_the_same(name):
    expected = EXPECTED[name]
    agent = resume(name, steps=expected["steps"] + 10).policy
    assert agent.updates == expected["updates"] + 10
    assert_computes(agent, expected["resumed_for_10_steps"])


@pytest.mark.parametrize("name", ["default", "fine-tuned", "auto"])
def test_a_finished_run_keeps_its_score(name):
    assert resume(name).score == pytest.approx(EXPECTED[name]["final"])


def test_a_run_without_the_newer_columns_plots_before_and_after_it_resumes():
    pytest.importorskip("matplotlib")
    plot(SAVED / "default", "before.png")
    result = resume("default", steps=600)
    plot(result.folder, "after.png")
    lengths = [row["episode_length"] for row in read_progress(result.folder)]
    assert (lengths[0], lengths[-1]) == (None, 200)
