"""DeepMind Control tasks as Gymnasium environments: `--env bench.control:walker-walk-v0`."""

import importlib
import os
from typing import Any

import gymnasium as gym
import numpy as np

TASKS = [
    *("cartpole-swingup", "ball_in_cup-catch", "finger-spin"),
    *("reacher-easy", "walker-walk", "cheetah-run"),
]
FRAMES = 2  # for which each action is held


class Control(gym.Env[Any, Any]):
    def __init__(self, task: str) -> None:
        os.environ.setdefault("MUJOCO_GL", "off")
        self.inner = importlib.import_module("dm_control.suite").load(*task.split("-"))
        self.action_space = gym.spaces.Box(-1, 1, self.inner.action_spec().shape)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.reset()[0].shape, np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.inner.task.random.seed(self.np_random.integers(2**32))
        return flat(self.inner.reset()), {}

    def step(self, action: Any) -> Any:
        frames = [self.inner.step(action) for _ in range(FRAMES)]
        return flat(frames[-1]), sum(frame.reward for frame in frames), False, False, {}


def flat(frame: Any) -> Any:
    return np.concatenate(list(frame.observation.values()), axis=None)


for name in TASKS:
    gym.register(
        f"{name}-v0", f"{__name__}:Control", max_episode_steps=1000 // FRAMES, kwargs={"task": name}
    )
