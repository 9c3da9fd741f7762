"""The core stands alone, and the changes that a student tries are safe."""

import ast
import graphlib
import pickle
import shutil
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ddpg_tools
from ddpg_io import files
from ddpg_np import Agent, Settings, critic_gradient, interact, load
from ddpg_tools.errors import DDPGError
from nn import Adam, Dense, Network, Tanh, mlp
from tests.envs import ROOT, Toy, output_of, train
from tests.gradcheck import check_agent
from tests.test_docs import example

# Each imports only earlier ones.
CORE = ["nn", "replay", "ddpg_np", "ddpg_io", "ddpg_additions"]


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
        source, *_ = file.read_text("utf-8").split("if TYPE_CHECKING:\n    from ddpg_additions")
        for node in ast.walk(ast.parse(source)):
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

    def update_critic(self, critic, batch, y, lr):
        super().update_critic(critic, batch, y, lr)
        dw = critic_gradient(self.critic2, batch.s, batch.a, y)
        self.adams["critic2"].step(self.critic2.params, dw, lr)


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


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({1, 2}, "extra, a set"),
        (Counter(), "extra, a Counter"),
        ([print], r"extra\.0, a builtin"),
        ((Adam(np.ones(1)), 0.9), r"extra\.1: change its tuple to a list"),
    ],
)
def test_what_cannot_be_saved_is_refused_by_name_at_the_start(value, message):
    class Holding(Agent):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.extra = value

    with pytest.raises(DDPGError, match=f"cannot save the agent's {message}"):
        train(env := Toy(), agent_class=Holding)
    assert env.received == []


class Counting(Agent):
    """It keeps data in containers that grow."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.actor_adam.betas = (0.9, 0.999)
        self.visits = {}
        self.actions = []
        self.rewards = np.zeros(0)
        self.first = np.zeros(1)

    def remember(self, s, a, *outcome):
        super().remember(s, a, *outcome)
        self.visits[int(s[0]), "times"] = self.visits.get((int(s[0]), "times"), 0) + 1
        self.actions.append(a)
        self.rewards = np.append(self.rewards, outcome[0])
        self.first = None


def test_a_subclass_resumes_by_its_name_with_its_tuples_and_growing_containers():
    train(Toy, agent_class=Counting, out="run", callback=lambda agent, step: agent.steps == 40)
    resumed = train(resume="run").policy
    whole = train(Toy, agent_class=f"{__name__}:Counting").policy
    assert type(resumed) is type(whole) is Counting
    assert resumed.actor_adam.betas == (0.9, 0.999)
    assert resumed.visits == {(t, "times"): 12 for t in range(5)}
    assert (resumed.rewards.tolist(), resumed.first) == ([1] * 60, None)
    assert repr(resumed.actions) == repr(whole.actions)


def test_a_subclass_with_no_name_must_be_given_again_and_opens_its_own_layers():
    class Smooth(Agent):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.actor.layers[1] = self.target_actor.layers[1] = Tanh()

    first = train(Toy, agent_class=Smooth, out="run").policy
    assert load("run/policy.npz", Smooth).act([1]) == first.act([1])
    with pytest.raises(DDPGError, match="pass it again"):
        train(Toy, resume="run")
    assert train(Toy, resume="run", steps=70, agent_class=Smooth).policy.steps == 70
    tuned = train(Toy, init="run", baseline="run", agent_class=Smooth)
    assert [*tuned.baselines] == ["start", "baseline"]


def test_a_subclass_that_acts_differently_from_its_saved_policy_gets_a_warning():
    class Halved(Agent):
        def mu(self, s):
            return super().mu(s) / 2

    assert "the saved policy acts by its actor alone" in train(Toy, agent_class=Halved).warnings[0]


@pytest.mark.parametrize("kind", [3, Toy, "tests.envs:Toy", "tests.envs:none", "none:A", "Agent"])
def test_a_bad_agent_class_is_refused(kind):
    with pytest.raises(DDPGError, match="agent_class"):
        train(Toy, agent_class=kind)


def test_the_guides_subclass_trains():
    exec(example("docs/layers.md", "agent_class=").replace("10000", "100"), names := {})
    ours = names["result"].policy
    assert ours.updates > 0
    assert (
        ours.actor.params != ddpg_tools.train(steps=100, eval_every=0).policy.actor.params
    ).any()


def test_a_refit_of_the_input_scale_adjusts_a_second_critic_too():
    agent = TwoCritics(1, [-1], [1], Settings(steps=1000, warmup=100, critic_lr=0))
    agent.same_critic = [agent.critic2]
    s, outputs, gains = np.float32([[3, 40, 90]]), [], set()
    for t in range(130):
        agent.remember([t], [0], 0, [t + 1], False, False)
        if agent.scale.fitted:
            outputs.append(agent.critic2(np.vstack([agent.scale(s), np.ones((1, 3))])))
            gains.add(agent.scale.gain.item())
    assert len(gains) == 3
    assert_allclose(outputs[-1], outputs[0], atol=1e-5)


def test_assigning_to_an_agent_respects_properties():
    class Doubling(Agent):
        half = property(fset=lambda self, x: setattr(self, "whole", 2 * x))

    agent = small(Doubling)
    agent.half = 2
    assert agent.whole == 4
    with pytest.raises(AttributeError):
        agent.policy = agent.policy


def test_a_policy_taken_from_an_agent_stays_as_it_was():
    agent = learn(small(), 30)
    policy, action = agent.policy, agent.act([1])
    learn(agent)
    policy.save("policy.npz")
    saved = load("policy.npz")
    assert (saved.steps, saved.act([1])) == (30, action)
    assert agent.act([1]) != action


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
