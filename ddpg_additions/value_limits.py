"""Without limits on Q′, the critic's errors feed on themselves, and Q runs away."""

import numpy as np

from ddpg_additions.n_step import EpisodeReplay


def possible_values(replay: EpisodeReplay, gamma: float) -> list[float]:
    """The lowest and highest returns that the replay's rewards make, if sorted to that end."""
    r = np.sort(replay.r[: len(replay), 0]).astype(float)
    discounts = gamma ** np.arange(len(r))
    if replay.terminated[: len(r)].any():  # then a return may stop after any reward
        return [(discounts * r).cumsum().min(), (discounts * r[::-1]).cumsum().max()]
    return [replay.horizon(gamma) * np.average(x, weights=discounts) for x in (r, r[::-1])]
