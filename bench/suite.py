"""Eighteen small tasks of different kinds, each with a reference controller.

A figure is the final noise-free policy's shortfall in percent, so 0 is the goal. On the plants and
on orders, it is a share of the reference's cost. Elsewhere it is a share of the reference's gain
over the best constant action.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np

from bench import known
from bench.known import STARTS, Act, Case
from bench.plants import PLANTS, cost_ratio
from ddpg_tools.errors import report_errors
from nn import Array

# An episode yields (observation, reward, terminated), and is sent the next action.
Episode = Generator[tuple[Sequence[float], float, bool], float, None]


@dataclass
class Task(gym.Env[Any, Any]):
    """An environment with one action, whose episodes a generator plays out."""

    script: Callable[["Task"], Episode]
    length: int = 100
    low: float = -1
    high: float = 1
    clock: int = 0  # steps in all episodes so far

    def __post_init__(self) -> None:
        self.action_space = gym.spaces.Box(self.low, self.high, (1,), np.float64)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.reset()[0].shape, np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.episode, self.end = self.script(self), self.clock + self.length
        return np.array(next(self.episode)[0], float), {}

    def step(self, action: Any) -> Any:
        self.clock += 1
        s, r, terminated = self.episode.send(float(action[0]))
        return np.array(s, float), float(r), bool(terminated), self.clock == self.end, {}


def orders(task: Task) -> Episode:
    """Move a carriage to a target. One target in five is far away, and has nearly all the cost."""
    rng, x = task.np_random, 0.0
    target = rng.uniform(5, 10) if rng.random() < 0.2 else rng.uniform(-0.5, 0.5)
    while True:
        push = yield [x, target], -((x - target) ** 2), False
        x = 0.98 * x + 0.3 * push


def dock(task: Task) -> Episode:
    """Bring a mass to rest at 0, under quadratic costs. Docking pays 100, and ends the episode."""
    x, v, push, docked = task.np_random.uniform(-1, 1), 0.0, 0.0, False
    while True:
        push = yield [x, v], 100 * docked - x**2 - 0.1 * v**2 - 0.01 * push**2, docked
        v += 0.1 * push
        x += 0.1 * v
        docked = abs(x) < 0.05 and abs(v) < 0.1


def cliff(task: Task) -> Episode:
    """Each step pays x, but a fall past x = 1 costs 10,000."""
    x = task.np_random.uniform(-0.5, 0.5)
    while True:
        push = yield [x], -10_000 if x > 1 else x, x > 1
        x = max(x + 0.1 * push + 0.02 * task.np_random.normal(), -1)


def goal(task: Task) -> Episode:
    """A bonus lies 20 full steps away, with no hint of it, and every push has a price."""
    x, push = task.np_random.uniform(-0.1, 0.1), 0.0
    while True:
        push = yield [x], 100 * (x > 1) - 0.1 * push**2, x > 1
        x = max(x + 0.05 * push, -1.2)


def mimic(task: Task, fault: str = "") -> Episode:
    """Answer 0.7 x, for a new x at each step. The faults are named as the tasks are."""
    rewards = [0.0] * (3 if fault == "late" else 1)  # oldest first
    while True:
        narrow = fault == "widens" and task.clock < 3000
        x = task.np_random.uniform(-1, 1) * (0.05 if narrow else 1)
        seen = -9999 if fault == "dropout" and 1000 <= task.clock < 1100 else x
        answer = yield [seen], rewards.pop(0), False
        rewards.append(-9999 if fault == "spike" and task.clock == 2000 else -abs(answer - 0.7 * x))


def stock(task: Task, fee: float = 0) -> Episode:
    """An order takes three days. A unit costs 1 a day on the shelf, and 9 if it is missing."""
    shelf, tomorrow, later, cost = task.np_random.uniform(20, 50), 20.0, 20.0, 0.0
    while True:
        order = yield [shelf, tomorrow, later], -cost, False
        left = shelf - task.np_random.gamma(4, 5)
        shelf, tomorrow, later = max(left, 0) + tomorrow, later, order * (order > 1)
        cost = max(left, -9 * left) + fee * (order > 1)


def heat_loss(degrees: float) -> float:
    return 3 * (degrees - 20) + 1.2e-8 * ((degrees + 273) ** 4 - 293**4)


def oven(task: Task) -> Episode:
    """Heat takes eight steps to arrive, and what is on its way is observed. The load is not."""
    degrees, target, load = task.np_random.uniform([100, 100, -150], [200, 220, 150]).tolist()
    rise, on_its_way = 0.0, [heat_loss(degrees) + load] * 8
    while True:
        watts = yield [degrees, target, rise, *on_its_way], -abs(degrees - target), False
        arriving, *on_its_way = *on_its_way, watts
        rise = (arriving - heat_loss(degrees) - load) / 200
        degrees += rise


class OvenPID:
    def reset(self) -> None:
        self.integral = 0.0

    def __call__(self, s: Array) -> float:
        degrees, target, rise = s[:3]
        watts = heat_loss(target) + 20 * (target - degrees) + self.integral - 60 * rise
        if 0 < watts < 3000:
            self.integral += np.clip(target - degrees, -10, 10)
        return watts


CHARGES, SHOCKS, POWERS = np.linspace(0, 4, 41), np.linspace(-40, 40, 33), np.linspace(-1, 1, 41)


def usual_price(hour: int) -> float:
    return 50 + 15 * np.sin(np.pi * (hour - 10) / 12) + 12 * np.sin(np.pi * (hour - 5) / 6)


def trade(charge: Any, power: Any, price: Any) -> tuple[Any, Any]:
    """The next charge, and the profit. Charging and discharging each lose 7%."""
    power = np.minimum(np.maximum(power, -0.93 * charge), (4 - charge) / 0.93)
    return charge + np.minimum(0.93 * power, power / 0.93), -price * power - 4 * power**2


def battery(task: Task) -> Episode:
    """Buy and sell power for 48 hours, at a price with a daily pattern and lasting shocks."""
    charge, shock, profit = task.np_random.uniform(0, 1), task.np_random.normal(0, 10), 0.0
    for hour in range(49):
        price, angle = usual_price(hour) + shock, np.pi * hour / 12
        power = yield [charge, price, hour, np.sin(angle), np.cos(angle)], profit, hour == 48
        charge, profit = trade(charge, power, price)
        shock = 0.8 * shock + 6 * task.np_random.normal()


def trade_values(hour: int, shock: int, charge: Any, price: float) -> Array:
    """What each of `POWERS` is worth. `shock` is a place in `SHOCKS`."""
    after, profit = trade(charge, POWERS, price)
    return profit + np.interp(after, CHARGES, value_after(hour)[shock])


@cache
def value_after(hour: int) -> Array:
    """By dynamic programming: the expected profit after this hour, for each shock and charge."""
    if hour == 47:
        return np.zeros((len(SHOCKS), len(CHARGES)))
    prices = enumerate(usual_price(hour + 1) + SHOCKS)
    best = [trade_values(hour + 1, i, CHARGES[:, None], x).max(axis=1) for i, x in prices]
    weights = np.exp(-(np.subtract.outer(0.8 * SHOCKS, SHOCKS) ** 2) / 72)
    return weights / weights.sum(axis=1, keepdims=True) @ best


def reference(name: str, s: Array) -> float:
    """The optimum, or a tuned rule of the usual kind. The oven has `OvenPID` instead."""
    match name:
        case "orders":
            return (s[1] - 0.98 * s[0]) / 0.3
        case "dock":
            return -4 * s.sum()
        case "cliff":
            return 10 * (0.92 - s[0])
        case "goal":
            return 1
        case "stock":
            return min(96 - s.sum(), 22)
        case "fee":
            return 140 - s.sum() if s.sum() < 76 else 0
        case "battery":
            shock = int(np.abs(usual_price(s[2]) + SHOCKS - s[1]).argmin())
            return POWERS[trade_values(int(s[2]), shock, s[0], s[1]).argmax()]
    return 0.7 * s[0]


def scored_task(name: str) -> Callable[[], Any]:
    """A passing fault of training is not part of the score."""
    return partial(Task, mimic, 20) if name in ("spike", "widens", "dropout") else TASKS[name][0]


@cache
def yardstick(name: str) -> tuple[float, float]:
    """The reference's return, and the shortfall from it that counts as 100%."""
    controller = OvenPID() if name == "oven" else partial(reference, name)
    best, gain = known.reference_and_gain(scored_task(name), controller)
    return best, -best if name == "orders" else gain


def shortfall(name: str, act: Act) -> float:
    if name in PLANTS:
        return 100 * (cost_ratio(act, PLANTS[name], STARTS) - 1)
    return known.shortfall(scored_task(name), act, *yardstick(name))


TASKS: dict[str, tuple[Callable[[], Any], int]] = {  # what makes each, and its steps
    **{name: (partial(replace, PLANTS[name]), 8000) for name in ("mass", "unstable")},
    **{
        name: (partial(replace, PLANTS[name]), 10_000)
        for name in ("two-axes", "spring-offset", "spring-wide", "gamble")
    },
    **{script.__name__: (partial(Task, script), 6000) for script in (orders, dock, cliff)},
    "goal": (partial(Task, goal), 5000),
    **{
        fault: (partial(Task, partial(mimic, fault=fault), 20), 5000)
        for fault in ("late", "spike", "widens", "dropout")
    },
    "stock": (partial(Task, stock, 100, 0, 100), 10_000),
    "fee": (partial(Task, partial(stock, fee=100), 100, 0, 100), 10_000),
    "oven": (partial(Task, oven, 150, 0, 3000), 10_000),
    "battery": (partial(Task, battery, 48), 10_000),
}
CASES = {name: Case(make, steps, partial(shortfall, name)) for name, (make, steps) in TASKS.items()}


def main() -> None:
    known.report_shortfalls(CASES, known.parser("suite", __doc__))


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
