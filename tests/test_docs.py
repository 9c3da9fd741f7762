"""The docs' examples run, and the names and files that they point to exist."""

import json
import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from ddpg_np import Agent, Settings, join
from ddpg_tools.config import Config
from ddpg_tools.show import main as show
from tests.envs import ROOT, Toy, output_of, train
from tests.test_environments import BOXES

PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]


def example(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block


@pytest.mark.parametrize(
    "agent", ["DDPG(obs_dim=3, low=[-2], high=[2])", "Agent(3, [-2], [2], Settings(steps=3000))"]
)
@pytest.mark.slow
def test_the_readmes_own_loop_learns(agent, capsys):
    code = example("README.md", "agent.explore(")
    assert "10_001" in code
    before, after = code.replace("10_001", "3001").split("DDPG(obs_dim=3, low=[-2], high=[2])")
    with threadpool_limits(1):  # which undoes the example's own limit afterwards
        exec(before + agent + after, names := {"Agent": Agent, "Settings": Settings})
    trained, states = names["agent"], np.float32([[1, 0, 0], [-1, 0, 0]])
    assert trained.updates > 1000
    assert capsys.readouterr().out.split()[::2] == ["1000", "2000", "3000"]
    if isinstance(trained, Agent):
        upright, hanging = (trained.q(s, [0]) for s in states)
    else:  # plain DDPG scales neither the state nor Q
        upright, hanging = trained.critic(join(states.T, np.zeros((1, 2))))[0]
    assert upright > hanging + 20


def test_each_exercise_changes_one_line_of_plain_ddpg():
    plain, _ = (ROOT / "ddpg_np.py").read_text("utf-8").split("# That is all of DDPG")
    changes = re.findall(
        r"diff\n- (.*)\n\+ (.*)\n", (ROOT / "docs/exercises.md").read_text("utf-8")
    )
    assert len(changes) == 6
    for old, new in changes:
        assert plain.count(old) == 1, old
        compile(plain.replace(old, new), "ddpg_np.py", "exec")


def test_the_readme_quotes_the_real_actor_gradient():
    assert example("README.md", "def actor_gradient") in (ROOT / "ddpg_np.py").read_text("utf-8")


@pytest.mark.slow
def test_the_tutorial_from_start_to_finish(call):
    pytest.importorskip("matplotlib")
    page = "docs/tutorial.md"
    Path("tank.py").write_text(example(page, "class Tank"), "utf-8")
    code = example(page, "def watch") + example(page, "init=")
    Path("train.py").write_text(code.replace("3000", "100").replace("10000", "3000"), "utf-8")
    out = output_of("train.py")
    assert float(re.search(r"Score: (\S+)", out)[1]) > -8  # a steady half flow scores about −40
    assert call(show, "runs/tank", "--env-kwargs", '{"drain": 90}')[0] == 0
    assert Path("tank.png").exists()


@pytest.mark.slow
def test_a_correction_improves_on_the_tutorials_controller():
    Path("tank.py").write_text(example("docs/tutorial.md", "class Tank"), "utf-8")
    Path("own.py").write_text(example("docs/tutorial.md", "class Corrected"), "utf-8")
    assert "Clearly better than your baseline (-5.59" in output_of("own.py")


@pytest.mark.slow
def test_the_tutorials_table_is_memorised_and_the_held_out_score_shows_it():
    Path("trading.py").write_text(example("docs/tutorial.md", "class Trading"), "utf-8")
    out = output_of("trading.py")
    held_out, seen = re.search(r"Score: (\S+)", out)[1], out.split()[-1]
    assert float(held_out) + 5 < float(seen)
    assert "Clearly better" not in out


@pytest.mark.slow
def test_the_process_pool_recipe():
    Path("tank.py").write_text(example("docs/tutorial.md", "class Tank"), "utf-8")
    recipe = example("docs/tutorial.md", "ProcessPoolExecutor")
    Path("seeds.py").write_text(recipe.replace("10000", "100"), "utf-8")
    first, second = json.loads(output_of("seeds.py"))  # so nothing else was printed
    assert first != second


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("actions", BOXES, ids=str)
def test_the_forward_pass_to_hand_over_is_the_policys(actions, normalize):
    exec(example("docs/tutorial.md", "def act("), names := {})
    env = Toy(actions, Box(0, 99, (2,)), observe=lambda env: [env.t, 7])
    result = train(env, hidden=(8, 5), normalize=normalize, actor_lr=0.02, eval_every=0)
    file = dict(np.load(result.folder / "policy.npz"))
    for s in [2, 7], [3, 50], [-40, 7]:  # the second input was constant in training
        assert_allclose(names["act"](file, s), result.policy.act(s), atol=1e-4)


def test_the_call_that_checks_a_live_agent(monkeypatch):
    monkeypatch.setattr("tests.gradcheck.WORST", checked := {})
    exec(example("docs/layers.md", "check_agent("), {})
    assert len(checked) == 3


def test_the_new_layer_passes_its_check_and_a_slip_does_not(monkeypatch):
    monkeypatch.setattr("tests.gradcheck.WORST", checked := {})
    code = example("docs/layers.md", "class Swish") + example("docs/layers.md", "check_layer(")
    exec(code, {})
    assert set(checked) == {"Swish: input", "Swish: parameters"}
    with pytest.raises(AssertionError, match="relative error"):
        exec(code.replace("(1 - gate)", "(1 + gate)"), {})


def test_every_function_and_test_that_the_docs_name_exists():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = re.findall(r"`([\w/]+\.py)::([\w.]+)`", text)
    assert len(names) > 40
    for file, dotted in names:
        found = import_module(file[:-3].replace("/", "."))
        for name in dotted.split("."):
            assert name in vars(found), f"{file}::{dotted}"
            found = vars(found)[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_training_flags_exist(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles]
    known = {spec.name.replace("_", "-") for spec in fields(Config)} | {
        "out",
        "resume",
        "help",
        "quiet",
    }
    for command in re.findall(r"(?:train\.py|ddpg-train) [^`\n]*", text):
        assert set(re.findall(r"--(?:no-)?([\w-]+)", command)) <= known, command
