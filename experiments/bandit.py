"""The continuous bandit of Silver et al. (2014): stochastic against deterministic gradients.

The cost is (a − a*)ᵀC(a − a*), with a* = (4, …, 4) and C's eigenvalues 0.1 and 1. Each method
fits a compatible critic to every 2 × dimensions pulls, and then takes one step.
"""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from ddpg_tools.cli import positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.figures import BLUE, ORANGE
from dpg import Array, fit_critic
from experiments import common

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS, DIMENSIONS = ["stochastic", "deterministic"], [10, 25, 50]
RATES, WIDTHS = [1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1], [0.01, 0.1, 0.3, 1, 3]
TUNING_SEEDS = [100, 101, 102]
# (learning rate, σ), as chosen by --sweep. The stochastic learner's σ is only where it starts.
SWEPT = {(m, dim): (0.1 if dim == 10 else 0.3, 0.01) for m in METHODS for dim in DIMENSIONS}


def gaussian_score(noise: Array, sigma: Array) -> Array:
    """∇ log π in the mean and in log σ, side by side, for a = mean + σ noise."""
    return np.hstack([noise / sigma, noise**2 - 1])


@np.errstate(all="ignore")  # a sweep includes rates that diverge
def learn(method: str, dim: int, rate: float, width: float, pulls: int, seed: int) -> Array:
    """The cost of the mean action before the first batch, and after each one."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    curvature = rotation * np.resize([0.1, 1], dim) @ rotation.T

    def cost(a: Array) -> Array:
        return ((a - 4) @ curvature * (a - 4)).sum(axis=-1)

    mean, sigma = np.zeros(dim), np.full(dim, float(width))
    costs = np.full(pulls // (2 * dim) + 1, np.inf)
    for batch in range(len(costs)):
        if not (cost(mean) < 1e12 and (np.abs(np.log(sigma)) < 100).all()):
            break
        costs[batch] = cost(mean)
        noise = rng.normal(size=(2 * dim, dim))
        rewards = -cost(mean + sigma * noise)
        if method == "deterministic":  # the features are a − μ, so the fitted w is ∇aQ
            mean = mean + rate * fit_critic(sigma * noise, rewards)
        else:
            psi = gaussian_score(noise, sigma)
            advantage = (psi - psi.mean(axis=0)) @ fit_critic(psi, rewards)
            step = rate * advantage @ psi / len(psi)
            mean, sigma = mean + step[:dim], sigma * np.exp(step[dim:])
    return costs


def sweep(method: str, dim: int, pulls: int) -> tuple[float, float]:
    """The same grid and the same seeds for both methods."""

    def final_cost(choice: tuple[float, float]) -> float:
        return float(np.mean([learn(method, dim, *choice, pulls, s)[-1] for s in TUNING_SEEDS]))

    return min(product(RATES, WIDTHS), key=final_cost)


def main() -> None:
    flags = common.parser("bandit", __doc__)
    flags.add_argument("--pulls", type=positive, default=10_000, help="(default: %(default)s)")
    flags.add_argument("--seeds", type=positive, default=5, help="(default: %(default)s)")
    flags.add_argument("--sweep", action="store_true", help="choose the settings afresh")
    args = flags.parse_args()
    if not 100 <= args.pulls <= 10**8:
        raise DDPGError("--pulls must be from 100, which is one batch, to 100,000,000")
    curves, rows = {}, []
    for dim, method in product(DIMENSIONS, METHODS):
        choice = sweep(method, dim, args.pulls) if args.sweep else SWEPT[method, dim]
        runs = np.array([learn(method, dim, *choice, args.pulls, s) for s in range(args.seeds)])
        curves[method, dim], final = runs, runs[:, -1]
        rows.append([dim, method, *choice, f"{np.median(final):.2g}", f"{final.max():.2g}"])
    print_table(["dimensions", "method", "rate", "σ", "median final cost", "worst"], rows)
    print("\nThe paper: the deterministic lead grows with dimension, to several orders at 50.")
    for dim in DIMENSIONS:
        stochastic, deterministic = (np.median(curves[m, dim][:, -1]) for m in METHODS)
        print(f"Here, at {dim}: {np.log10(stochastic / deterministic):.1f} orders of magnitude.")

    def draw(figure: "Figure") -> None:
        for axes, dim in zip(figure.subplots(1, 3, sharey=True), DIMENSIONS, strict=True):
            for method, colour, style in zip(METHODS, [ORANGE, BLUE], ["--", "-"], strict=True):
                runs = curves[method, dim]
                pulls = 2 * dim * np.arange(runs.shape[1])
                axes.semilogy(pulls, np.median(runs, axis=0), style, color=colour, label=method)
                axes.fill_between(pulls, runs.min(0), runs.max(0), color=colour, alpha=0.2, lw=0)
            axes.set(title=f"{dim} dimensions", xlabel="pulls")
        figure.axes[0].set(ylabel="cost of the mean action (median, range)")
        figure.axes[0].legend()

    common.plot(args.plot, 10, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
