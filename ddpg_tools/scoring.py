"""Noise-free episodes from fixed starts."""

import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_io.checks import CheckedEnv
from ddpg_io.disk import PathLike
from ddpg_io.errors import DDPGError, prefix_errors
from ddpg_io.settings import checked
from ddpg_np import Agent, Policy, Step, load
from ddpg_tools.config import arguments
from ddpg_tools.environment import Environment, Source
from ddpg_tools.process import one_thread
from nn import Array

Act = Callable[[Array], Any]
FIRST_SEED = 10_000
LONGEST_EPISODE = 10_000  # steps, for an environment with no time limit
CUT_SHORT = f"with no time limit, evaluation stops an episode at {LONGEST_EPISODE:,} steps"


def play(policy: Policy | Agent | Act, env: Environment, episode: int) -> Iterator[Step]:
    """One episode. Its last step is neither terminated nor truncated if it was cut short."""
    if isinstance(policy, Policy | Agent):
        policy.spaces.require_same(env.spaces)
        policy = policy.act
    t, checked_env = 0, CheckedEnv(env, env.spaces)
    with prefix_errors(lambda: f"evaluation episode {episode}, step {t + 1}"):
        s = checked_env.reset(FIRST_SEED + episode)
        for t in range(env.limit or LONGEST_EPISODE):  # noqa: B007
            a = policy(s)
            yield (step := Step(s, a, *checked_env.step(a)))
            if step.terminated or step.truncated:
                return
            s = step.s2


@contextmanager
def isolated_from_training() -> Iterator[None]:
    """An environment may seed the global generators, and training may be drawing from them."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        with one_thread():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


@dataclass
class Score:
    returns: list[float] = field(default_factory=list)
    steps: int = 0
    cut_short: bool = False

    def add(self, episode: Iterable[Step]) -> None:
        total = 0.0
        for step in episode:
            total, self.steps = total + step.r, self.steps + 1
        self.returns.append(total)
        self.cut_short |= not (step.terminated or step.truncated)


def policy_file(path: PathLike) -> Path:
    """A policy's file, from its own path or from its run's folder."""
    if not isinstance(path, str | Path):
        raise DDPGError(f"expected the path of a run or a policy, not a {type(path).__name__}")
    path = Path(path).expanduser().absolute()
    return path / "policy.npz" if path.is_dir() else path


def evaluate(
    policy: Policy | Agent | Act | PathLike,
    env: Source,
    episodes: int = 10,
    *,
    env_kwargs: dict[str, Any] | None = None,
    max_episode_steps: int = 0,
) -> list[float]:
    """The returns of a policy, a saved one or any function of the observation, without noise."""
    episodes, score = checked("episodes", episodes, int, "[1, inf)"), Score()
    limit = checked("max_episode_steps", max_episode_steps, int, "[0, inf)")
    if not (isinstance(policy, Policy | Agent) or callable(policy)):
        policy = load(policy_file(policy))
    with (
        isolated_from_training(),
        closing(Environment(env, arguments(env_kwargs or {}), limit)) as made,
    ):
        for episode in range(episodes):
            score.add(play(policy, made, episode))
    if score.cut_short:
        warnings.warn(CUT_SHORT, stacklevel=2)
    return score.returns
