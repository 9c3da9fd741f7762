"""Without limits on Q′, the critic's errors feed on themselves, and Q runs away."""

import numpy as np

from ddpg_additions.n_step import EpisodeReplay
from nn import Array


def possible_values(replay: EpisodeReplay, rewards: Array, gamma: float) -> list[float]:
    """The lowest and highest returns that the replay's rewards make, if sorted to that end."""
    r, discounts = np.sort(rewards), gamma ** np.arange(len(rewards))
    if replay.terminated[: len(r)].any():  # then a return may stop after any reward
        return [(discounts * r).cumsum().min(), (discounts * r[::-1]).cumsum().max()]
    return [replay.horizon(gamma) * np.average(x, weights=discounts) for x in (r, r[::-1])]
