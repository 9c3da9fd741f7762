"""As σ → 0, the stochastic policy gradient tends to the deterministic one, but its noise does not.

The problem is that of experiments.theorem, with a = k s + σε. Both estimators get the exact Q
and the same episodes, so only their form differs.
"""

from typing import TYPE_CHECKING

import numpy as np

from ddpg_tools.cli import positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.figures import BLUE, GREEN, GREY, ORANGE
from experiments import common
from experiments.theorem import closed_form
from nn import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GAIN, GAMMA, HORIZON = 0.5, 0.9, 120
SIGMAS = [1, 0.3, 0.1, 0.03, 0.01]


def exact_gradient(sigma: float) -> float:
    """dJ/dk for the Gaussian policy."""
    return closed_form(GAIN, GAMMA) * (1 + GAMMA * sigma**2 / (1 - GAMMA))


def estimates(sigma: float, episodes: int, rng: np.random.Generator) -> dict[str, Array]:
    """Each estimator's value of dJ/dk, one for each episode."""
    p = (1 + GAIN**2) / (1 - GAMMA * GAIN**2)
    c = sigma**2 * (1 + GAMMA * p) / (1 - GAMMA)  # V(s) = −p s² − c
    plain, baseline, deterministic = np.zeros((3, episodes))
    s = np.ones(episodes)
    for t in range(HORIZON):
        mean = GAIN * s
        a = rng.normal(mean, sigma)
        q, v = -s * s - a * a + GAMMA * (-p * a * a - c), -p * s * s - c
        score = s * (a - mean) / sigma**2
        plain += GAMMA**t * score * q
        baseline += GAMMA**t * score * (q - v)
        deterministic += GAMMA**t * s * -2 * (1 + GAMMA * p) * mean  # ∇kμ ∇aQ, and ∇aV = 0
        s = a
    return {"stochastic": plain, "stochastic, baseline": baseline, "deterministic": deterministic}


def main() -> None:
    flags = common.parser("limit", __doc__)
    flags.add_argument("--episodes", type=positive, default=200_000, help="(default: %(default)s)")
    args = flags.parse_args()
    if not 2 <= args.episodes <= 10**7:
        raise DDPGError("--episodes must be from 2 to 10,000,000")
    rng = np.random.default_rng(0)
    means: dict[str, list[float]] = {}
    variances: dict[str, list[float]] = {}
    for sigma in SIGMAS:
        for name, values in estimates(sigma, args.episodes, rng).items():
            means.setdefault(name, []).append(values.mean())
            variances.setdefault(name, []).append(values.var(ddof=1))
    errors = {name: np.sqrt(np.array(v) / args.episodes) for name, v in variances.items()}
    limit = closed_form(GAIN, GAMMA)
    print(f"Mean ± standard error. The deterministic policy's gradient is {limit:.5f}.\n")
    print_table(
        ["σ", "exact", *means],
        [
            [sigma, f"{exact_gradient(sigma):.3f}"]
            + [f"{means[name][i]:.3f} ± {errors[name][i]:.3f}" for name in means]
            for i, sigma in enumerate(SIGMAS)
        ],
    )
    print(
        "\nVariance for one episode. A baseline leaves the deterministic one as it is: ∇aV = 0.\n"
    )
    print_table(
        ["σ", *variances],
        [[sigma, *(f"{v[i]:.3g}" for v in variances.values())] for i, sigma in enumerate(SIGMAS)],
    )

    def draw(figure: "Figure") -> None:
        left, right = figure.subplots(1, 2)
        for name, colour, style in zip(
            means, [ORANGE, GREEN, BLUE], ["s:", "^--", "o-"], strict=True
        ):
            left.errorbar(
                SIGMAS, means[name], 2 * errors[name], fmt=style, color=colour, label=name
            )
            right.loglog(SIGMAS, variances[name], style, color=colour)
        left.axhline(limit, color=GREY, lw=1, label="dJ/dk at σ = 0")
        left.set(xscale="log", xlabel="policy width σ", ylabel="dJ/dk, mean ± 2 standard errors")
        right.set(xlabel="policy width σ", ylabel="variance of one episode's estimate")
        left.legend()

    common.plot(args.plot, 9, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
