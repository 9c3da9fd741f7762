"""Without this caution, fine-tuning on a few episodes spoils the actor for all the others."""

import numpy as np

from ddpg_additions.input_scale import REACH, InputScale
from ddpg_additions.n_step import EpisodeReplay
from ddpg_additions.noise import LONGEST_STRETCH
from nn import Array

ENOUGH_EPISODES = 30  # to have shown all that the new task has


def share_of_actors_rate(replay: EpisodeReplay, rows: Array, scale: InputScale) -> float:
    """Small while some input, such as a target, has covered little of its old range."""
    spans = np.ptp(scale(replay.s[rows].T), axis=1)[scale.gain[:, 0] > 0]
    covered = float(spans.min(initial=2 * REACH)) / (2 * REACH)
    episodes = int(np.sum(replay.age[: len(replay)] % LONGEST_STRETCH == 0))
    return min(max(covered**2, (episodes - 1) / ENOUGH_EPISODES), 1)
