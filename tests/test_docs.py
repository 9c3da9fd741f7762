"""The docs' examples run, and the names and files that they point to exist."""

import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest

from ddpg_np import load
from ddpg_tools import main
from ddpg_tools.config import Config
from tests.envs import ROOT, output_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def example(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block


def test_the_readmes_own_loop_learns():
    code = example("README.md", "agent.remember")
    assert "15_000" in code
    exec(code.replace("15_000", "3000"), names := {})
    policy = load("policy.npz")
    assert names["agent"].updates > 1000
    upright, hanging = (policy.q([cos, 0, 0], [0]) for cos in (1, -1))
    assert upright > hanging + 20


def test_the_readme_quotes_the_real_actor_gradient():
    assert example("README.md", "def actor_gradient") in (ROOT / "ddpg_np.py").read_text("utf-8")


def test_the_worked_environment_learns_from_the_command_line(call):
    Path("heater.py").write_text(example("docs/environments.md", "class Heater"), "utf-8")
    status, out, _ = call(main, "--env", "heater:Heater-v0", "--steps", 3000, "--out", "run")
    assert status == 0
    assert float(re.search(r"score: (\S+)", out)[1]) > -40  # a steady half power scores under −100
    code = example("docs/environments.md", "from ddpg_tools import train")
    Path("train.py").write_text(code.replace("3000", "100"), "utf-8")
    assert "Final noise-free score" in output_of("train.py")


def test_the_new_layer_passes_its_check_and_a_slip_does_not(monkeypatch):
    monkeypatch.setattr("tests.gradcheck.WORST", checked := {})
    code = example("docs/layers.md", "class Swish") + example("docs/layers.md", "check_layer(")
    exec(code, {})
    assert set(checked) == {"Swish: input", "Swish: parameters"}
    with pytest.raises(AssertionError, match="relative error"):
        exec(code.replace("(1 - gate)", "(1 + gate)"), {})


def test_every_function_and_test_that_the_math_page_names_exists():
    names = re.findall(r"`([\w/]+\.py)::([\w.]+)`", (ROOT / "docs/math.md").read_text("utf-8"))
    assert len(names) > 40
    for file, dotted in names:
        found = import_module(file[:-3].replace("/", "."))
        for name in dotted.split("."):
            assert name in vars(found), f"{file}::{dotted}"
            found = vars(found)[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_training_flags_exist(page):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    known = {spec.name.replace("_", "-") for spec in fields(Config)} | {"out", "resume", "help"}
    for command in re.findall(r"(?:train\.py|ddpg-train) [^`\n]*", text):
        assert set(re.findall(r"--(?:no-)?([\w-]+)", command)) <= known, command
