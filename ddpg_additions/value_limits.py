"""Limits on Q′, the target critic's value.

Without them, the critic's errors enter its own targets, and Q can grow without bound.
"""

import numpy as np

from ddpg_additions.n_step import EpisodeReplay
from nn import Array


def possible_values(replay: EpisodeReplay, rewards: Array, gamma: float) -> list[float]:
    """The lowest and highest returns that the stored rewards could make.

    Those are their discounted sums when sorted from worst to best, and from best to worst.
    """
    worst_first = np.sort(rewards)
    best_first = worst_first[::-1]
    discounts = gamma ** np.arange(len(rewards))
    if replay.terminated[: len(rewards)].any():  # then a return may stop after any reward
        lowest = (discounts * worst_first).cumsum().min()
        highest = (discounts * best_first).cumsum().max()
    else:
        lowest = replay.horizon(gamma) * np.average(worst_first, weights=discounts)
        highest = replay.horizon(gamma) * np.average(best_first, weights=discounts)
    return [float(lowest), float(highest)]


def widened(limits: list[float], r: float, gamma: float, terminated: bool) -> list[float]:
    """Widen the limits to include r + γ × lowest and r + γ × highest, for a new reward r."""
    lowest, highest = limits
    discount = 0 if terminated else gamma
    return [min(lowest, r + discount * lowest), max(highest, r + discount * highest)]
