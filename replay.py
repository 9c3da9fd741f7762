"""The replay buffer: a ring of transitions in which the newest overwrites the oldest."""

from typing import NamedTuple

import numpy as np

from nn import Array


class Batch(NamedTuple):
    """m transitions. Every field is a matrix, so a (m,) can never broadcast against a (m, 1)."""

    s: Array  # (m, obs_dim)
    a: Array  # (m, act_dim)
    r: Array  # (m, 1) the discounted sum of the rewards between s and s2
    s2: Array  # (m, obs_dim)
    terminated: Array  # (m, 1) 1 if nothing follows s2, otherwise 0
    k: Array  # (m, 1) the steps from s to s2: 1 in plain DDPG


class Replay:
    """One preallocated row for each transition. Adding and sampling cost the same at any size."""

    def __init__(self, capacity: int, obs_dim: int, act_dim: int) -> None:
        ends = np.cumsum([obs_dim, act_dim, 1, obs_dim, 1, 1]).tolist()
        self.columns = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
        self.rows = np.zeros((capacity, ends[-1]), np.float32)
        self.fields = self.split(self.rows)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def split(self, rows: Array) -> Batch:
        return Batch(*[rows[:, columns] for columns in self.columns])

    def add(self, s: Array, a: Array, r: float, s2: Array, terminated: bool) -> None:
        self.rows[self.added % len(self.rows)] = np.concatenate((s, a, [r], s2, [terminated, 1]))
        self.added += 1

    def extend(self, count: int, gamma: float) -> None:
        """n-step returns: lengthen the `count` transitions before the newest to end with it."""
        _, _, r, s2, terminated, k = self.fields
        new = (self.added - 1) % len(self.rows)
        for age in range(1, min(count + 1, len(self))):
            old = new - age  # a negative index wraps round the ring
            r[old, 0] += gamma**age * r[new, 0]
            s2[old], terminated[old], k[old] = s2[new], terminated[new], age + 1

    def sample(self, m: int, rng: np.random.Generator) -> Batch:
        """Draw m transitions uniformly, with replacement."""
        return self.split(self.rows.take(rng.integers(len(self), size=m), axis=0))
