"""The command line, the presets, and a real learning run."""

import re
import signal
import sys
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pytest

import ddpg_tools
from ddpg_np import Settings
from ddpg_tools import cli, evaluate
from ddpg_tools.config import PRESETS, Config, new_config, resumed_config
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_config
from ddpg_tools.show import main as show
from tests.envs import ROOT, Toy, output_of, train


@pytest.mark.slow
def test_the_command_learns_pendulum_and_one_policy_has_one_score(call):
    out = output_of(ROOT / "train.py", "--steps", 6000, "--out", "run")
    assert "\r" not in out  # a pipe gets plain lines
    _, _, _, first_row, *_, last_row, score, comparison, _ = out.splitlines()
    mean = np.mean(evaluate("run", "Pendulum-v1"))
    assert float(first_row.split()[1]) < -800 < -200 < mean
    assert score.startswith(f"Score: {mean:.5g} ± ")
    assert f" {mean:.5g} " in last_row
    assert f" {mean:.5g} " in call(show, "run")[1]
    assert comparison.startswith("Clearly better than mid-range actions (-1071.7) and its own")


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
        ("--gradient-steps 4", "--updates-per-step"),
        ("--learning_rate=1e-3", "try --actor-lr and --critic-lr"),
        ("--lr-decay x", "see --help"),
        ("--gamma 1.5", "gamma must be a number in [0, 1]"),
        ("--gamma 0,9", "0,9"),
        ("--tau 0", "tau"),
        ("--actor-lr nan", "actor_lr"),
        ("--steps 1.5", "whole number"),
        ("--steps 15.000", "whole number"),
        ("--steps 100 --warmup 100", "warmup"),
        ("--hidden 64 0", "hidden"),
        ("--seed -1", "seed"),
        ("--noise white", "pink or gaussian or ou"),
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
    for value in {1, 2}, signal.SIGINT, np.ma.array([1.0]):  # a set, an IntEnum, a masked array
        with pytest.raises(DDPGError, match=f"JSON cannot hold a {type(value).__name__}"):
            train(env_kwargs={"gains": value})


@pytest.mark.parametrize("name", [name for name in PRESETS if "-v" in name])
@pytest.mark.parametrize("chosen", [{}, {"preset": "general"}])
def test_a_known_task_gets_its_length_and_no_other_setting(name, chosen):
    assert new_config(chosen, name, None).agent == Settings(steps=PRESETS[name]["steps"])
    assert new_config(chosen | {"steps": 77}, name, None).steps == 77


def test_any_other_task_gets_the_general_defaults():
    assert new_config({}, "Other-v0", None).agent == Settings()


@pytest.mark.parametrize(
    ("steps", "gamma", "noise_steps"),
    [(500, 0.98, 500), (50_000, 0.98, 25_000), (100_000, 0.99, 25_000), (10**6, 0.995, 25_000)],
)
def test_gamma_and_the_noise_follow_the_runs_length(steps, gamma, noise_steps):
    c = new_config({"steps": steps}, "", None)
    assert (c.gamma, c.noise_steps) == (gamma, noise_steps)


def test_an_extended_run_keeps_the_gamma_and_noise_that_it_began_with():
    saved = asdict(new_config({"steps": 10_000}, "", None))
    c = resumed_config(saved, {"steps": 300_000}, 10_000)
    assert (c.steps, c.gamma, c.noise_steps) == (300_000, 0.98, 10_000)


@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_any_spelling_of_an_id_gives_the_same_run():
    runs = [train(name) for name in ("Pendulum-v1", "Pendulum", " Pendulum-v1 ")]
    assert len({read_config(run.folder) for run in runs}) == 1
    assert train("Pendulum", resume=runs[0].folder, steps=70).policy.steps == 70


def test_the_script_and_the_function_give_the_same_bits():
    output_of(ROOT / "train.py", "--steps", 300, "--eval-episodes", 1, "--out", "script")
    ddpg_tools.train(steps=300, eval_episodes=1, out="function")
    with np.load("script/checkpoint.npz") as ours, np.load("function/checkpoint.npz") as theirs:
        assert all(np.array_equal(ours[name], theirs[name]) for name in ours if name != "meta")


def test_progress_rows_fit_a_narrow_terminal(capsys):
    train(Toy(reward=lambda env: -1.234567e-10))
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]
    assert 0 < max(map(len, rows)) < 80


@pytest.mark.parametrize("preset", ["plain", "paper"])
def test_plain_and_paper_have_no_additions(preset):
    c = new_config({"preset": preset}, "", None)
    assert (c.normalize, c.lr_decay, c.n_step, c.layer_norm, c.tanh_penalty) == (0, 0, 1, 0, 0)
    assert (c.noise_decay, c.weight_decay, c.gamma, c.critic_hidden) == (0, 0, 0.99, c.hidden)
    assert (c.log_costs, c.clip_values, c.skip_runaways, c.actor_every) == (0, 0, 0, 1)
    assert (c.recency, c.quiet_noise, c.noise == "pink") == (0, 1, 0)


def test_the_paper_preset_is_the_papers():
    c = new_config({"preset": "paper"}, "", None)
    assert (c.hidden, c.batch_size, c.buffer_size) == ((400, 300), 64, 10**6)
    assert (c.actor_lr, c.critic_lr, c.critic_l2, c.gamma, c.tau) == (1e-4, 1e-3, 1e-2, 0.99, 1e-3)
    assert (c.noise, c.noise_theta, c.noise_sigma) == ("ou", 0.15, 0.2)


def test_a_users_script_may_be_called_train_py():
    Path("train.py").write_text(
        "import sys\nfrom ddpg_tools import train\nfrom tests.envs import TINY, Toy\n"
        "print(train(Toy, **TINY).score, {'matplotlib', 'PIL', 'experiments'} & set(sys.modules))"
    )
    assert output_of("train.py").endswith("5.0 set()\n")
