"""The stochastic policy gradient's variance grows with the action's dimension, d.

Both actors get the same exact critic, Q(a) = −|a|²/2, and start at μ = (1, …, 1). The stochastic
one also gets a perfect baseline, and samples one action an update. Each has its best rate, which
docs/theory.md derives.
"""

from collections.abc import Callable

import numpy as np

from ddpg_tools.cli import Parser, positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from nn import Array

DIMENSIONS, SIGMA, CUT = [1, 3, 10, 30, 100], 1e-4, 1e-4
Estimator = Callable[[Array, np.random.Generator], Array]


def q(a: Array) -> Array:
    return -(a * a).sum(axis=0) / 2


def deterministic(mu: Array, rng: np.random.Generator) -> Array:
    """∇aQ at a = μ. Each column of `mu` is a run of its own."""
    return -mu


def stochastic(mu: Array, rng: np.random.Generator) -> Array:
    """∇μ log π(a) (Q(a) − Q(μ)), for one a = μ + σε."""
    epsilon = rng.normal(size=mu.shape)
    return epsilon / SIGMA * (q(mu + SIGMA * epsilon) - q(mu))


def variance(estimator: Estimator, d: int, samples: int) -> float:
    """The estimate's variance, summed over dimensions, in units of |∇aQ|²."""
    return float(estimator(np.ones((d, samples)), np.random.default_rng(0)).var(axis=1).sum() / d)


def updates_needed(estimator: Estimator, d: int, rate: float, runs: int) -> int:
    """Until the cost, averaged over the runs, has fallen to `CUT` of where it began."""
    mu, rng, updates = np.ones((d, runs)), np.random.default_rng(0), 0
    while -q(mu).mean() > CUT * d / 2:
        mu, updates = mu + rate * estimator(mu, rng), updates + 1
    return updates


def measure(d: int, runs: int) -> list[float]:
    """Variance, and then updates: deterministic, stochastic, and stochastic in theory."""
    return [
        variance(deterministic, d, 50 * runs),
        variance(stochastic, d, 50 * runs),
        d + 1,
        updates_needed(deterministic, d, 1, runs),
        updates_needed(stochastic, d, 1 / (d + 2), runs),
        np.log(CUT) / np.log((d + 1) / (d + 2)),
    ]


def main() -> None:
    flags = Parser(prog="python -m experiments.dimension", description=__doc__)
    flags.add_argument("--runs", type=positive, default=1000, help="(default: %(default)s)")
    args = flags.parse_args()
    table = np.array([measure(d, args.runs) for d in DIMENSIONS])
    names = ["deterministic", "stochastic", "its theory"]
    print_table(
        ["d", "variance: " + names[0], *names[1:], "updates: " + names[0], *names[1:]],
        [
            [d, *(f"{x:.1f}" for x in row[:3]), *(f"{x:.0f}" for x in row[3:])]
            for d, row in zip(DIMENSIONS, table, strict=True)
        ],
    )


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
