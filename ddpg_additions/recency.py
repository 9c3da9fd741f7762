"""Without this, the clumsy first steps and any passing fault weigh as much as today's steps."""

import numpy as np

from nn import Array
from replay import Replay


def draw_recent(replay: Replay, m: int, power: float, rng: np.random.Generator) -> Array:
    """m rows, each with a chance in proportion to (its place, from oldest to newest) ** power."""
    places = (len(replay) * rng.random(m) ** (1 / (1 + power))).astype(int)
    return (places + replay.added) % len(replay)  # in a full ring, the oldest row is not row 0
