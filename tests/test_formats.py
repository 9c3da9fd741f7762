"""Runs saved in formats 2 to 4 open, act the same and resume. test_files.py has format 1.

Never regenerate tests/format-N: they stand for the files that users already have. The JSON files
beside them hold what each release computed from its own runs.
"""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest

from ddpg_io import files
from ddpg_np import Agent, Settings, load
from ddpg_tools import plot, train
from ddpg_tools.folder import read_progress
from tests.envs import ROOT, stored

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
def test_all_that_its_next_updates_need_is_there(name):
    with files.read(SAVED / name / "checkpoint.npz") as (meta, arrays):
        then = {"steps": 1000, "recency": 0, "actor_every": 1}
        agent = Agent(3, [-2], [2], Settings(**meta["settings"] | then))
        files.fill(agent, (meta, arrays))
    agent.critic_adam.first_layer_size = 0  # that release decayed every layer
    # It summed rewards past noisy actions too.
    agent.replay.next_near_policy[:] = agent.replay.next_in_episode
    for _ in range(10):  # these use the targets, the replay, the generator and Adam's moments
        agent.update()
    assert_computes(agent, EXPECTED[name]["after_10_updates"])


@each_run
@pytest.mark.slow
def test_it_resumes_under_todays_recipe(name):
    expected = EXPECTED[name]
    agent = resume(name, steps=2 * expected["steps"]).policy
    assert agent.updates == expected["updates"] + expected["steps"]
    assert (agent.value.log, agent.settings.recency) == (True, Settings().recency)


@pytest.mark.parametrize("name", ["default", "fine-tuned", "auto"])
def test_a_finished_run_keeps_its_score(name):
    assert resume(name).score == pytest.approx(EXPECTED[name]["final"])


@pytest.mark.slow
def test_a_run_without_the_newer_columns_plots_before_and_after_it_resumes():
    pytest.importorskip("matplotlib")
    plot(SAVED / "default", "before.png")
    result = resume("default", steps=600, eval_episodes=1, final_episodes=1)
    plot(result.folder, "after.png")
    lengths = [row["episode_length"] for row in read_progress(result.folder)]
    assert (lengths[0], lengths[-1]) == (None, 200)


def expected_runs(file):
    saved = ROOT / "tests" / file
    runs = json.loads(saved.read_text())
    return {f"{saved.parent.name}/{name}": expected for name, expected in runs.items()}


RUNS = expected_runs("format-2/expected-terminating.json")
RUNS |= expected_runs("format-3/expected.json")
RUNS |= expected_runs("format-4/expected.json")


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("file", ["policy.npz", "checkpoint.npz"])
def test_a_saved_policy_acts_the_same_and_gives_the_same_q(run, file):
    policy, expected = load(ROOT / "tests" / run / file), RUNS[run]
    assert [policy.act(s)[0] for s in expected["states"]] == pytest.approx(
        expected["act"], abs=1e-4
    )
    assert [policy.q(s, [0.5]) for s in expected["states"]] == pytest.approx(expected["q"], 1e-4)
    assert policy.steps == expected["steps"]


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.slow
def test_a_saved_run_resumes_without_collapsing(run):
    shutil.copytree(ROOT / "tests" / run, "run")
    expected = RUNS[run]
    result = train(resume="run", steps=expected["steps"] + 3000)
    new_updates = 3000 * result.policy.settings.updates_per_step
    assert result.policy.updates == expected["updates"] + new_updates
    gain = expected["score"] - result.baselines["mid-range"].mean
    if gain > 0:  # a run that had learned nothing yet has nothing to lose
        assert result.score > expected["score"] - gain / 5


@pytest.mark.parametrize("run", [f"format-{n}/terminating" for n in (2, 3, 4)])
def test_a_saved_replay_keeps_its_single_steps_and_which_of_them_terminated(run):
    shutil.copytree(ROOT / "tests" / run, "run")
    batch = stored(train(resume="run").policy)
    assert np.flatnonzero(batch.terminated).tolist() == RUNS[run]["terminated_steps"]
    assert batch.s2 == pytest.approx(batch.s + 0.2 * batch.a, abs=1e-5)
    assert batch.r == pytest.approx(-1 - np.abs(batch.s2), abs=1e-3)
