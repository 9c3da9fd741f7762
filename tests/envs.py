"""Small environments with one quirk each, and helpers for the tests that train on them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

import ddpg_tools

ROOT = Path(__file__).parent.parent
TINY = {"steps": 60, "warmup": 20, "hidden": (8,), "batch_size": 8, "eval_episodes": 2}


class Toy(gym.Env):
    """Five-step episodes whose observation counts the steps. The arguments replace parts of it."""

    def __init__(self, actions=None, space=None, observe=None, reward=None, length=5, ends=(0, 1)):
        self.action_space = Box(-1, 1, (1,)) if actions is None else actions
        self.observation_space = Box(-np.inf, np.inf, (1,)) if space is None else space
        self.observe = observe or (lambda env: np.float32([env.t]))
        self.reward = reward or (lambda env: 1.0)
        self.length, self.ends, self.received = length, ends, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(self), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.received.append(action.copy())
        action[...] = 0  # some environments overwrite the action that they are given
        self.t += 1
        terminated, truncated = self.ends if self.t == self.length else (0, 0)
        return self.observe(self), self.reward(self), bool(terminated), bool(truncated), {}


class Mimic(gym.Env):
    """The best action is 0.7 x, for a new x at each step. The arguments replace parts of the task.

    Each is a function of the usual value and of t, the count of all steps so far.
    """

    action_space = Box(-1, 1, (1,))

    def __init__(self, draw=None, observe=None, reward=None):
        self.draw, self.reward = draw or (lambda x, t: x), reward or (lambda r, t: r)
        self.observe, self.t = observe or (lambda x, t: [x]), 0
        self.observation_space = Box(-np.inf, np.inf, (len(self.observe(0, 0)),), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.end = self.t + 20
        return self.next_observation(), {}

    def next_observation(self):
        self.x = self.draw(self.np_random.uniform(-1, 1), self.t)
        return self.observe(self.x, self.t)

    def step(self, action):
        self.t += 1
        r = self.reward(-abs(float(action[0]) - 0.7 * self.x), self.t)
        return self.next_observation(), r, False, self.t == self.end, {}


class Homing(gym.Env):
    """Steer x to 0, which terminates. Saved runs were trained on this, so never change it."""

    action_space, observation_space = Box(-1, 1, (1,)), Box(-np.inf, np.inf, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1), 0
        return np.array([self.x]), {}

    def step(self, action):
        self.x, self.t = self.x + 0.2 * float(action[0]), self.t + 1
        return np.array([self.x]), -1 - abs(self.x), abs(self.x) < 0.05, self.t == 20, {}


def train(env=None, **settings):
    return ddpg_tools.train(env, **TINY | settings)


def printed_steps(out):
    return [int(line.split()[0]) for line in out.splitlines() if re.match(r" +\d+ ", line)]


def stored(agent):
    """The whole replay buffer as one batch, oldest first."""
    return agent.replay.batch(np.arange(len(agent.replay)))


def python(*arguments, **options):
    """Start Python as if the project were installed: on the path, but after the script's folder."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    environment = {name: x for name, x in environment.items() if "_NUM_THREADS" not in name}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        **options,
    )


def output_of(*arguments):
    process = python(*arguments)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out
