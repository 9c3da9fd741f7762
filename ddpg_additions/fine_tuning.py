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
ENOUGH_EPISODES = 30  # this many are taken to show all of the new task
ENOUGH_STEPS = 2000  # and this many to show the range of its rewards


class FineTuning:
    """Unless it is `active`, this changes nothing."""

    def __init__(self) -> None:
        self.active = False
        self.actor_share = 1.0  # the share of its learning rate that the actor uses

    def input_range(self, readings: Readings, old: Range) -> Range:
        """A few episodes show too little of an input's range to narrow it, so it only widens."""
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
        """Early in fine-tuning, the critic knows of rewards that the replay does not yet hold."""
        return not self.active or steps >= ENOUGH_STEPS

    def fit(self, replay: EpisodeReplay, rows: Array, scale: InputScale) -> None:
        """Slow the actor while some input, such as a target, has covered little of its range."""
        if not self.active:
            return
        spans = np.ptp(scale(replay.s[rows].T), axis=1)[scale.gain[:, 0] > 0]
        covered = float(spans.min(initial=2 * SCALED_RADIUS)) / (2 * SCALED_RADIUS)
        episodes = int(np.sum(replay.age[: len(replay)] % LONGEST_STRETCH == 0))
        self.actor_share = min(max(covered**2, (episodes - 1) / ENOUGH_EPISODES), 1)
