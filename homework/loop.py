"""Stages 10 and 11: the student's loop on a scripted environment, and then on Pendulum."""

from functools import partial
from statistics import fmean
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from ddpg_tools import evaluate
from homework.compare import Wrong, expect, same
from homework.stages import Weights, mu, output
from nn import Array

STEPS, WARMUP, HIGH = 450, 150, 2.0  # of the scripted run, whose warm-up fills a batch
PENDULUM_STEPS, PENDULUM_WARMUP = 10_000, 1000
PASS_MARK, TRIES = -300, 3


class Scripted(gym.Env[Any, Any]):
    """Episodes of three steps, which are terminated and truncated in turn."""

    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-HIGH, HIGH, (2,), np.float64)

    def __init__(self) -> None:
        self.episode, self.t = 0, 3
        self.first_episode: dict[int, int] = {}  # for each seed
        self.log: list[list[Any]] = []  # s, a, r, s2, terminated and truncated, for each step

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if 0 < self.t < 3:
            raise Wrong(f"The loop reset the environment after {self.t} of an episode's 3 steps.")
        self.episode, self.t = self.episode + (self.t == 3), 0
        if seed is not None and self.first_episode.setdefault(seed, self.episode) != self.episode:
            raise Wrong(f"env.reset got seed={seed} again, so episodes start alike. Pass no seed.")
        return np.array([self.episode, 0.0]), {}

    def step(self, action: Any) -> Any:
        if self.t == 3:
            ending = "truncated" if self.episode % 2 == 0 else "terminated"
            when = f"after an episode was {ending}" if self.episode else "at the start"
            raise Wrong(f"The loop took a step with no env.reset(), {when}.")
        if np.shape(action) != (2,):
            raise Wrong(f"This env.step needs an action of the shape (d,) = (2,), not {action!r}.")
        if np.abs(action).max() > HIGH:
            raise Wrong(
                f"env.step got {action!r}, which is outside ±{HIGH}.\n"
                "Is `a` clipped after the noise is added, and multiplied by `high` only once?"
            )
        if len(self.log) == STEPS:
            raise Wrong(f"The loop went on past its {STEPS} steps.")
        s, self.t = np.array([self.episode, self.t], float), self.t + 1
        ends = self.t == 3 and self.episode % 2 == 1, self.t == 3 and self.episode % 2 == 0
        self.log.append([s, np.divide(action, HIGH), -0.5 * self.t, s + np.array([0, 1]), *ends])
        return self.log[-1][3].copy(), self.log[-1][2], *ends, {}


def teach(actor: Weights, actions: Array) -> None:
    """Make the actor give the three rows of `actions`, at an episode's three steps."""
    actor[0][:, 0] = 0  # it ignores the episode's number
    hidden = np.maximum(output(actor[:-1], np.array([[0, 0, 0], [0, 1, 2]])), 0)
    actor[-1][:] = np.linalg.lstsq(np.c_[hidden.T, np.ones(3)], np.arctanh(actions))[0].T


def check_loop(student: Any) -> None:
    wanted = np.array([[0.7, -0.3], [-0.5, 0.4], [0.2, -0.7]])
    check_exploration(wanted, checked_run(student, wanted), student.NOISE)
    checked_run(student, np.full((3, 2), 0.99))  # these actions need the clip


def result_of_update(student: Any) -> Any:
    """What the student's `update` returns, such as a loss that their loop prints."""
    rng = np.random.default_rng(0)
    s, a, s2 = rng.uniform(-1, 1, (3, 2, student.BATCH_SIZE))
    batch = student.Batch(s, a, s[:1], s2, 0 * s[:1])
    try:
        return student.update(student.new_agent(2, 2, rng), batch)
    except Exception:  # stage 9 reports that, and the loop can be checked without it
        return 0.0


def checked_run(student: Any, wanted: Array) -> Array:
    """Run the loop with an actor that gives `wanted`, and return the actions after the warm-up."""
    env, replay, rng = Scripted(), student.Replay(), np.random.default_rng(0)
    agent = student.new_agent(2, 2, rng)
    teach(agent.actor, wanted)
    teach(agent.target_actor, -wanted)
    with patch.object(student, "update", return_value=result_of_update(student)) as update:
        student.train(env, agent, replay, STEPS, WARMUP, rng)
    if not len(env.log) == len(replay.rows) == STEPS:
        raise Wrong(f"Of {STEPS} steps, it took {len(env.log)} and stored {len(replay.rows)}.")
    for step, (happened, stored) in enumerate(zip(env.log, replay.rows, strict=True), 1):
        check_stored(step, happened, stored)
    if abs(update.call_count - (STEPS - WARMUP)) > 1:
        raise Wrong(f"Expected {STEPS - WARMUP} calls of update, and got {update.call_count}.")
    actions = np.array([step[1] for step in env.log])
    warming = actions[: WARMUP - 1]
    if warming.min() > -0.5 or warming.max() < 0.5:
        span = f"{warming.min():.2f} to {warming.max():.2f}"
        raise Wrong(f"The warm-up's actions should span −1 to 1, but span {span}.")
    if np.corrcoef(warming.T)[0, 1] > 0.5:
        raise Wrong("In the warm-up, both elements of the action are the same. Draw d numbers.")
    return actions.reshape(-1, 3, 2)[WARMUP // 3 + 1 :]


def check_exploration(wanted: Array, actions: Array, sigma: float) -> None:
    """`actions` is (episodes, steps, d). Each limit is at least five standard errors wide."""
    means = actions.mean(axis=0)
    noise = (actions - means).reshape(-1, 2)
    if abs(noise.std() / sigma - 1) > 0.25:  # first, because clipping wide noise shifts the mean
        raise Wrong(
            f"Expected noise with a standard deviation of {sigma}, and got {noise.std():.2f}.\n"
            "Is it Gaussian, and multiplied by NOISE? Does `forward` get s as a column, s[:, None]?"
        )
    if not np.allclose(means, wanted, atol=sigma / 2):
        mistakes = {
            "an actor without its tanh: act with squash=True": np.arctanh(wanted),
            "the target actor: act with `agent.actor`": -wanted,
        }
        named = [name for name, x in mistakes.items() if np.allclose(means, x, atol=sigma / 2)]
        hint = "Does `forward` get the current s, as a column, s[:, None]? Is the noise's mean 0?"
        raise Wrong(
            f"After the warm-up, expected mean actions of μ(s) = {wanted.tolist()} at an episode's "
            f"three steps, and got {means.round(2).tolist()}.\n"
            + (f"That looks like {named[0]}." if named else hint)
        )
    if np.corrcoef(noise.T)[0, 1] > 0.5:
        raise Wrong("Both elements of the action get the same noise. Draw it with the shape (d,).")


def check_stored(step: int, happened: list[Any], stored: list[Any]) -> None:
    *right, truncated = (np.array(x, float).ravel() for x in happened)
    s, a, _, s2, terminated = right
    mistakes: list[dict[str, Any]] = [
        {
            "an s that was not moved on to s′": s - [0, 1],
            "s′ stored as s": s2,
            "the last episode's end: keep the s that `reset` returns": np.array([s[0] - 1, 3]),
        },
        {"one action used for both: store `a`, and give env.step `high * a`": HIGH * a},
        {},
        {"a reset's observation stored as s′: store before you reset": np.array([s[0] + 1, 0])},
        {"a time limit taken as terminal": truncated},
    ]
    if same(stored[1].clip(-1, 1), a):
        mistakes[1]["an action that was stored before it was clipped"] = stored[1]
    inputs = {"terminated": bool(terminated[0]), "truncated": bool(truncated[0])}
    for i, name in enumerate(["s", "a", "r", "s′", "terminated"]):
        expect(f"The {name} stored at step {step}", inputs, right[i], stored[i], mistakes[i])


def torque(actor: Weights, s: Array) -> Array:
    return 2 * mu(actor, s[:, None])


def check_pendulum(student: Any) -> None:
    """A right agent can have an unlucky seed, so it gets several."""
    for seed in range(TRIES):
        env, rng = gym.make("Pendulum-v1"), np.random.default_rng([seed, 1])
        env.reset(seed=seed)
        agent = student.new_agent(3, 1, rng)
        student.train(env, agent, student.Replay(), PENDULUM_STEPS, PENDULUM_WARMUP, rng)
        score = fmean(evaluate(partial(torque, agent.actor), env))
        print(f"After {PENDULUM_STEPS} steps it scores {score:.0f}. The pass mark is {PASS_MARK}.")
        if score > PASS_MARK:
            return
    raise Wrong("It did not learn. Does each update get a new batch, of BATCH_SIZE?")
