"""Noise-free episodes from fixed starts. Every score comes from here."""

import math
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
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

Controller = Policy | DDPG | Callable[[Any], Any]
FIRST_SEED = 10_000
EPISODES, STEPS = 10, 20_000  # a default score has 10 episodes, but starts none after 20,000 steps
LONGEST_EPISODE = 10_000  # steps, for an environment with no time limit
CUT_SHORT = (
    f"with no time limit, evaluation stops an episode at {LONGEST_EPISODE:,} steps. "
    "To score longer ones whole, pass their length as --max-episode-steps"
)


@dataclass
class Score:
    """Each list has an entry for each episode."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    terminated: list[bool] = field(default_factory=list)
    last_rewards: list[float] = field(default_factory=list)
    cut_short: bool = False
    one_start: bool = False  # whether every episode began with the same observation
    action_spread: float = 1  # how much of its range the action covered, in its widest dimension

    @property
    def mean(self) -> float:
        return fmean(self.returns)

    @property
    def standard_error(self) -> float:
        count = len(self.returns)
        return stdev(self.returns) / math.sqrt(count) if count > 1 else math.nan


def play(
    controller: Controller,
    env: Environment,
    episodes: int | None = None,
    first: int = 0,
    watch: Callable[[int, Step], object] = lambda episode, step: False,
) -> Score:
    """Score a controller. `watch` sees each step, and ends all play by returning true."""
    owner = getattr(controller, "__self__", controller)  # `policy.act` counts as the policy
    if isinstance(owner, Policy | Agent):
        owner.spaces.require_same(env.spaces)
    act = controller.act if isinstance(controller, Policy | DDPG) else controller
    flat = isinstance(owner, Policy | DDPG)  # any other controller sees what the environment gave
    score, checked_env, episode, t = Score(), CheckedEnv(env, env.spaces), first, 0
    # An outer wrapper may run on past the time limit, so that is no place to cut an episode.
    longest, starts = max(LONGEST_EPISODE, 100 * env.limit), set()
    lowest, highest = np.full(env.spaces.low.shape, np.inf), np.full(env.spaces.low.shape, -np.inf)
    with _isolated(), prefix_errors(lambda: f"evaluation episode {episode}, step {t + 1}"):
        for episode in range(first, first + (episodes or EPISODES)):
            if hasattr(owner, "reset") and not isinstance(owner, gym.Env):
                owner.reset()
            t, total = 0, 0.0
            s, _ = checked_env.reset(FIRST_SEED + episode)
            starts.add(hash(s.tobytes()))
            for t in range(longest):  # noqa: B007
                a = act(s) if flat else env.spaces.within_bounds(act(checked_env.as_given))
                s2, r, terminated, truncated, info = checked_env.step(a)
                step = Step(s, a, r, s2, terminated, truncated, info)
                s, total = step.s2, total + step.r
                lowest, highest = np.minimum(lowest, a), np.maximum(highest, a)
                if (stop := watch(episode, step)) or step.terminated or step.truncated:
                    break
            score.returns.append(total)
            score.lengths.append(t + 1)
            score.terminated.append(step.terminated)
            score.last_rewards.append(step.r)
            score.cut_short |= not (step.terminated or step.truncated)
            if stop or (not episodes and sum(score.lengths) >= STEPS):
                break
    score.one_start = len(starts) == 1
    width = env.spaces.high.astype(float) - env.spaces.low
    score.action_spread = float(np.max((highest - lowest) / np.where(width, width, 1)))
    return score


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
