"""Three linear actor-critics, and DDPG, on Gymnasium's Pendulum-v1.

All three explore at σ = 1. There the stochastic actor-critic and COPDAC-Q make the same critic
update, so they differ only in the actor's step. OffPAC learns a narrower policy than the one that
acts. Plain DDPG is a reference: its features, γ and noise are its own, and it is not tuned here.
Each score is the noise-free policy's mean return on the same starts.
"""

import math
import tempfile
from collections.abc import Callable
from itertools import product

import gymnasium as gym
import numpy as np

from ddpg_tools import evaluate, train
from ddpg_tools.cli import Parser, positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from experiments import dpg
from experiments.dpg import Array

TASK, GAMMA, SIGMA = "Pendulum-v1", 0.97, 1.0
LEARNERS = {
    "stochastic actor-critic": dpg.ActorCritic,
    "OffPAC": dpg.OffPAC,
    "COPDAC-Q": dpg.CopdacQ,
}
ACTOR_RATES, CRITIC_RATES = [0.003, 0.01, 0.03, 0.1], [0.1, 0.3, 0.6]
TUNING_SEEDS = range(100, 105)  # with only two, a rate that often diverges can win
# (actor's rate, critic's rate), as chosen by --sweep.
SWEPT = {"stochastic actor-critic": (0.03, 0.3), "OffPAC": (0.01, 0.3), "COPDAC-Q": (0.1, 0.3)}
ANGLES, SPEEDS = np.linspace(-np.pi, np.pi, 16, endpoint=False), np.linspace(-8, 8, 13)


def features(observation: Array) -> dpg.State:
    """A grid of smooth bumps over angle and speed, scaled to length 1."""
    cos, sin, speed = observation.tolist()
    by_angle = np.exp(16 * np.cos(ANGLES - math.atan2(sin, cos)))
    by_speed = np.exp(-0.7 * (SPEEDS - speed) ** 2)
    phi = (by_angle[:, None] * by_speed).ravel()
    phi /= math.sqrt(phi.dot(phi))
    return dpg.State(phi, phi)


def score(act: Callable[[Array], Array], episodes: int) -> float:
    return float(np.mean(evaluate(act, TASK, episodes)))


@np.errstate(all="ignore")  # a sweep includes rates that diverge
def linear_score(
    name: str, rates: tuple[float, float], steps: int, episodes: int, seed: int
) -> float:
    sigma = SIGMA / dpg.OffPAC.widening if name == "OffPAC" else SIGMA
    learner = LEARNERS[name](features(np.ones(3)), 1, sigma, GAMMA)
    env = gym.make(TASK, disable_env_checker=True)  # Pendulum clips the torque itself
    dpg.run(learner, env, features, steps, *rates, seed)
    if not np.isfinite(learner.theta).all():
        return -math.inf
    return score(lambda s: dpg.mu(learner.theta, features(s)), episodes)


def ddpg_score(steps: int, episodes: int, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        policy = train(
            TASK, out=out, steps=steps, seed=seed, preset="plain", eval_every=0, quiet=True
        ).policy
    return score(policy.act, episodes)


def random_score(episodes: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    return score(lambda _: rng.uniform(-2, 2, 1), episodes)


def sweep(name: str, steps: int, episodes: int) -> tuple[float, float]:
    """The same grid and the same seeds for all three."""
    return max(
        product(ACTOR_RATES, CRITIC_RATES),
        key=lambda rates: sum(linear_score(name, rates, steps, episodes, s) for s in TUNING_SEEDS),
    )


def main() -> None:
    flags = Parser(prog="python -m experiments.control", description=__doc__)
    for flag, default, meaning in [
        ("--steps", 60_000, "training steps of each linear method"),
        ("--ddpg-steps", 15_000, "training steps of DDPG"),
        ("--seeds", 3, "runs of each method"),
        ("--episodes", 30, "evaluation starts"),
    ]:
        flags.add_argument(
            flag, type=positive, default=default, help=f"{meaning} (default: {default})"
        )
    flags.add_argument("--sweep", action="store_true", help="choose the rates afresh")
    args = flags.parse_args()
    seeds = range(args.seeds)
    results = [("random actions", 0, "", [random_score(args.episodes, s) for s in seeds])]
    for name in LEARNERS:
        rates = sweep(name, args.steps, args.episodes) if args.sweep else SWEPT[name]
        scores = [linear_score(name, rates, args.steps, args.episodes, s) for s in seeds]
        results.append((name, args.steps, f"{rates[0]}, {rates[1]}", scores))
    scores = [ddpg_score(args.ddpg_steps, args.episodes, s) for s in seeds]
    results.append(("plain DDPG", args.ddpg_steps, "", scores))
    print_table(
        ["method", "steps", "actor, critic rate", "median return", "worst"],
        [[*row[:3], f"{np.median(row[3]):.0f}", f"{min(row[3]):.0f}"] for row in results],
    )


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
