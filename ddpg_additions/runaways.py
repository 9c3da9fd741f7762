"""Without this filter, the steps in which an unstable plant has run away swamp all others."""

import numpy as np

from ddpg_additions.input_scale import InputScale
from ddpg_additions.n_step import EpisodeReplay
from ddpg_additions.value_scale import HIGH
from nn import Array
from replay import columns

RUNAWAY = 100  # times the mean shortfall of an episode's first steps
FIRST_STEPS = 3


class RunawayFilter:
    """It judges a step by the reward before it and never by its own, which would bias Q."""

    def __init__(self) -> None:
        self.floor, self.kept_share = -3e38, 1.0

    def fit(self, replay: EpisodeReplay, rows: Array) -> Array:
        """Set the floor, and return those of `rows` that are not suspects."""
        first = replay.r[np.flatnonzero(replay.age[: len(replay)] < FIRST_STEPS)].astype(float)
        if len(first):
            high = max(np.quantile(replay.r[rows], HIGH), np.quantile(first, HIGH))
            shortfall = float(high - first.mean())
            self.floor = max(float(high) - RUNAWAY * shortfall, -3e38) if shortfall > 0 else -3e38
        kept = rows[~self.suspects(replay, rows)]
        self.kept_share = len(kept) / len(rows) or 1.0
        return kept if len(kept) else rows

    def suspects(self, replay: EpisodeReplay, rows: Array) -> Array:
        return (replay.r.take(rows - 1) < self.floor) & (replay.age.take(rows) >= FIRST_STEPS)

    def keep(self, m: int, replay: EpisodeReplay, rows: Array, scale: InputScale) -> Array:
        """m of `rows`, with no suspect whose state is also too far out for the networks to see."""
        if (far := self.suspects(replay, rows)).any():
            far[far] = np.abs(scale(columns(replay.s, rows[far]))).max(axis=0) >= scale.high
            return np.resize(rows if far.all() else rows[~far], m)
        return rows[:m]
