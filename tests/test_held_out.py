"""Scoring in a held-out environment, and the warning when a score replays the training data."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import ddpg_tools
from ddpg_np import load
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_config, read_progress
from ddpg_tools.replayed import replayed_inputs
from ddpg_tools.saved import SavedRun
from replay import Replay
from tests.envs import Toy, train


def paying(pay=1.0, length=5):
    return Toy(reward=lambda env: pay, length=length)


def other(pay=7.0):
    return paying(pay)


@pytest.mark.parametrize(
    ("held_out", "score"),
    [
        ({"eval_env_kwargs": {"pay": 2}}, 2 * 4),
        ({"eval_env": paying, "eval_env_kwargs": {"pay": 2}}, 2 * 4),
        ({"eval_env": other}, 7 * 5),
        ({"eval_env": f"{__name__}:other", "eval_env_kwargs": '{"pay": 3}'}, 3 * 5),
    ],
)
def test_every_score_is_in_the_held_out_environment_after_a_resume_too(held_out, score):
    first = train(paying, env_kwargs={"length": 4}, out="run", eval_every=20, **held_out)
    for result in first, train(resume="run", steps=80):
        assert [x.mean for x in (result.evaluation, *result.baselines.values())] == [score] * 3
    rows = read_progress(Path("run"))
    assert {row["eval_return"] for row in rows} - {None} == {score}
    assert {row["train_return"] for row in rows} - {None} == {4}
    assert read_config(Path("run")).has_eval_env
    (shown := SavedRun("run", None)).play()
    assert shown.score.mean == score


def test_the_flags(call):
    flags = f"--env {__name__}:paying --eval-env {__name__}:other --steps 30"
    out = call(ddpg_tools.main, *flags.split(), "--eval-env-kwargs", '{"pay": 2}')[1]
    assert "Score: 10 " in out


def test_the_held_out_score_chooses_the_best_policy():
    held_out = Toy(reward=lambda env: -abs(len(env.received) - 15))  # its second score is best
    result = train(Toy, eval_env=held_out, eval_every=20)
    assert load(result.folder / "best.npz").steps == 40


def test_a_held_out_object_must_be_given_again():
    train(Toy, eval_env=other(), out="run")
    with pytest.raises(DDPGError, match="eval_env was a Python object: pass it again"):
        train(resume="run", steps=70)
    assert train(resume="run", steps=70, eval_env=other()).score == 35


@pytest.mark.parametrize(
    ("held_out", "message"),
    [
        ({"eval_env": Toy(gym.spaces.Box(0, 9))}, "eval_env: the training environment's"),
        ({"eval_env": "Pendulum-v1"}, "eval_env: the training environment's"),
        ({"eval_env": "Nope-v0"}, "eval_env: cannot make"),
        ({"eval_env_kwargs": "[1]"}, "eval_env_kwargs must be a JSON object"),
    ],
)
def test_a_bad_held_out_environment_is_refused_before_training(held_out, message):
    with pytest.raises(DDPGError, match=message):
        train(Toy, **held_out)
    assert not list(Path().iterdir())


TABLE = np.random.default_rng(0).normal(size=2000)


def reading(first=0):
    """It shows a position that the actions move, and one of 100 rows of the table."""

    def observe(env):
        env.row = env.row + 1 if env.t else first + env.np_random.integers(100)
        return [np.sum(env.received[-3:]), TABLE[env.row]]

    return Toy(space=gym.spaces.Box(-9, 9, (2,)), observe=observe, length=20)


@pytest.mark.parametrize("held_out", [{}, {"eval_env_kwargs": {"first": 1000}}], ids=str)
def test_a_score_on_the_rows_that_were_trained_on_gets_a_warning(held_out):
    result = train(reading, steps=400, warmup=390, eval_episodes=5, **held_out)
    warnings = [x for x in result.warnings if "trained on, in s[1]. " in x]
    assert len(warnings) == (0 if held_out else 1)


def episodes(draw):
    return lambda rng, count: np.concatenate([draw(rng) for _ in range(count)])


STEPS = np.arange(200)
PRICES = (100 + np.cumsum(TABLE)).round(2)
RECORDED = {
    "one stretch of a table": lambda rng: TABLE[:200],
    "rows in any order": lambda rng: rng.choice(TABLE, 200),
    "prices in cents": lambda rng: PRICES[rng.integers(600) + STEPS],
}
INNOCENT = {
    "a few states": lambda rng: rng.integers(5, size=200),
    "many states": lambda rng: rng.integers(500, size=200),
    "a clock": lambda rng: STEPS / 200,
    "the time of day": lambda rng: (STEPS + rng.integers(24)) % 24,
    "a fixed wave": lambda rng: np.sin(STEPS / 10),
    "a fixed decay": lambda rng: 300 + 0.97**STEPS,
    "a plant at rest": lambda rng: 0 * STEPS + 0.3,
    "a fixed start": lambda rng: np.r_[0.5, rng.normal(size=199)],
    **{
        f"a sensor with {digits} decimals": lambda rng, k=digits: rng.normal(size=200).round(k)
        for digits in range(6)
    },
}


@pytest.mark.parametrize("name", RECORDED | INNOCENT)
@pytest.mark.parametrize("trained", [30, 300])
def test_recorded_data_is_told_from_values_that_merely_repeat(name, trained):
    draw, rng = episodes((RECORDED | INNOCENT)[name]), np.random.default_rng(0)
    replay = Replay(200 * trained, 1, 1)
    replay.s[:, 0], replay.added = draw(rng, trained), 200 * trained
    assert replayed_inputs(draw(rng, 10)[:, None], replay) == ([0] if name in RECORDED else [])


def test_the_same_environment_keeps_its_arguments_however_it_is_named():
    def local(length=5):
        return paying(length=length)

    assert train(local, env_kwargs={"length": 3}, eval_env=local).score == 3
    result = train("Pendulum-v1", env_kwargs={"g": 2}, eval_env="Pendulum-v1")
    assert result.score == train("Pendulum-v1", env_kwargs={"g": 2}).score


def test_a_held_out_environment_may_be_given_again_under_another_name():
    train(Toy, eval_env=other, out="run")
    assert train(resume="run", steps=70, eval_env=lambda: other()).score == 35


def test_the_total_of_steps_counts_the_held_out_episodes(capsys):
    held_out = Toy(length=0)
    train(Toy, eval_env=gym.wrappers.TimeLimit(held_out, 40))
    assert f"It will take {60 + len(held_out.received):,} steps" in capsys.readouterr().out
