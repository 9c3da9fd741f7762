"""Units must not matter: Pendulum in other units, on the general defaults, scored in its own."""

import tempfile
from statistics import fmean, median
from typing import Any

import gymnasium as gym
import numpy as np

from ddpg_tools import evaluate, train
from ddpg_tools.cli import Parser, positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.making import GymEnv


class Rescaled(gym.Wrapper[Any, Any, Any, Any]):
    """Observations × 1000 + 5000, torque from 100 to 500, and rewards × `reward_unit`."""

    def __init__(self, reward_unit: float) -> None:
        super().__init__(gym.make("Pendulum-v1"))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
        self.action_space, self.reward_unit = gym.spaces.Box(100, 500, (1,)), reward_unit

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return 1000 * observation + 5000, info

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step((action - 300) / 100)
        return 1000 * observation + 5000, self.reward_unit * float(reward), *rest


def score(env: GymEnv, seed: int, normalize: bool) -> float:
    """The mean return on 100 starts, after 10,000 steps."""
    with tempfile.TemporaryDirectory() as out:
        policy = train(
            env, out=out, seed=seed, steps=10_000, normalize=normalize, eval_every=0, quiet=True
        ).policy
    return fmean(evaluate(policy, env, 100))


def main() -> None:
    flags = Parser(prog="python -m bench.units", description=__doc__)
    flags.add_argument("--seeds", type=positive, default=5, help="(default: %(default)s)")
    seeds, rows = range(flags.parse_args().seeds), []
    for unit, normalize in (1, True), (1000, True), (0.001, True), (1000, False):
        env = gym.make("Pendulum-v1") if unit == 1 else Rescaled(unit)
        scores = [score(env, seed, normalize) / unit for seed in seeds]
        name = "its own" if unit == 1 else f"other, rewards × {unit}"
        rows.append(
            [name, "on" if normalize else "off", f"{median(scores):.1f}", f"{min(scores):.1f}"]
        )
    print_table(["units", "normalisation", "median", "worst"], rows)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
