"""Less weight for the steps in which an unstable system has run away: its state has grown huge.

Their costs can be billions of times the usual ones, and would swamp every other step.
"""

import numpy as np

from ddpg_additions.n_step import EpisodeReplay
from ddpg_additions.value_scale import HIGH
from nn import Array

RUNAWAY = 70  # a runaway's reward is this many times further below a high reward than is usual
FIRST_STEPS = 3  # this early in an episode, nothing has had time to run away
NO_THRESHOLD = 1e100


class Runaways:
    """A step counts as a runaway if the reward before it was below `high` − `depth`.

    `high` is the 90th percentile of the rewards, and `depth` is `RUNAWAY` times the usual distance
    below it.

    A step's own reward is never used, since giving bad outcomes less weight would bias Q.
    """

    def __init__(self) -> None:
        self.high = 0.0  # a high reward; a reward's shortfall is its distance below this
        self.depth = NO_THRESHOLD

    def fit(self, replay: EpisodeReplay, rows: Array) -> Array:
        """Set the threshold, and return those of `rows` that are not runaways."""
        r = replay.capped_r[: len(replay), 0].astype(float)
        first_rewards = r[replay.age[: len(r)] < FIRST_STEPS]
        if len(first_rewards):
            self.high = float(max(np.quantile(r[rows], HIGH), np.quantile(first_rewards, HIGH)))
            # A sudden cost after a good reward, as when a set point changes, also counts as usual.
            after_good_steps = r[np.roll(r, 1) >= np.median(first_rewards)]
            usual = max(self.rms_shortfall(first_rewards), self.rms_shortfall(after_good_steps))
            self.depth = RUNAWAY * usual or NO_THRESHOLD
        kept = rows[self.weights(replay, rows) == 1]
        return kept if len(kept) else rows

    def rms_shortfall(self, r: Array) -> float:
        return float(np.sqrt(np.mean(np.maximum(self.high - r, 0) ** 2)))

    def weights(self, replay: EpisodeReplay, rows: Array) -> Array:
        """1 for an ordinary step, and (depth / the previous shortfall)² for a runaway."""
        shortfalls = self.high - replay.capped_r.take(rows - 1).astype(float)
        shortfalls *= replay.age.take(rows) >= FIRST_STEPS
        return (self.depth / np.maximum(shortfalls, self.depth)) ** 2

    def bounded_rewards(self, replay: EpisodeReplay) -> Array:
        """All rewards, with those of runaways raised to the threshold, for fitting Q's scale."""
        r = replay.capped_r[: len(replay), 0].astype(float)
        is_runaway = self.weights(replay, np.arange(len(replay))) < 1
        return np.where(is_runaway, np.maximum(r, self.high - self.depth), r)

    def bounded(self, r: float) -> float:
        return max(r, self.high - self.depth)
