"""A cap on a reward that is far beyond all but a few others, until rewards of that size recur.

One false reading of −9999 outweighs thousands of true rewards, and would ruin the policy. A real
disaster looks the same at first, so the replay keeps the raw rewards too. Once rewards of that size
have been seen `RECURRENCES` times, the cap widens, and all of them count in full.
"""

import numpy as np

from ddpg_additions.n_step import EpisodeReplay

RECURRENCES = 6
MARGIN = 3  # the cap is this many times the sixth-largest distance from the median reward
NO_CAP = 1e100


class RewardCap:
    """It writes `replay.capped_r`. The reward of a step that terminates is never capped."""

    def __init__(self) -> None:
        self.low = -NO_CAP
        self.high = NO_CAP

    def check_newest_row(self, replay: EpisodeReplay) -> None:
        """A reward beyond the cap is either capped or widens the cap, so fit again."""
        if not self.low <= replay.r.item(replay.newest_row) <= self.high:
            self.fit(replay)

    def fit(self, replay: EpisodeReplay) -> None:
        size = len(replay)
        r = replay.r[:size].astype(float)
        median = float(np.median(r))
        distances = np.sort(np.abs(r - median), axis=None)
        recurring = float(distances[-RECURRENCES]) if size >= RECURRENCES else 0
        # If nearly all rewards equal the median, as with a sparse reward, cap nothing.
        cap = MARGIN * recurring or NO_CAP
        self.low = median - cap
        self.high = median + cap
        replay.capped_r[:size] = np.where(replay.terminated[:size], r, r.clip(self.low, self.high))
