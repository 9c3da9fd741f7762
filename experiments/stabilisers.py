"""Why DDPG has target networks and replay: plain DDPG on Pendulum, with each taken away.

Pendulum's rewards lie between −16.3 and 0, so at γ = 0.99 any true Q is between −1630 and 0.
"""

import tempfile
from typing import TYPE_CHECKING, Any

import numpy as np

from ddpg_tools import train
from ddpg_tools.cli import positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.figures import COLOURS, GREY
from ddpg_tools.folder import read_progress
from ddpg_tools.plots import draw_curve
from experiments import common
from nn import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VARIANTS: dict[str, dict[str, Any]] = {
    "both": {},
    "no target networks (τ = 1)": {"tau": 1},
    "next to no replay (the last 128 steps)": {"buffer_size": 128},
}


def learn(variant: str, steps: int, seed: int) -> Array:
    """Rows of steps, noise-free returns and mean Q, at ten points of one run."""
    options: dict[str, Any] = {
        "steps": steps,
        "eval_every": max(1, steps // 10),
        "eval_episodes": 10,
    }
    with tempfile.TemporaryDirectory() as out:
        run = train(out=out, quiet=True, preset="plain", seed=seed, **options | VARIANTS[variant])
        rows = [row for row in read_progress(run.folder) if row["eval_return"] is not None]
    return np.array([[row[name] for row in rows] for name in ("step", "eval_return", "mean_q")])


def main() -> None:
    flags = common.parser("stabilisers", __doc__)
    flags.add_argument("--steps", type=positive, default=10_000, help="(default: %(default)s)")
    flags.add_argument("--seeds", type=positive, default=4, help="(default: %(default)s)")
    args = flags.parse_args()
    runs = {v: np.array([learn(v, args.steps, s) for s in range(args.seeds)]) for v in VARIANTS}
    steps = runs["both"][0, 0]
    half = (len(steps) - 1) // 2
    print_table(
        ["stabilisers", f"return at {steps[half]:.0f}", f"at {steps[-1]:.0f}", "mean Q then"],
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
        returns.set(xlabel="environment steps", ylabel="noise-free return (median, range)")
        values.set(xlabel="environment steps", ylabel="mean Q (a true Q is from −1630 to 0)")
        figure.legend(loc="outside upper center", ncols=3)

    common.plot(args.plot, 10, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
