"""Linear plants with quadratic costs, whose best controller is known.

A figure is the final noise-free policy's cost over that controller's, on the same 20 starts, so 1
is the goal.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from bench import known
from ddpg_tools.cli import positive
from ddpg_tools.errors import report_errors
from ddpg_tools.scoring import FIRST_SEED
from nn import Array


@dataclass
class Plant(gym.Env[Any, Any]):
    """x′ = Ax + Bu + noise, from x within ±1. A step's cost is Σ q x² + Σ r u²."""

    A: Any
    B: Any
    q: ArrayLike
    r: ArrayLike
    length: int = 200
    limit: float = 1  # on |u|
    noise: float = 0
    bonus: float = 0  # the reward is this, less the cost
    units: dict[str, Any] = field(default_factory=dict)  # (factor, offset) of x, u or the reward

    def __post_init__(self) -> None:
        self.a, self.b = np.array(self.A, float), np.array(self.B, float)
        states, actions = self.b.shape
        bounds = (self.shown("u", np.full(actions, x)) for x in (-self.limit, self.limit))
        self.action_space = gym.spaces.Box(next(bounds), next(bounds), dtype=np.float64)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (states,), np.float64)
        to_go = q = np.diag(np.array(self.q, float))
        for _ in range(2000):  # Riccati's equation, by iteration
            weight = self.b.T @ to_go
            self.gain = np.linalg.solve(
                np.diag(np.array(self.r)) + weight @ self.b, weight @ self.a
            )
            to_go = q + self.a.T @ to_go @ (self.a - self.b @ self.gain)

    def shown(self, name: str, value: Any) -> Any:
        factor, offset = self.units.get(name, (1, 0))
        return factor * (value + offset)

    def best_control(self) -> Array:
        """The linear-quadratic regulator. Where it is clipped, the optimum is a little better."""
        return (-self.gain @ self.x).clip(-self.limit, self.limit)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.x, self.t, self.cost = self.np_random.uniform(-1, 1, len(self.a)), 0, 0.0
        return self.shown("x", self.x), {}

    def step(self, action: Any) -> Any:
        factor, offset = self.units.get("u", (1, 0))
        reward = self.shown("reward", self.bonus - self.move(action / factor - offset))
        return self.shown("x", self.x), reward, False, self.t == self.length, {}

    def move(self, u: Array) -> float:
        """Take one step, add its expected cost to `cost`, and return its actual cost."""
        cost = float(np.dot(self.q, self.x**2) + np.dot(self.r, u**2))
        disturbance = self.noise * self.np_random.standard_normal(len(self.x))
        self.x = self.a @ self.x + self.b @ u + disturbance
        self.t, self.cost = self.t + 1, self.cost + cost
        return cost


class Gamble(Plant):
    """Pushing up pays 0.3 u², but loses 50 with a chance of 0.02 u²: on average it costs 0.7 u²."""

    def move(self, u: Array) -> float:
        stake = max(float(u[0]), 0) ** 2
        self.cost += 0.7 * stake
        return super().move(u) - 0.3 * stake + 50 * (self.np_random.random() < 0.02 * stake)

    def best_control(self) -> Array:
        """The regulator for r = 0.01 when pushing down, and for r = 0.71 when pushing up."""
        return (-self.x * np.where(self.x > 0, 6.2, 1.12)).clip(-1, 1)


SPRING = Plant([[0.98, 0.1], [-0.3, 0.96]], [[0], [0.2]], [1, 0.1], [0.05])
MASS = Plant([[1, 0.1], [0, 1]], [[0.005], [0.1]], [1, 0.1], [0.01])  # a double integrator
PLANTS = {
    "spring": SPRING,
    "tank": Plant([[1]], [[0.1]], [1], [0.01], noise=0.02),
    "mass": MASS,
    "unstable": Plant([[1.02]], [[0.5]], [1], [0.1], length=100),
    "two-axes": Plant(
        np.kron(np.eye(2), MASS.a), np.kron(np.eye(2), MASS.b), [1, 0.1] * 2, [0.01] * 2
    ),
    "spring-offset": replace(SPRING, bonus=100),
    "spring-wide": replace(SPRING, limit=30),
    "gamble": Gamble([[1]], [[0.1]], [1], [0.01], noise=0.02),
}


def random_plant(number: int) -> Plant:
    """1 to 4 states and 1 or 2 actions, growing by up to 5% a step, in random units."""
    rng = np.random.default_rng([2027, number])
    states = 1 + number % 4
    actions, control = min(states, int(rng.integers(1, 3))), 0
    while control < 0.06:  # until the actions can steer every state
        a = np.eye(states) + rng.normal(0, 0.15, (states, states))
        b = rng.normal(0, 0.25, (states, actions))
        a *= rng.uniform(0.92, 1.05) / np.abs(np.linalg.eigvals(a)).max()
        reach = np.hstack([np.linalg.matrix_power(a, k) @ b for k in range(states + 3)])
        control = np.linalg.svd(reach)[1].min()
    plant = Plant(a, b, 10 ** rng.uniform(-1, 0, states), 10 ** rng.uniform(-2, -0.5, actions))
    needed = np.abs(plant.gain).sum(axis=1).max()  # by the regulator, at the worst start
    shapes: dict[str, tuple[int, ...]] = {"x": (states,), "u": (actions,), "reward": ()}
    units = {key: (10 ** rng.uniform(-2, 3, x), rng.normal(0, 10, x)) for key, x in shapes.items()}
    length, noise = int(rng.choice([50, 100, 200])), rng.choice([0, 0, 0.02])
    limit = needed * 10 ** rng.uniform(0, 1)
    return replace(plant, length=length, limit=limit, noise=noise, units=units)


def cost_ratio(act: known.Act, plant: Plant, starts: int = 20) -> float:
    ours = best = 0.0
    for seed in range(FIRST_SEED, FIRST_SEED + starts):
        s, _ = plant.reset(seed=seed)
        for _ in range(plant.length):
            s = plant.step(act(s))[0]
        ours += plant.cost
        plant.reset(seed=seed)
        for _ in range(plant.length):
            plant.move(plant.best_control())
        best += plant.cost
    return ours / best


def main() -> None:
    flags = known.parser("plants", __doc__)
    flags.add_argument("--random", type=positive, metavar="N", help="N random plants instead")
    count = flags.parse_known_args()[0].random or 0
    plants = {f"random-{i}": random_plant(i) for i in range(count)} or PLANTS
    cases = {
        name: known.Case(partial(replace, plant), 20_000, partial(cost_ratio, plant=plant))
        for name, plant in plants.items()
    }
    ratios = known.run(cases, flags)
    print(f"Over all runs: median {median(ratios):.3g}, worst {max(ratios):.3g}")


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
