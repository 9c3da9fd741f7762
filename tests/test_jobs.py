"""The everyday jobs from Python: watching, stopping, fine-tuning and keeping quiet."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_array_equal

import ddpg_tools
from ddpg_np import load
from ddpg_tools import evaluate, plot
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_progress
from tests.envs import Toy, printed_steps, train


class Informative(Toy):
    def step(self, action):
        return *super().step(action)[:4], {"t": self.t}


def test_a_callback_sees_each_training_step_and_can_finish_the_run():
    seen = []

    def watch(agent, step):
        seen.append(step.info["t"])
        return agent.steps == 32

    result = train(Informative, callback=watch, eval_every=8)
    assert seen == [t % 5 + 1 for t in range(32)]
    assert (result.score, load(result.folder / "policy.npz").steps) == (5, 32)
    assert [row["step"] for row in read_progress(result.folder) if row["eval_return"]] == [
        10,
        20,
        25,
        32,
    ]
    assert train(Informative, resume=result.folder).policy.steps == 60


@pytest.mark.parametrize(("stop", "last"), [(30, [25, 30]), (32, [30, 32])])
def test_a_stopped_run_prints_each_step_once_and_says_that_the_callback_did_it(capsys, stop, last):
    train(Toy, callback=lambda agent, step: np.int64(agent.steps) == stop, eval_every=15)
    out = capsys.readouterr().out
    assert printed_steps(out)[-2:] == last
    assert out.endswith(f"The callback stopped it at step {stop} of 60\n")


@pytest.mark.parametrize("answer", [1, "text", [0], np.ones(2)], ids=repr)
def test_only_a_boolean_stops_the_run(answer):
    assert train(Toy, callback=lambda agent, step: answer).policy.steps == 60


def test_an_exception_in_a_callback_loses_no_work():
    with pytest.raises(ZeroDivisionError):
        train(Toy, out="run", callback=lambda agent, step: 0 / (agent.steps - 35))
    assert load("run/policy.npz").steps == 35
    assert_array_equal(train(Toy, resume="run").policy.actor.params, train(Toy).policy.actor.params)


def test_quiet_prints_only_warnings(call):
    flags = "--env tests.envs:Toy --steps 30 --quiet --out run"
    status, out, err = call(ddpg_tools.main, *flags.split())
    assert (status, out) == (0, "")
    assert err.splitlines()[-1].startswith("Warning: the policy is not clearly better")
    assert load("run/policy.npz").steps == 30


def test_fine_tuning_takes_a_policy_object_and_leaves_it_unchanged():
    first = train(Toy)
    before = pickle.dumps(first.policy)
    tuned = [
        train(Toy(observe=lambda env: [9 * env.t]), init=x, steps=200)
        for x in (first.policy, first.folder)
    ]
    assert_array_equal(*(run.policy.actor.params for run in tuned))
    assert pickle.dumps(first.policy) == before


def test_fine_tuning_starts_from_the_saved_policy_and_acts_with_it_at_once():
    first, same = train(gamma=0.9), []

    def compare(agent, step):
        same.append(step.a == first.policy.act(step.s))
        same.append(agent.q([1, 0, 2], [1]) == first.policy.q([1, 0, 2], [1]))
        return agent.steps == 30

    settings = {"steps": 1000, "actor_lr": 0, "critic_lr": 0, "noise_sigma": 0, "eval_every": 0}
    agent = ddpg_tools.train(
        init=first.folder / "policy.npz", env_kwargs={"g": 15}, callback=compare, **settings
    ).policy
    assert all(same)
    assert_array_equal(agent.target_critic.params, first.policy.critic.params)
    assert (len(agent.replay), agent.settings.hidden, agent.settings.gamma) == (30, (8,), 0.9)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: train(Toy, callback=3), "callback must be a function"),
        (lambda: train(Toy, quiet="yes"), "quiet must be a bool"),
        (lambda: train(Toy, init="nowhere.npz"), "cannot read .*nowhere.npz"),
        (lambda: train(Toy, init="run", hidden=(9,)), r"actor to fine-tune is Dense\[8, 2\]"),
        (lambda: train(Toy, init="run", normalize=False), "normalize is True"),
        (lambda: train(Toy(Box(0, 5)), init="run"), "action bounds are"),
        (lambda: train(Toy, init="run", resume="run"), "cannot resume with run"),
        (lambda: evaluate("run", Toy, episodes=0), "episodes must be"),
        (lambda: evaluate("run", "Pendulum-v1"), "action bounds are"),
        (lambda: evaluate(None, Toy), "path of a run or a policy"),
        (lambda: plot([], "a.png"), "no runs"),
        (lambda: plot("run", "a.png"), "began in Python"),
    ],
)
def test_bad_input_gets_one_clear_line(job, message):
    train(Toy(), out="run", eval_every=0)
    with pytest.raises(DDPGError, match=message):
        job()
    assert [path.name for path in Path().iterdir()] == ["run"]
