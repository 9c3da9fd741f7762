"""Six tasks with many actions or inputs, fine time steps, or a best action that jumps.

A figure is the final noise-free policy's shortfall: the percentage that it misses of the reference
controller's gain over the best constant action. So 0 is the goal, and 100 is no better than a
constant.
"""

import itertools
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np

from bench import known
from bench.plants import Plant
from bench.suite import Episode, Task
from ddpg_tools.errors import report_errors
from nn import Array


def rooms(count: int) -> Plant:
    """Separate, stable rooms, each with its own heater and its own draughts."""
    same, each = np.eye(count), np.ones(count) / count
    return Plant(0.9 * same, 0.3 * same, each, 0.05 * each, length=50, noise=0.1)


class Distracted(gym.Wrapper[Any, Any, Any, Any]):
    """Four rooms, and 30 sensors that tell nothing about them: 15 drift, and 15 are pure noise."""

    def __init__(self) -> None:
        super().__init__(rooms(4))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (34,), np.float64)

    def with_junk(self, s: Array) -> Array:
        return np.r_[s, self.drifting, self.np_random.normal(size=15)]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        s, info = self.env.reset(seed=seed)
        self.drifting = self.np_random.normal(size=15)
        return self.with_junk(s), info

    def step(self, action: Any) -> Any:
        s, *outcome = self.env.step(action)
        self.drifting += self.np_random.normal(0, 0.1, 15)
        return self.with_junk(s), *outcome


class Radios(gym.Env[Any, Any]):
    """Five links choose their powers, and each interferes with the others.

    The observation is the amplitude from each sender to each receiver, drawn anew at every step.
    """

    observation_space = gym.spaces.Box(0, np.inf, (25,), np.float64)
    action_space = gym.spaces.Box(0, 1, (5,), np.float64)

    def fade(self) -> Array:
        self.amplitudes = np.sqrt(self.np_random.exponential(size=25))
        return self.amplitudes

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.t = 0
        return self.fade(), {}

    def step(self, action: Any) -> Any:
        self.t += 1
        reward = total_rate(self.amplitudes, action)
        return self.fade(), reward, False, self.t == 50, {}


def total_rate(amplitudes: Array, powers: Array) -> float:
    """The sum of the links' Shannon rates, with noise of power 1."""
    received = amplitudes.reshape(5, 5) ** 2 * powers  # a row for each receiver
    wanted = received.diagonal()
    return float(np.log2(1 + wanted / (1 + received.sum(axis=1) - wanted)).sum())


def best_switching(amplitudes: Array) -> Array:
    """The best of the 32 ways to turn each link fully on or off."""
    ways = map(np.array, itertools.product([0, 1], repeat=5))
    return max(ways, key=partial(total_rate, amplitudes))


def right_gear(s: Any) -> int:
    return (2, 0, 4, 1, 3)[int(s[0])]


def gears(task: Task) -> Episode:
    """The action is rounded to one of five gears. Only the right gear for the input pays."""
    reward = 0.0
    while True:
        s = [task.np_random.uniform(0, 5)]
        gear = round((yield s, reward, False))
        reward = float(gear == right_gear(s))


def fast_loop() -> Plant:
    """A double integrator at 500 Hz, in which one action changes almost nothing."""
    return Plant([[1, 0.002], [0, 1]], [[0], [0.006]], [1, 0.1], [0.01], length=2000)


def regulator(plant: Plant) -> known.Act:
    """The linear-quadratic regulator, which ignores any inputs after the plant's own."""
    return lambda s: -plant.gain @ s[: len(plant.a)]


TASKS: dict[str, tuple[Callable[[], Any], int]] = {  # what makes each, and its steps
    "rooms-20": (partial(rooms, 20), 10_000),
    "rooms-40": (partial(rooms, 40), 20_000),
    "distracted": (Distracted, 10_000),
    "radios": (Radios, 10_000),
    "gears": (partial(Task, gears, 50, 0, 4), 10_000),
    "fast-loop": (fast_loop, 20_000),
}


@cache
def yardstick(name: str) -> tuple[float, float]:
    make, _ = TASKS[name]
    references: dict[str, known.Act] = {"radios": best_switching, "gears": right_gear}
    return known.reference_and_gain(make, references.get(name) or regulator(make().unwrapped))


def shortfall(name: str, act: known.Act) -> float:
    return known.shortfall(TASKS[name][0], act, *yardstick(name))


CASES = {
    name: known.Case(make, steps, partial(shortfall, name)) for name, (make, steps) in TASKS.items()
}


def main() -> None:
    known.report_shortfalls(CASES, known.parser("wide", __doc__))


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
