"""Noticing that scored episodes replay recorded data that the agent has trained on.

A policy can memorise a table, so its score on the same rows says nothing about new ones.
"""

import numpy as np

from nn import Array
from replay import Replay

NEWEST_ROWS = 100_000  # of the replay, which are searched
FEWEST_VALUES = 20  # an input with fewer distinct values is discrete, or at rest
UNEVEN = 1.5  # two gaps are uneven if one is this many times the other


def replayed_inputs(scored: Array, replay: Replay) -> list[int]:
    """The inputs that look like recorded data, and whose scored values were seen in training.

    `scored` has an observation in each row, in the order that they were seen.
    """
    rows = (replay.added - 1 - np.arange(min(len(replay), NEWEST_ROWS))) % len(replay)
    return [
        i
        for i, values in enumerate(scored.T.astype(np.float32))
        if is_jagged(values) and mostly_seen_off_a_grid(values, replay.s[rows, i])
    ]


def is_jagged(values: Array) -> bool:
    """Whether the curvature often changes sign, which that of a clock or a sine wave does not."""
    curvature = np.diff(values.astype(float), 2)
    curvature[np.abs(curvature) < 1e-5 * np.abs(values).max()] = 0  # float32's rounding
    flips = curvature[1:] * curvature[:-1] < 0
    return len(flips) > 0 and bool(flips.mean() > 0.25)


def mostly_seen_off_a_grid(values: Array, trained_on: Array) -> bool:
    """Whether most of the distinct values were trained on, and lie unevenly among those.

    Counts and rounded readings repeat by chance, but they are evenly spaced. Chance brings this
    share to about 1/3 at the most, while a table that was seen whole gives 4/5.
    """
    distinct = np.unique(values)
    if len(distinct) < FEWEST_VALUES:
        return False
    known = np.unique(trained_on)
    gaps = np.diff(known.astype(float))
    below, above = gaps[:-1], gaps[1:]
    uneven = known[1:-1][np.maximum(below, above) > UNEVEN * np.minimum(below, above)]
    return bool(np.isin(distinct, uneven).mean() > 0.5)
