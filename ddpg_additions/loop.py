"""The training loop, as a generator. train.py spells out the same loop."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ddpg_additions.agent import Agent
from ddpg_additions.training_env import TrainingEnv
from nn import Array


class Step(NamedTuple):
    """One step, in the environment's units. Observations are flat and read-only."""

    s: Array
    a: Array
    r: float
    s2: Array
    terminated: bool
    truncated: bool
    info: dict[str, Any]


def interact(agent: Agent, env: Any) -> Iterator[Step]:
    """Train `agent` in a Gymnasium environment, and yield each step."""
    if not isinstance(env, TrainingEnv):
        env = TrainingEnv(env, agent)
    episode_over = True
    while agent.steps < agent.settings.steps:
        if episode_over:
            s, info = env.reset()
        a = agent.explore(s)
        s2, r, terminated, truncated, info = env.step(a)
        agent.remember(s, a, r, s2, terminated, truncated)
        agent.update()
        yield Step(s, a, r, s2, terminated, truncated, info)
        s = s2
        episode_over = terminated or truncated
