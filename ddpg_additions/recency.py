"""Without this, the clumsy first steps and any passing fault weigh as much as today's steps."""

import numpy as np

from nn import Array
from replay import Replay

FULL_POWER_AT = 6000  # rows; a smaller replay has too few episodes to spare any


def draw_recent(replay: Replay, m: int, power: float, rng: np.random.Generator) -> Array:
    """m rows, each with a chance in proportion to (its place, from oldest to newest) ** power."""
    power *= min(len(replay) / FULL_POWER_AT, 1)
    places = (len(replay) * rng.random(m) ** (1 / (1 + power))).astype(int)
    return (places + replay.added) % len(replay)  # in a full ring, the oldest row is not row 0
