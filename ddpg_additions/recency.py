"""Sampling that favours recent transitions.

With uniform sampling, the clumsy first steps and any passing fault count as much as the new steps.
"""

import numpy as np

from nn import Array
from replay import Replay


def draw_recent(
    replay: Replay, m: int, power: float, rng: np.random.Generator, half_uniform: bool = False
) -> Array:
    """Draw m rows. The kth oldest row has a chance in proportion to k ** power.

    With `half_uniform`, half are drawn uniformly, so that the critic does not forget old states.
    """
    places = rng.random(m)  # 0 is the oldest row, and 1 the newest
    if power:
        places[:: 2 if half_uniform else 1] **= 1 / (1 + power)
    size = len(replay)
    rows_after_oldest = (size * places).astype(int)
    return (replay.added + rows_after_oldest) % size  # in a full ring, the oldest is not row 0
