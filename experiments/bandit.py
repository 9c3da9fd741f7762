"""The continuous bandit of Silver et al. (2014): stochastic against deterministic gradients.

The cost is (a − a*)ᵀC(a − a*), with a* = (4, …, 4) and C's eigenvalues 0.1 and 1. Each method
fits a compatible critic to every 2 × dimensions pulls, and then takes one step. The stochastic
actor weighs its score by the critic's whole Q, or by Q less the critic's bias, which is a baseline.
"""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from ddpg_tools.cli import positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.figures import BLUE, GREEN, ORANGE
from ddpg_tools.plots import draw_curve
from experiments import common
from experiments.dpg import Array, fit_critic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS, DIMENSIONS = ["deterministic", "whole Q", "baseline"], [10, 25, 50]
RATES = [0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1]
WIDTHS, NARROWEST = [0.01, 0.1, 0.3, 1, 3], [0.01, 1]  # the grid is used whole, and from 1 up
TUNING_SEEDS = [100, 101, 102]
# (learning rate, σ) for each method, as chosen by --sweep. A stochastic σ is only where it starts.
SWEPT: dict[tuple[float, int], list[tuple[float, float]]] = {
    (0.01, 10): [(0.1, 0.01), (0.05, 3), (0.1, 0.01)],
    (0.01, 25): [(0.2, 0.01), (0.03, 3), (0.2, 0.01)],
    (0.01, 50): [(0.3, 0.01), (0.02, 3), (0.3, 0.01)],
    (1, 10): [(0.03, 1), (0.03, 3), (0.03, 1)],
    (1, 25): [(0.05, 1), (0.05, 3), (0.1, 3)],
    (1, 50): [(0.1, 1), (0.02, 3), (0.1, 3)],
}


def gaussian_score(noise: Array, sigma: float) -> Array:
    """∇ log π in the mean and then in log σ, for a = mean + σ noise, with one σ in all."""
    return np.concatenate([noise / sigma, (noise**2 - 1).sum(axis=-1, keepdims=True)], axis=-1)


@np.errstate(all="ignore")  # a sweep includes rates that diverge
def learn(
    method: str, dim: int, rate: float, width: float, narrowest: float, pulls: int, seed: int
) -> Array:
    """The cost of the mean action before the first batch, and after each one."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    curvature = rotation * np.resize([0.1, 1], dim) @ rotation.T

    def cost(a: Array) -> Array:
        return ((a - 4) @ curvature * (a - 4)).sum(axis=-1)

    mean, sigma = np.zeros(dim), width
    costs = np.full(pulls // (2 * dim) + 1, np.inf)
    for batch in range(len(costs)):
        if not (cost(mean) < 1e12 and abs(np.log(sigma)) < 100):
            break
        costs[batch] = cost(mean)
        noise = rng.normal(size=(2 * dim, dim))
        rewards = -cost(mean + sigma * noise)
        if method == "deterministic":  # the features are a − μ, so the fitted w is ∇aQ
            mean = mean + rate * fit_critic(sigma * noise, rewards)
        else:
            psi = gaussian_score(noise, sigma)
            w = fit_critic(psi, rewards)
            bias = rewards.mean() - psi.mean(axis=0) @ w
            q = psi @ w + (bias if method == "whole Q" else 0)
            step = rate * q @ psi / len(psi)
            # 2d is the variance of log σ's score. Without it, σ would limit the mean's rate.
            mean, sigma = mean + step[:dim], max(narrowest, sigma * np.exp(step[dim] / (2 * dim)))
    return costs


def sweep(method: str, dim: int, pulls: int, narrowest: float) -> tuple[float, float]:
    """The same grid and the same seeds for every method."""

    def final_cost(choice: tuple[float, float]) -> float:
        return float(
            np.mean([learn(method, dim, *choice, narrowest, pulls, s)[-1] for s in TUNING_SEEDS])
        )

    return min(product(RATES, WIDTHS[WIDTHS.index(narrowest) :]), key=final_cost)


def main() -> None:
    flags = common.parser("bandit", __doc__)
    flags.add_argument("--pulls", type=positive, default=10_000, help="(default: %(default)s)")
    flags.add_argument("--seeds", type=positive, default=5, help="(default: %(default)s)")
    flags.add_argument("--sweep", action="store_true", help="choose the settings afresh")
    args = flags.parse_args()
    if not 100 <= args.pulls <= 10**8:
        raise DDPGError("--pulls must be from 100, which is one batch, to 100,000,000")
    curves, rows = {}, []
    for narrowest, dim in product(NARROWEST, DIMENSIONS):
        if args.sweep:
            SWEPT[narrowest, dim] = [sweep(m, dim, args.pulls, narrowest) for m in METHODS]
            print(f"{narrowest, dim}: {SWEPT[narrowest, dim]},")
        curves[narrowest, dim] = runs = [
            np.array(
                [learn(method, dim, *choice, narrowest, args.pulls, s) for s in range(args.seeds)]
            )
            for method, choice in zip(METHODS, SWEPT[narrowest, dim], strict=True)
        ]
        costs = np.median(runs, axis=1)[:, -1]
        leads = [f"{x:.1f}" for x in np.log10(costs[1:] / costs[0])]
        rows.append([narrowest, dim, *(f"{cost:.2g}" for cost in costs), *leads])
    print("The median final cost, and the deterministic lead in orders of magnitude:\n")
    print_table(["narrowest σ", "dimensions", *METHODS, "over whole Q", "over baseline"], rows)

    def draw(figure: "Figure") -> None:
        looks = (
            ["deterministic", "stochastic, whole Q", "stochastic, baseline"],
            [BLUE, ORANGE, GREEN],
            ["-", "--", ":"],
        )
        for axes, dim in zip(figure.subplots(1, 3, sharey=True), DIMENSIONS, strict=True):
            for runs, label, colour, style in zip(curves[NARROWEST[0], dim], *looks, strict=True):
                draw_curve(axes, 2 * dim * np.arange(runs.shape[1]), runs, colour, style)
                axes.lines[-1].set_label(label)
            axes.set(title=f"{dim} dimensions", xlabel="pulls", yscale="log")
        figure.axes[0].set(ylabel="cost of the mean action (median, range)")
        figure.legend(handles=figure.axes[0].lines, loc="outside upper center", ncols=3)

    common.plot(args.plot, 10, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
