"""Without this, the steps in which an unstable plant has run away swamp all others."""

import numpy as np

from ddpg_additions.n_step import EpisodeReplay
from ddpg_additions.value_scale import HIGH
from nn import Array

RUNAWAY = 70  # times the root mean square shortfall of an episode's first steps
FIRST_STEPS = 3


class Runaways:
    """A step is judged by the reward before it and never by its own, which would bias Q."""

    def __init__(self) -> None:
        self.high, self.depth = 0.0, 1e100  # a step has run away after a reward below high − depth

    def fit(self, replay: EpisodeReplay, rows: Array) -> Array:
        """Set the threshold, and return those of `rows` that have not run away."""
        r = replay.r[: len(replay), 0].astype(float)
        if len(first := r[replay.age[: len(r)] < FIRST_STEPS]):
            self.high = float(max(np.quantile(r[rows], HIGH), np.quantile(first, HIGH)))
            # A cost that follows a good step, as when a target jumps, is no runaway either.
            sudden = r[np.roll(r, 1) >= np.median(first)]
            sizes = (np.sqrt(np.mean(np.maximum(self.high - x, 0) ** 2)) for x in (first, sudden))
            self.depth = RUNAWAY * float(max(sizes)) or 1e100
        kept = rows[self.weights(replay, rows) == 1]
        return kept if len(kept) else rows

    def weights(self, replay: EpisodeReplay, rows: Array) -> Array:
        """1 for an ordinary step. For a runaway, they fall faster than its costs grow."""
        shortfalls = self.high - replay.r.take(rows - 1).astype(float)
        shortfalls *= replay.age.take(rows) >= FIRST_STEPS
        return (self.depth / np.maximum(shortfalls, self.depth)) ** 2

    def bounded_rewards(self, replay: EpisodeReplay) -> Array:
        """For fitting Q's scale and limits: all rewards, with no runaway's below the threshold."""
        r, rows = replay.r[: len(replay), 0].astype(float), np.arange(len(replay))
        return np.where(self.weights(replay, rows) < 1, np.maximum(r, self.high - self.depth), r)
