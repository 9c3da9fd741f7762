"""The core stands alone, and the changes that a student tries are safe. Each edits a copy."""

import ast
import graphlib
import pickle
import shutil
from pathlib import Path

import pytest

import ddpg_io
from ddpg_np import Agent, load
from ddpg_tools.errors import DDPGError
from nn import Adam, Dense, Network, Tanh
from tests.envs import ROOT, Toy, output_of, train
from tests.gradcheck import check_agent
from tests.test_docs import example

CORE = ["nn", "ddpg_io", "replay", "ddpg_np"]  # each may import only those before it
CHECK = "from tests.gradcheck import check_agent; check_agent(result.policy)"
TRAIN = f"from tests.envs import Toy, train; result = train(Toy, out='run', hidden=(8, 8)); {CHECK}"


def edit(*changes):
    """Copy the core into the working directory, where `python -c` looks first, and change it."""
    for name in CORE:
        shutil.copy(ROOT / f"{name}.py", ".")
    for file, old, new in changes:
        text = Path(file).read_text("utf-8")
        assert text.count(old) == 1, old
        Path(file).write_text(text.replace(old, new), "utf-8")


def test_the_core_trains_saves_and_loads_with_numpy_alone():
    edit()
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
    files = [ROOT / f"{name}.py" for name in CORE] + list(ROOT.glob("ddpg_tools/[a-z]*.py"))
    needs = {}
    for file in files:
        found = needs[".".join(file.relative_to(ROOT).with_suffix("").parts)] = set()
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                found |= {node.module, *(f"{node.module}.{x.name}" for x in node.names)}
            elif isinstance(node, ast.Import):
                found |= {x.name for x in node.names}
    assert not any({"train", "runpy"} & found for found in needs.values())
    for i, name in enumerate(CORE):
        assert needs[name] & needs.keys() <= set(CORE[:i])
    graphlib.TopologicalSorter(needs).prepare()  # it raises on a cycle


LATE_ACTION = '''
class StateDense(Dense):
    """Acts on the state, and passes the one action on."""

    def forward(self, x):
        y, tape = super().forward(x[:-1])
        return np.vstack((y, x[-1:])), tape

    def backward(self, tape, dy):
        return np.vstack((super().backward(tape, dy[:-1]), dy[-1:]))

    def param_gradients(self, tape, dy):
        return super().param_gradients(tape, dy[:-1])


class Policy:'''
CRITIC = "mlp([obs_dim + act_dim, *c.critic_hidden, 1], rng, 3e-3, c.layer_norm)"
ACTIVATION = "else []), ReLU()]"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([("nn.py", ACTIVATION, "else []), Tanh()]")], "actor is Dense Tanh.*here is Dense ReLU"),
        (
            [
                ("ddpg_np.py", "\nclass Policy:", "from nn import Dense\n" + LATE_ACTION),
                ("ddpg_np.py", CRITIC, "[StateDense(obs_dim, 8, rng), *mlp([9, 8, 1], rng)]"),
            ],
            "critic is StateDense",
        ),
    ],
    ids=["tanh for ReLU", "the action into the second layer"],
)
def test_a_file_from_changed_networks_is_refused_by_name(changes, message):
    edit(*changes)
    output_of("-c", TRAIN + "; from ddpg_np import load; load('run/policy.npz')")
    with pytest.raises(DDPGError, match=message):
        load("run/policy.npz")


def test_the_layer_guides_last_step_works_as_written():
    swish = example("docs/layers.md", "class Swish").partition("from nn import Layer")[2]
    edit(
        ("nn.py", "def mlp(", f"{swish}\ndef mlp("),
        ("nn.py", ACTIVATION, "else []), Swish(n_out)]"),
    )
    assert "Swish[8, 1]" in output_of("-c", TRAIN + "; print(result.policy.actor)")


SECOND_CRITIC = """
        self.critic2 = Network(mlp([obs_dim + act_dim, 8, 1], self.rng))
        self.adams = {"critic2": Adam(self.critic2.params)}
        self.episode_steps = self.updates = 0"""
DELAYED_ACTOR = """dw2 = critic_gradient(self.critic2, batch.s, batch.a, y, 0)
        self.adams["critic2"].step(self.critic2.params, dw2, 1e-3)
        if self.updates % 2:
            self.actor_adam.step("""


def test_a_second_critic_and_a_delayed_actor_resume_exactly():
    edit(
        ("ddpg_np.py", "\n        self.episode_steps = self.updates = 0", SECOND_CRITIC),
        ("ddpg_np.py", "self.actor_adam.step(", DELAYED_ACTOR),
    )
    script = f"""
from tests.envs import Toy, train
train(Toy, out="run", callback=lambda agent, step: agent.steps == 40)
for result in train(Toy, resume="run"), train(Toy):
    agent = result.policy
    print("=", agent.actor_adam.t, agent.critic2.params.tolist(), agent.actor.params.tolist())
{CHECK}
"""
    resumed, whole = (x for x in output_of("-c", script).splitlines() if x.startswith("="))
    assert resumed == whole
    assert whole.startswith("= 20 ")
    with pytest.raises(DDPGError, match="no place for the file's adams"):
        train(Toy, resume="run")


def test_a_checkpoint_that_lacks_an_added_part_is_refused():
    train(Toy, out="run")
    agent = Agent(1, [-1], [1], load("run/policy.npz").settings)
    agent.extra = Adam(agent.actor.params)
    with (
        pytest.raises(DDPGError, match=r"has no extra\.m"),
        ddpg_io.read("run/checkpoint.npz") as saved,
    ):
        ddpg_io.fill(agent, saved)


def test_what_cannot_be_saved_is_refused_by_name():
    agent = Agent(1, [-1], [1])
    agent.visited = {1, 2}
    with pytest.raises(DDPGError, match="cannot save the agent's visited, a set"):
        ddpg_io.write("file.npz", agent, vars(agent))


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
