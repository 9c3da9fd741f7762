"""Simulators as they really are: with shared state, licences, faults and handlers."""

import re
import shlex
import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ddpg_np import Agent, Settings, load
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_config
from ddpg_tools.saved import SavedRun
from tests.envs import ROOT, Toy, output_of, python, stored, train


def test_two_instances_of_one_simulator_store_no_impossible_transition():
    world = Toy(length=7)

    class Client(Toy):
        def reset(self, **arguments):
            return world.reset(**arguments)

        def step(self, action):
            return world.step(action)

    batch = stored(train(Client, eval_every=3).policy)
    assert_array_equal(batch.s2, batch.s + 1)


def test_a_second_instance_that_cannot_open_or_close_costs_only_a_warning(capsys):
    licences = [1]
    assert train(lambda: licences.pop() and Toy()).score == 5
    assert "a second failed: IndexError" in capsys.readouterr().err

    class Unclosable(Toy):
        def close(self):
            raise ConnectionError("closed already")

    assert train(Unclosable).score == 5
    assert "closing the environment failed" in capsys.readouterr().err


REGISTERING = """
import gymnasium, numpy
from tests.envs import Toy

def reward(env):  # only evaluation's second start breaks it
    return numpy.nan if env.np_random.bit_generator.seed_seq.entropy == 10_001 else 1

gymnasium.register("Stalls-v0", lambda: Toy(reward=reward))
"""


def test_after_a_fault_in_evaluation_the_printed_command_finishes_the_run():
    Path("mine.py").write_text(REGISTERING + (ROOT / "train.py").read_text("utf-8"), "utf-8")
    flags = "--env Stalls-v0 --steps 60 --eval-every 30 --out run"
    _, err = python("mine.py", *flags.split()).communicate()
    assert "after step 30: evaluation episode 1, step 1: the reward is not finite" in err
    output_of(*shlex.split(re.search(r"python (.*)", err)[1]))
    assert load("run/policy.npz").steps == 60


def test_the_evaluations_settings_may_change_on_resuming():
    train(Toy, out="run", eval_every=0)
    assert train(Toy, resume="run", final_episodes=3).evaluation.returns == [5] * 3


def test_an_episode_longer_than_the_cut_is_scored_whole_as_the_note_says(monkeypatch):
    monkeypatch.setattr("ddpg_tools.scoring.LONGEST_EPISODE", 4)
    assert "--max-episode-steps" in train(Toy).warnings[0]
    assert train(Toy, max_episode_steps=5).score == 5


def test_the_steps_of_two_environments_in_turn_are_not_chained():
    agent = Agent(1, [-1], [1], Settings(n_step=3))
    for t in range(6):
        for offset in 0, 100:
            agent.remember([offset + t], [0], 1, [offset + t + 1], False, False)
    batch, discount = agent.replay.n_step_batch(np.arange(12), 3, 0.5)
    assert_array_equal(batch.s2, batch.s + 1)
    assert (discount == 0.5).all()


def test_a_stop_loses_nothing_though_reset_sets_its_own_handlers():
    class Grabbing(Toy):
        def reset(self, **arguments):
            signal.signal(signal.SIGTERM, lambda *_: None)
            return super().reset(**arguments)

    def stop(agent, step):
        if agent.steps == 33:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit):
        train(Grabbing, out="run", callback=stop)
    assert load("run/checkpoint.npz").steps == 35
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_second_interrupt_in_mid_update_leaves_the_last_checkpoint(monkeypatch, capsys):
    def interrupted(*_):
        for _ in range(2 * (len(env.received) == 32)):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("ddpg_np.polyak", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(env := Toy(), out="run", checkpoint_every=10, eval_every=0)
    assert load("run/checkpoint.npz").steps == load("run/policy.npz").steps == 30
    assert "the checkpoint of step 30 stands" in capsys.readouterr().err


# Arguments and names

GIVEN = []


def popping(config):
    GIVEN.append(dict(config))
    return Toy(length=config.pop("length", 5))


def test_every_instance_gets_the_arguments_as_given():
    config = {"length": 3, "A": np.eye(2, dtype="f4"), "k": np.int8(4), "shape": (1, [2.5])}
    config |= {"empty": np.zeros((0, 3)), "gears": {1: 2.5}, "odd": {"__tuple__": 1}}
    GIVEN.clear()
    train(popping, out="run", env_kwargs={"config": config})
    train(resume="run", steps=70)
    (run := SavedRun("run", None)).play()
    assert [repr(given) for given in GIVEN] == [repr(config)] * 5
    assert '"length": 3' in str(run.played_in)
    assert_allclose(run.score.returns, 3)
    with pytest.raises(DDPGError, match="pass a function"):
        train(popping, env_kwargs={"config": {"plant": object()}})


def test_a_class_that_a_package_re_exports_keeps_its_registration(monkeypatch):
    Path("pkg").mkdir()
    Path("pkg/envs.py").write_text("from tests.envs import Toy\nclass Tank(Toy): pass")
    Path("pkg/__init__.py").write_text(
        "import gymnasium\nfrom pkg.envs import Tank\n"
        "gymnasium.register('Tank-v0', 'pkg.envs:Tank', max_episode_steps=7, kwargs={'length': 9})"
    )
    monkeypatch.syspath_prepend(".")
    with pytest.warns(UserWarning, match="latest versioned"):
        result = train("pkg:Tank")
    assert (result.score, read_config(result.folder).env) == (7, "pkg:Tank-v0")
