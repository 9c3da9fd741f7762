"""The replay buffer: a ring of transitions in which the newest overwrites the oldest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nn import Array


class Batch(NamedTuple):
    """m transitions, one in each column. Every field is a matrix.

    Mixing the shapes (m,) and (m, 1) would silently give (m, m), which is a classic bug.
    """

    s: Array  # (obs_dim, m) the state
    a: Array  # (act_dim, m) the action taken in it, from −1 to 1
    r: Array  # (1, m) the reward that followed
    s2: Array  # (obs_dim, m) the next state, s′
    terminated: Array  # (1, m) 1 if nothing follows s2, otherwise 0


class Replay:
    """An array for each field, with a row for each transition. It is as quick full as empty."""

    def __init__(self, capacity: int, obs_dim: int, act_dim: int) -> None:
        self.s, self.a, self.r, self.s2, self.terminated = (
            np.zeros((capacity, width), np.float32) for width in (obs_dim, act_dim, 1, obs_dim, 1)
        )
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.s))

    def add(self, s: ArrayLike, a: ArrayLike, r: float, s2: ArrayLike, terminated: bool) -> None:
        row = self.added % len(self.s)
        self.s[row], self.a[row], self.r[row] = s, a, r
        self.s2[row], self.terminated[row] = s2, terminated
        self.added += 1

    def draw(self, m: int, rng: np.random.Generator) -> Array:
        """The numbers of m rows, drawn uniformly and with replacement."""
        return (len(self) * rng.random(m)).astype(int)

    def batch(self, rows: Array) -> Batch:
        fields = self.s, self.a, self.r, self.s2, self.terminated
        return Batch(*[columns(field, rows) for field in fields])


def columns(field: Array, rows: Array) -> Array:
    """These rows of a field, turned into the columns that a network takes."""
    return field.take(rows, axis=0).T
