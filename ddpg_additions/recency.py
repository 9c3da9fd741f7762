"""Without this, the clumsy first steps and any passing fault weigh as much as today's steps."""

import numpy as np

from nn import Array
from replay import Replay


def draw_recent(
    replay: Replay, m: int, power: float, rng: np.random.Generator, half_uniform: bool = False
) -> Array:
    """m rows, each with a chance in proportion to (its place, from oldest to newest) ** power.

    A batch draws half of its rows uniformly, so that the critic does not forget old lessons.
    """
    places = rng.random(m)
    places[:: 2 if half_uniform else 1] **= 1 / (1 + power)
    # In a full ring, the oldest row is not row 0.
    return ((len(replay) * places).astype(int) + replay.added) % len(replay)
