"""The code that people read is the code that runs."""

import pickle
import shutil

import gymnasium as gym
import numpy as np
import pytest

import ddpg_np
from ddpg_np import DDPG, Agent, Settings, Step, interact, load
from ddpg_tools.launch import open_run
from tests.envs import ROOT, Toy, output_of, python, train
from tests.test_docs import example


def weights(agent):
    return np.concatenate([agent.actor.params, agent.critic.params]).tobytes()


def with_an_error(function):
    """`function`, with one element of its result changed."""

    def wrong(*arguments):
        result = np.array(function(*arguments))
        result.flat[0] += 1
        return result

    return wrong


def skipped(function):
    return lambda *arguments: None


@pytest.mark.parametrize("preset", ["general", "plain"])
@pytest.mark.parametrize(
    ("owner", "name", "spoil"),
    [
        (ddpg_np, "td_target", with_an_error),
        (ddpg_np, "critic_gradient", with_an_error),
        (ddpg_np, "action_gradient", with_an_error),
        (ddpg_np, "actor_gradient", with_an_error),
        (DDPG, "explore", lambda explore: lambda agent, s: explore(agent, s) / 2),
        (DDPG, "remember", lambda store: lambda agent, s, a, *more: store(agent, s, -a, *more)),
        (DDPG, "update", skipped),
        (DDPG, "target_values", with_an_error),
        (DDPG, "update_critic", skipped),
        (DDPG, "update_actor", skipped),
        (DDPG, "update_target_networks", skipped),
    ],
)
def test_an_error_in_plain_ddpg_changes_what_a_run_learns(monkeypatch, preset, owner, name, spoil):
    def learned():
        env = Toy(reward=lambda env: env.np_random.normal(env.t * env.received[-1][0]))
        return weights(train(env, preset=preset, gamma=0.5, eval_every=0).policy)

    right = learned()
    assert learned() == right
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    assert learned() != right


def test_the_three_files_run_the_readmes_loop_by_themselves():
    for name in "nn", "replay", "ddpg_np":
        shutil.copy(ROOT / f"{name}.py", ".")
    blocked = ["ddpg_additions", "ddpg_io", "ddpg_tools"]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked}))\n"
    script += example("README.md", "agent.explore(").replace("10_001", "1101")
    assert output_of("-c", script + "print(agent.updates)").split()[-1] == "100"


def test_the_documented_names_are_imported_on_first_use_and_pickle():
    script = """
import sys, ddpg_np
print("ddpg_additions" in sys.modules, ddpg_np.load.__name__, "ddpg_additions" in sys.modules)
"""
    assert output_of("-c", script) == "False load True\n"
    assert not hasattr(ddpg_np, "Noise")
    agent = train(Toy).policy
    assert weights(pickle.loads(pickle.dumps(agent))) == weights(agent)
    assert pickle.loads(pickle.dumps(agent.policy)).act([1]) == agent.act([1])
    for value in Settings(), Step(*range(7)), interact, load:
        assert pickle.loads(pickle.dumps(value)) == value


def test_the_loop_in_train_py_and_interact_train_the_same_bits():
    flags = "--steps 450 --hidden 8 --eval-every 200 --eval-episodes 1 --out script"
    output_of(ROOT / "train.py", *flags.split())
    agent = Agent(3, [-2], [2], Settings(steps=450, hidden=(8,)))
    for _ in interact(agent, gym.make("Pendulum-v1")):
        pass
    with open_run(steps=450, hidden=(8,), eval_every=0) as run:
        for step in interact(run.agent, run.env):
            run.record(step)
    assert weights(load("script/policy.npz")) == weights(agent) == weights(run.agent)


def test_the_loop_in_train_py_names_the_step_at_which_it_diverged():
    _, err = python(ROOT / "train.py", "--steps", 100, "--critic-lr", 1e30).communicate()
    assert err.startswith("error: step 11: a loss is no longer finite")


def test_the_actor_runs_once_for_each_step(monkeypatch):
    states, mu = [], DDPG.mu
    monkeypatch.setattr(DDPG, "mu", lambda agent, s: states.append(s) or mu(agent, s))
    train(Toy, eval_every=0)
    assert len(states) == 60
