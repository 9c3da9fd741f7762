"""Without this filter, the steps in which an unstable plant has run away swamp all others."""

import numpy as np

from ddpg_additions.input_scale import InputScale
from ddpg_additions.n_step import EpisodeReplay
from nn import Array
from replay import columns


class RunawayFilter:
    """Finds the steps in which an unstable plant has run away. They would swamp all the others.

    It judges a step by the rewards before it and never by its own, which would bias Q.
    """

    def __init__(self) -> None:
        self.floor = -3e38  # a reward below this is out of all proportion to a good episode's
        self.kept_share = 1.0

    def fit(self, replay: EpisodeReplay, early: bool) -> Array:
        """Set the floor, and return the rows that are not runaways."""
        rows = np.arange(len(replay))
        gaps, starts = replay.gaps(rows), rows[replay.age[rows] == 0]
        if len(starts) and gaps.any():
            usual = max(np.median(gaps[starts]), np.quantile(gaps[gaps > 0], 0.05))
            if not early:  # by now, a cost that nearly every episode has is part of the task
                usual = max(usual, np.quantile(np.maximum.reduceat(gaps, starts), 0.1))
            self.floor = max(float(replay.best - 30 * usual), -3e38)
        kept = rows[~self.suspects(replay, rows)]
        self.kept_share = max(len(kept) / len(rows), 0.05)
        return kept if len(kept) else rows

    def suspects(self, replay: EpisodeReplay, rows: Array) -> Array:
        """Whether the rewards were below the floor both one step and five steps earlier."""
        before = replay.r.take([rows - 1, rows - 5], mode="wrap")
        return (before.max(axis=0) < self.floor) & (replay.age[rows] >= 5)

    def replace(
        self, rows: Array, replay: EpisodeReplay, scale: InputScale, rng: np.random.Generator
    ) -> Array:
        """As many rows, with no suspect whose state is also too far out for the networks to see."""
        if replay.worst >= self.floor:
            return rows
        more = replay.draw(int(len(rows) * (1 / self.kept_share - 1)), rng)
        drawn = np.concatenate((rows, more))
        far = self.suspects(replay, drawn)
        far[far] = np.abs(scale(columns(replay.s, drawn[far]))).max(axis=0) >= scale.high
        return rows if far.all() else np.resize(drawn[~far], len(rows))
