"""The deterministic policy gradient theorem on a problem with exact answers.

The problem is s′ = a, r = −s² − a², μ(s) = k s, s₀ = 1. Here is dJ/dk, three ways.
"""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np

from ddpg_tools.display import print_table
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.figures import BLUE, GREY, ORANGE
from experiments import common

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def closed_form(k: float, gamma: float) -> float:
    """The derivative of J = −(1 + k²) / (1 − γk²)."""
    return -2 * k * (1 + gamma) / (1 - gamma * k * k) ** 2


def rollout(k: Decimal, gamma: Decimal) -> Iterator[tuple[Decimal, Decimal, Decimal]]:
    """(γᵗ, sₜ, aₜ) until the rest is negligible. Decimals, since sₜ can outgrow a float."""
    weight = s = Decimal(1)
    while weight * s * s > Decimal("1e-28"):
        a = k * s
        yield weight, s, a
        weight, s = weight * gamma, a


def measured_return(k: Decimal, gamma: Decimal) -> Decimal:
    return sum((weight * (-s * s - a * a) for weight, s, a in rollout(k, gamma)), Decimal(0))


def finite_difference(k: float, gamma: float) -> float:
    gain, discount, h = Decimal(k), Decimal(gamma), Decimal("1e-11")
    return float(
        (measured_return(gain + h, discount) - measured_return(gain - h, discount)) / (2 * h)
    )


def theorem_sum(k: float, gamma: float) -> float:
    """Σ γᵗ ∇kμ(sₜ) ∇aQ(sₜ, a) at a = μ(sₜ). Nothing here differentiates the states or Q in k."""
    gain, discount = Decimal(k), Decimal(gamma)
    j = measured_return(gain, discount)  # V(s) = J s², so Q(s, a) = −s² − a² + γ J a²
    terms = (w * s * (-2 * a + 2 * discount * j * a) for w, s, a in rollout(gain, discount))
    return float(sum(terms))


def main() -> None:
    flags = common.parser("theorem", __doc__)
    flags.add_argument("--gain", type=float, default=0.5, help="k (default: %(default)s)")
    flags.add_argument("--gamma", type=float, default=0.9, help="γ (default: %(default)s)")
    args = flags.parse_args()
    k, gamma = args.gain, args.gamma
    if not (0 <= gamma <= 1 and abs(k) <= 1000 and gamma * k * k <= 0.999):
        raise DDPGError(
            "this needs 0 ≤ gamma ≤ 1, |gain| ≤ 1000 and gamma × gain² ≤ 0.999 "
            "(from 1 on, the return is infinite)"
        )
    ways = {
        "closed form": closed_form,
        "finite differences of rollouts": finite_difference,
        "the theorem's sum": theorem_sum,
    }
    print_table(
        ["gain", "gamma", *ways], [[k, gamma, *(f"{f(k, gamma):.5f}" for f in ways.values())]]
    )

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        reach = max(abs(k), 0.7 / math.sqrt(max(gamma, 0.5)))
        fine, coarse = np.linspace(-reach, reach, 201), np.linspace(-reach, reach, 11)
        styles = [(fine, "-", GREY), (coarse, "o", ORANGE), (coarse, "+", BLUE)]
        for (name, way), (gains, marker, colour) in zip(ways.items(), styles, strict=True):
            axes.plot(gains, [way(g, gamma) for g in gains], marker, color=colour, label=name, ms=9)
        axes.set(xlabel="gain k", ylabel="dJ/dk (return per unit of gain)", title=f"γ = {gamma}")
        axes.legend()

    common.plot(args.plot, 6, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
