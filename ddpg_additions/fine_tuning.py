"""The caution that an agent needs when it starts from a trained policy.

The first few episodes show only a small part of the task. An agent that trusted them fully would
spoil the policy for all other episodes.
"""

import numpy as np

from ddpg_additions.input_scale import SCALED_RADIUS, InputScale, Range, Readings
from ddpg_additions.n_step import EpisodeReplay
from ddpg_additions.noise import LONGEST_STRETCH
from nn import Array

WIDEN_AT = 3  # widen an input's range when its readings reach this many times the old radius
RECENTRE_AT = 30  # and move the range's middle when they reach this many times
ENOUGH_EPISODES = 20  # after this many, assume that the whole of the new task has been seen
ENOUGH_STEPS = 2000  # after this many, assume that the range of its rewards has been seen
BINS = 20  # an input's old range is cut into this many, to measure how much of it has been seen


class FineTuning:
    """Unless it is `active`, this changes nothing."""

    def __init__(self) -> None:
        self.active = False
        self.actor_share = 1.0  # the share of its learning rate that the actor uses

    def input_range(self, readings: Readings, old: Range) -> Range:
        """A few episodes show too little of an input's range to narrow it, so it only widens.

        A returned radius of 0 keeps the old range.
        """
        new = readings.range()
        if not self.active:
            return new
        distance = readings.radius_about(old.middle)
        if distance > RECENTRE_AT * old.radius:
            return Range(new.middle, max(new.radius, old.radius))
        if distance > WIDEN_AT * old.radius:
            return Range(old.middle, distance)
        return Range(old.middle, 0)

    def has_seen_the_rewards(self, steps: int) -> bool:
        """Whether the stored rewards can bound Q′. Early in fine-tuning, they are too few."""
        return not self.active or steps >= ENOUGH_STEPS

    def fit(self, replay: EpisodeReplay, rows: Array, scale: InputScale) -> None:
        """Slow the actor while some input, such as a set point, has covered little of its range."""
        if not self.active:
            return
        inputs = scale(replay.s[rows].T)[scale.gain[:, 0] > 0]
        covered = min(map(share_of_range_covered, inputs), default=1)
        episodes = int(np.sum(replay.age[: len(replay)] % LONGEST_STRETCH == 0))
        self.actor_share = min(max(covered, episodes / ENOUGH_EPISODES), 1) ** 2


def share_of_range_covered(scaled: Array) -> float:
    """The share of the range's bins that hold a reading. Three values fill at most three bins."""
    counts, _ = np.histogram(scaled, BINS, (-SCALED_RADIUS, SCALED_RADIUS))
    return float(np.mean(counts > 0))
