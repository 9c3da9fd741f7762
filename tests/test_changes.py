"""The core stands alone, and the changes that a student tries are safe."""

import ast
import graphlib
import pickle
import shutil
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ddpg_io import files
from ddpg_np import Agent, Settings, critic_gradient, interact, load
from ddpg_tools.errors import DDPGError
from nn import Adam, Dense, Network, Tanh, mlp
from tests.envs import ROOT, Toy, output_of, train
from tests.gradcheck import check_agent
from tests.test_docs import example

CORE = [
    "nn",
    "replay",
    "ddpg_io",
    "ddpg_additions",
    "ddpg_np",
]  # each imports only earlier ones


def learn(agent, steps=60):
    for _ in islice(interact(agent, Toy()), steps):
        pass
    return agent


def small(kind=Agent):
    return kind(1, [-1], [1], Settings(steps=60, warmup=20, hidden=(8, 8), batch_size=8))


def test_the_core_trains_saves_and_loads_with_numpy_alone():
    for name in "ddpg_io", "ddpg_additions":  # `python -c` looks in the working directory first
        shutil.copytree(ROOT / name, name)
    for name in "nn", "replay", "ddpg_np":
        shutil.copy(ROOT / f"{name}.py", ".")
    script = """
import os, sys
os.environ["OMP_NUM_THREADS"] = "1"
sys.modules.update(dict.fromkeys(["gymnasium", "ddpg_tools", "threadpoolctl", "train"]))
from ddpg_np import Agent, Settings, interact, load

class Aim:
    def reset(self, seed):
        return [0], {}

    def step(self, a):
        return [0], -((a[0] - 3) ** 2), True, False, {}

agent = Agent(1, [0], [4], Settings(steps=1000))
for _ in interact(agent, Aim()):
    pass
agent.save("policy.npz")
print(load("policy.npz").act([0])[0])
"""
    assert float(output_of("-c", script)) == pytest.approx(3, abs=0.2)


def test_imports_run_one_way():
    needs = {}
    for file in [*ROOT.glob("*.py"), *ROOT.glob("ddpg_*/[a-z]*.py")]:
        found = needs[".".join(file.relative_to(ROOT).with_suffix("").parts)] = set()
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                found |= {node.module, *(f"{node.module}.{x.name}" for x in node.names)}
            elif isinstance(node, ast.Import):
                found |= {x.name for x in node.names}
    assert not any({"train", "runpy"} & found for found in needs.values())
    for name, found in needs.items():
        if (package := name.partition(".")[0]) in CORE:
            ours = {x.partition(".")[0] for x in found & needs.keys()}
            assert ours <= set(CORE[: CORE.index(package) + 1]), name
    graphlib.TopologicalSorter(needs).prepare()  # it raises on a cycle


def test_a_file_from_changed_networks_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as changed:
        changed.setattr("nn.ReLU", Tanh)
        check_agent(train(Toy, out="run").policy)
        assert "Tanh" in repr(load("run/policy.npz").critic)
    with pytest.raises(DDPGError, match=r"actor is Dense Tanh.*here is Dense ReLU"):
        load("run/policy.npz")


def test_the_layer_guides_swish_trains(monkeypatch):
    exec(example("docs/layers.md", "class Swish"), names := {})
    monkeypatch.setattr("nn.ReLU", lambda: names["Swish"](8))
    agent = learn(small())
    check_agent(agent)
    assert (agent.actor.layers[1].params[0] != 1).all()


class StateDense(Dense):
    """Acts on the state, and passes the one action on."""

    def forward(self, x):
        y, tape = super().forward(x[:-1])
        return np.vstack((y, x[-1:])), tape

    def backward(self, tape, dy):
        return np.vstack((super().backward(tape, dy[:-1]), dy[-1:]))

    def param_gradients(self, tape, dy):
        return super().param_gradients(tape, dy[:-1])


class TwoCritics(Agent):
    """It also trains a second critic, in which the action enters at the second layer."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.critic2 = Network([StateDense(1, 8, self.rng), *mlp([9, 8, 1], self.rng)])
        self.adams = {"critic2": Adam(self.critic2.params)}

    def examples(self, rows):
        s, a, y = super().examples(rows)
        dw = critic_gradient(self.critic2, s, a, y)
        self.adams["critic2"].step(self.critic2.params, dw, 1e-3)
        return s, a, y


def test_a_subclass_with_a_second_critic_is_checked_saved_and_resumed_exactly():
    files.write("checkpoint.npz", learn(small(TwoCritics), 40))
    with files.read("checkpoint.npz") as saved:
        files.fill(resumed := small(TwoCritics), saved)
        with pytest.raises(DDPGError, match="no place for the file's adams"):
            files.fill(small(), saved)
    whole = learn(small(TwoCritics))
    assert learn(resumed).adams["critic2"].t == 40
    assert_array_equal(resumed.critic2.params, whole.critic2.params)
    assert_array_equal(resumed.actor.params, whole.actor.params)
    check_agent(whole)


def test_a_checkpoint_that_lacks_an_added_part_is_refused():
    train(Toy, out="run")
    agent = Agent(1, [-1], [1], load("run/policy.npz").settings)
    agent.extra = Adam(agent.actor.params)
    with (
        pytest.raises(DDPGError, match=r"has no extra\.m"),
        files.read("run/checkpoint.npz") as saved,
    ):
        files.fill(agent, saved)


def test_what_cannot_be_saved_is_refused_by_name():
    agent = Agent(1, [-1], [1])
    agent.visited = {1, 2}
    with pytest.raises(DDPGError, match="cannot save the agent's visited, a set"):
        files.write("file.npz", agent)


def test_checking_a_live_agent_finds_a_slip_in_any_network_and_harms_nothing(monkeypatch):
    class Sloppy(Tanh):
        def backward(self, y, dy):
            return dy

    monkeypatch.setattr("tests.gradcheck.WORST", {})
    agent = train(Toy).policy
    before = pickle.dumps(agent)
    check_agent(agent)
    assert pickle.dumps(agent) == before
    for name in "critic2", "encoder":
        setattr(agent, name, Network([Dense(2, 1, agent.rng), Sloppy()]))
        with pytest.raises(AssertionError, match="relative error"):
            check_agent(agent)
        delattr(agent, name)
