"""Noise-free episodes from fixed starts. Every score comes from here."""

import math
import random
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import gymnasium as gym
import numpy as np

from ddpg_io import DDPGError, PathLike, prefix_errors
from ddpg_io.settings import checked
from ddpg_io.stepping import CheckedEnv
from ddpg_np import DDPG, Agent, Policy, Step, load
from ddpg_tools.environment import Environment
from ddpg_tools.making import Source, arguments_text
from ddpg_tools.process import one_thread
from nn import Array

Controller = Policy | DDPG | Callable[[Any], Any]
FIRST_SEED = 10_000
EPISODES = 10  # in a default score
MOST_STEPS = 20_000  # a default score starts no episode after this many steps
FEWEST_STEPS = 200  # and with very short episodes, it goes on until it has this many
LONGEST_EPISODE = 10_000  # steps, for an environment with no time limit
CUT_SHORT = (
    f"with no time limit, evaluation stops an episode at {LONGEST_EPISODE:,} steps. "
    "To score longer ones whole, pass their length as --max-episode-steps"
)


@dataclass
class Score:
    """Each of the first four lists has an entry for each episode."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    terminated: list[bool] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # a checksum of the first observation
    cut_short: bool = False  # whether any episode was stopped at `LONGEST_EPISODE`
    mean_action: list[float] = field(default_factory=list)  # over all steps, flat

    @property
    def mean(self) -> float:
        return fmean(self.returns)

    @property
    def standard_error(self) -> float:
        episodes = len(self.returns)
        return stdev(self.returns) / math.sqrt(episodes) if episodes > 1 else math.nan


class Player:
    """Any kind of controller, in an environment."""

    def __init__(self, controller: Controller, env: Environment) -> None:
        self.env = CheckedEnv(env, env.spaces)
        self.owner = getattr(controller, "__self__", controller)  # `policy.act` has the policy
        self.function = controller.act if isinstance(controller, Policy | DDPG) else controller
        if isinstance(self.owner, Policy | Agent):
            self.owner.spaces.require_same(env.spaces)

    def reset(self, episode: int) -> Array:
        if hasattr(self.owner, "reset") and not isinstance(self.owner, gym.Env):
            self.owner.reset()
        s, _ = self.env.reset(FIRST_SEED + episode)
        return s

    def act(self, s: Array) -> Array:
        """Our policies get the flat observation. Other controllers get the environment's own."""
        if isinstance(self.owner, Policy | DDPG):
            return self.function(s)
        return self.env.spaces.within_bounds(self.function(self.env.as_given))


def is_enough_by_default(episodes: int, steps: int, extend_short_episodes: bool) -> bool:
    """Whether a score that was given no number of episodes ends here."""
    fewest_steps = FEWEST_STEPS if extend_short_episodes else 0
    return steps >= MOST_STEPS or (episodes >= EPISODES and steps >= fewest_steps)


def play(
    controller: Controller,
    env: Environment,
    episodes: int | None = None,
    first: int = 0,
    watch: Callable[[int, Step], object] = lambda episode, step: False,
    extend_short_episodes: bool = True,
) -> Score:
    """Score a controller. `watch` sees each step, and ends all play by returning true."""
    player = Player(controller, env)
    score = Score()
    # An outer wrapper may run on past the time limit, so that is no place to cut an episode.
    longest = max(LONGEST_EPISODE, 100 * env.limit)
    sum_of_actions = np.zeros(env.spaces.low.shape)
    episode, t, steps = first, 0, 0
    with _isolated(), prefix_errors(lambda: f"evaluation episode {episode}, step {t + 1}"):
        for played, episode in enumerate(count(first), 1):
            t, total = 0, 0.0
            s = player.reset(episode)
            score.starts.append(zlib.crc32(s.tobytes()))
            for t in range(longest):  # noqa: B007
                a = player.act(s)
                s2, r, terminated, truncated, info = player.env.step(a)
                stop = watch(episode, Step(s, a, r, s2, terminated, truncated, info))
                s = s2
                total += r
                sum_of_actions += a
                if stop or terminated or truncated:
                    break
            steps += t + 1
            score.returns.append(total)
            score.lengths.append(t + 1)
            score.terminated.append(terminated)
            score.cut_short |= not (terminated or truncated)
            enough = is_enough_by_default(played, steps, extend_short_episodes)
            if stop or (played == episodes if episodes else enough):
                break
    score.mean_action = (sum_of_actions / steps).ravel().tolist()
    return score


def try_one_action(controller: Controller, env: Environment) -> None:
    """Ask for the first action of a score, but do not take it."""
    player = Player(controller, env)
    with _isolated():
        player.act(player.reset(0))


@contextmanager
def _isolated() -> Iterator[None]:
    """An environment may seed the global generators, and training may be drawing from them."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        with one_thread():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def policy_file(path: PathLike) -> Path:
    """A policy's file, from its own path or from its run's folder."""
    if not isinstance(path, str | Path):
        raise DDPGError(f"expected the path of a run or a policy, not a {type(path).__name__}")
    path = Path(path).expanduser().absolute()
    return path / "policy.npz" if path.is_dir() else path


def evaluate(
    policy: Controller | PathLike,
    env: Source,
    episodes: int | None = None,
    *,
    env_kwargs: dict[str, Any] | None = None,
    max_episode_steps: int = 0,
) -> list[float]:
    """The returns of a policy, a saved one or any function of the observation, without noise."""
    episodes = None if episodes is None else checked("episodes", episodes, int, "[1, inf)")
    limit = checked("max_episode_steps", max_episode_steps, int, "[0, inf)")
    if not (isinstance(policy, Policy | DDPG) or callable(policy)):
        policy = load(policy_file(policy))
    with closing(Environment(env, arguments_text(env_kwargs or {}), limit)) as made:
        score = play(policy, made, episodes)
    if score.cut_short:
        warnings.warn(CUT_SHORT, stacklevel=2)
    return score.returns
