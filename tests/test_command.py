"""The command line, the presets, and a real learning run."""

import re
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import ddpg_tools
from ddpg_np import Settings, load
from ddpg_tools import cli
from ddpg_tools.config import PRESETS, Config, new_config
from ddpg_tools.environment import Environment, evaluate
from ddpg_tools.errors import DDPGError
from tests.envs import ROOT, output_of, train


def test_the_command_learns_pendulum():
    out = output_of(ROOT / "train.py", "--steps", 6000)
    assert "\r" not in out  # a pipe gets plain lines
    score, run = re.search(r"Final noise-free score: (\S+).*\nThe run is in (.*)", out).groups()
    returns = evaluate(load(Path(run, "policy.npz")).act, Environment("Pendulum-v1", {}, 0), 10)
    assert sum(returns) / 10 == pytest.approx(float(score), rel=1e-4)
    assert float(score) > -200  # random actions score about −1200


def test_a_terminal_shows_the_time_left(monkeypatch, capsys):
    clock = iter(range(10**6))
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    train()
    assert re.search(r"\r *50%  step 30 of 60 .* \d+:\d\d left", capsys.readouterr().out)


def test_help_gives_every_settings_meaning_and_default(call):
    status, out, _ = call(ddpg_tools.main, "--help")
    text = "".join(out.split())
    assert status == 0
    for spec in fields(Config):
        assert "--" + spec.name.replace("_", "-") in text
        assert "".join(spec.metadata["meaning"].split()) + "(default:" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--gama 0.9", "--gama"),
        ("--gamma 1.5", "gamma must be a number in [0, 1]"),
        ("--gamma 0,9", "0,9"),
        ("--tau 0", "tau"),
        ("--actor-lr nan", "actor_lr"),
        ("--steps 1.5", "whole number"),
        ("--steps 15.000", "whole number"),
        ("--steps 100 --warmup 100", "warmup"),
        ("--hidden 64 0", "hidden"),
        ("--seed -1", "seed"),
        ("--noise pink", "gaussian or ou"),
        ("--preset nope", "preset"),
        ("--env Nope-v0", "Nope"),
        ("--env-kwargs {g:1}", "JSON"),
        ("--env-kwargs [1]", "JSON"),
        ('--env-kwargs {"nope":1}', "nope"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing_behind(call, arguments, cause):
    status, out, err = call(ddpg_tools.main, *arguments.split())
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("text", ["100000", "100_000", "1e5", "1.0E+5"])
def test_whole_numbers_as_people_type_them(text):
    assert cli.parse(["--steps", text]) == {"steps": 100_000}


def test_settings_from_python_are_checked_too():
    with pytest.raises(DDPGError, match="try batch_size"):
        train(batchsize=5)
    with pytest.raises(DDPGError, match="normalize must be a bool"):
        Settings(normalize="no")
    with pytest.raises(DDPGError, match="JSON would change it"):
        train(env_kwargs={"gains": {1: 2}})
    assert Settings(steps=1e5, hidden=[4, 4]) == Settings(steps=100_000, hidden=(4, 4))


@pytest.mark.parametrize("name", [name for name in PRESETS if "-v" in name])
def test_a_known_task_gets_its_preset_and_flags_override_it(name):
    config = new_config({"env": name, "gamma": 0.5})
    assert config == Config(**PRESETS[name] | {"env": name, "gamma": 0.5})
    assert new_config({"env": name, "preset": "general"}).agent == Settings()


def test_any_other_task_gets_the_general_defaults():
    assert new_config({"env": "Other-v0"}).agent == Settings()


def test_the_run_says_where_its_settings_came_from(capsys):
    train("MountainCarContinuous-v0", eval_every=0)
    assert "measured settings for MountainCarContinuous-v0" in capsys.readouterr().out


@pytest.mark.parametrize("preset", ["plain", "paper"])
def test_plain_and_paper_have_no_additions(preset):
    c = new_config({"preset": preset})
    assert (c.normalize, c.lr_decay, c.n_step, c.layer_norm, c.tanh_penalty) == (0, 0, 1, 0, 0)


def test_the_paper_preset_is_the_papers():
    c = new_config({"preset": "paper"})
    assert (c.hidden, c.batch_size, c.buffer_size) == ((400, 300), 64, 10**6)
    assert (c.actor_lr, c.critic_lr, c.critic_l2, c.gamma, c.tau) == (1e-4, 1e-3, 1e-2, 0.99, 1e-3)
    assert (c.noise, c.noise_theta, c.noise_sigma) == ("ou", 0.15, 0.2)


def test_a_users_script_may_be_called_train_py():
    Path("train.py").write_text(
        "import sys\nfrom ddpg_tools import train\nfrom tests.envs import TINY, Toy\n"
        "print(train(Toy, **TINY).score, {'matplotlib', 'PIL', 'dpg'} & set(sys.modules))"
    )
    assert output_of("train.py").endswith("5.0 set()\n")
