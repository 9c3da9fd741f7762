"""Four coupled or nonlinear tasks with 10 to 50 actions. Never tune on them.

A figure is the shortfall in percent, as in wide.py.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np

from bench import known
from bench.plants import Plant
from bench.wide import regulator
from ddpg_tools.errors import report_errors
from nn import Array


def second_differences(size: int) -> Array:
    return np.eye(size, k=1) + np.eye(size, k=-1) - 2 * np.eye(size)


def rod() -> Plant:
    """Heat spreads along a rod of 30 cells. Each cell's heater also warms its neighbours."""
    spread = second_differences(30)
    a, b = 0.97 * np.eye(30) + 0.15 * spread, 0.3 * np.eye(30) + 0.05 * spread
    return Plant(a, b, np.ones(30), np.full(30, 0.1), length=50, noise=0.05)


def chain() -> Plant:
    """Ten masses in a row, joined by springs, with a force on each."""
    same, dt = np.eye(10), 0.2
    springs = dt * second_differences(10)
    a = np.block([[same + dt * springs, 0.98 * dt * same], [springs, 0.98 * same]])
    b = np.vstack([2 * dt * dt * same, 2 * dt * same])
    return Plant(a, b, np.repeat([1, 0.2], 10), np.full(10, 0.05), length=60)


class Drifting(gym.Env[Any, Any]):
    """Inputs that wander by themselves, and a reward for each response to them."""

    def __init__(self, inputs: int, actions: int, reward: Callable[[Array, Array], float]) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (inputs,), np.float64)
        self.action_space = gym.spaces.Box(0, 1, (actions,), np.float64)
        self.inputs = inputs
        self.reward = reward

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.t = 0
        self.x = self.np_random.normal(size=self.inputs)
        return self.x, {}

    def step(self, action: Any) -> Any:
        reward = self.reward(self.x, action)
        self.t += 1
        self.x = 0.9 * self.x + np.sqrt(1 - 0.9**2) * self.np_random.normal(size=self.inputs)
        return self.x, reward, False, self.t == 50, {}


def advertising_profit(x: Array, spent: Array) -> float:
    """Each of 16 channels has diminishing returns. The price rises with the total that is spent."""
    return float(np.exp(x / 2) @ np.log1p(4 * spent) - spent.sum() ** 2 / 8)


def best_spending(x: Array) -> Array:
    """Find the marginal price at which the channels ask for just the total that sets it."""
    low, high = 0.0, 4.0
    for _ in range(30):
        price = (low + high) / 2
        spent = (np.exp(x / 2) / price - 1 / 4).clip(0, 1)
        low, high = (price, high) if spent.sum() / 4 > price else (low, price)
    return spent


# Six modes of distortion, at each of a mirror's 48 actuators.
MODES = np.cos(np.pi * np.outer(np.linspace(0, 1, 48), np.arange(1, 7))) / 10


def best_voltages(x: Array) -> Array:
    return np.sqrt((0.4 + MODES @ x).clip(0, 1))


def mirror_quality(x: Array, voltages: Array) -> float:
    """An actuator pulls with the square of its voltage. Kinks between neighbours cost extra."""
    error = voltages**2 - best_voltages(x) ** 2
    return -float(np.sqrt(np.mean(error**2) + np.mean(np.diff(error) ** 2) / 4))


TASKS: dict[str, tuple[Callable[[], Any], Callable[[], known.Act]]] = {  # a task, and its reference
    "chain": (chain, lambda: regulator(chain())),
    "advertising": (partial(Drifting, 16, 16, advertising_profit), lambda: best_spending),
    "rod": (rod, lambda: regulator(rod())),
    "mirror": (partial(Drifting, 6, 48, mirror_quality), lambda: best_voltages),
}


@cache
def yardstick(name: str) -> tuple[float, float]:
    make, reference = TASKS[name]
    return known.reference_and_gain(make, reference())


def shortfall(name: str, act: known.Act) -> float:
    return known.shortfall(TASKS[name][0], act, *yardstick(name))


def main() -> None:
    cases = {
        name: known.Case(make, 20_000, partial(shortfall, name))
        for name, (make, _) in TASKS.items()
    }
    known.report_shortfalls(cases, known.parser("unseen_wide", __doc__))


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
