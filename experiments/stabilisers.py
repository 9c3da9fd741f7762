"""Why DDPG has target networks and replay: plain DDPG on Pendulum, with each taken away.

The critic's error is its Q at ten starts, less the discounted return that the actor really gets.
"""

import tempfile
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from ddpg_np import Agent, Step
from ddpg_tools import train
from ddpg_tools.cli import positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.figures import COLOURS, GREY
from ddpg_tools.plots import draw_curve
from ddpg_tools.scoring import FIRST_SEED
from experiments import common
from nn import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VARIANTS: dict[str, dict[str, Any]] = {
    "both": {},
    "no target networks (τ = 1)": {"tau": 1},
    "next to no replay (the last 128 steps)": {"buffer_size": 128},
}


def measure(agent: Agent) -> tuple[float, float]:
    """The score, and the critic's error. After 500 steps, γ has left under 1% of a return."""
    env, r, q = gym.make("Pendulum-v1").unwrapped, np.zeros((10, 500)), []
    for start, rewards in enumerate(r):
        s, _ = env.reset(seed=FIRST_SEED + start)
        q.append(agent.q(s, agent.act(s)))
        for t in range(500):
            s, rewards[t], *_ = env.step(agent.act(s))
    return r[:, :200].sum(axis=1).mean(), (q - r @ agent.gamma ** np.arange(500)).mean()


def learn(variant: str, steps: int, seed: int) -> Array:
    """Rows of steps, scores and the critic's errors, at ten points of one run."""
    points = []

    def watch(agent: Agent, step: Step) -> None:
        if agent.steps % max(1, steps // 10) == 0:
            points.append([agent.steps, *measure(agent)])

    options: dict[str, Any] = {"steps": steps, "seed": seed, "eval_every": 0} | VARIANTS[variant]
    with tempfile.TemporaryDirectory() as out:
        train(out=out, quiet=True, preset="plain", callback=watch, **options)
    return np.array(points).T


def main() -> None:
    flags = common.parser("stabilisers", __doc__)
    flags.add_argument("--steps", type=positive, default=10_000, help="(default: %(default)s)")
    flags.add_argument("--seeds", type=positive, default=4, help="(default: %(default)s)")
    args = flags.parse_args()
    runs = {v: np.array([learn(v, args.steps, s) for s in range(args.seeds)]) for v in VARIANTS}
    steps = runs["both"][0, 0]
    half = (len(steps) - 1) // 2
    print_table(
        [
            "stabilisers",
            f"score at {steps[half]:.0f}",
            f"at {steps[-1]:.0f}",
            "Q's error then",
        ],
        [
            [name]
            + [f"{x.min():.0f} to {x.max():.0f}" for x in (r[:, 1, half], r[:, 1, -1], r[:, 2, -1])]
            for name, r in runs.items()
        ],
    )

    def draw(figure: "Figure") -> None:
        returns, values = figure.subplots(1, 2)
        for (name, r), colour, style in zip(
            runs.items(), COLOURS, ["o-", "s--", "^:"], strict=False
        ):
            draw_curve(returns, steps, r[:, 1], colour, style)
            draw_curve(values, steps, r[:, 2], colour, style)
            returns.lines[-1].set_label(name)
        values.axhline(0, color=GREY, lw=1)
        returns.set(xlabel="environment steps", ylabel="score (median, range)")
        values.set(xlabel="environment steps", ylabel="Q − the true return")
        figure.legend(loc="outside upper center", ncols=3)

    common.plot(args.plot, 10, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
