"""The replay buffer: a ring of transitions in which the newest overwrites the oldest."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nn import Array


class Batch(NamedTuple):
    """m transitions, one in each column. All are matrices, so none can broadcast to (m, m)."""

    s: Array  # (obs_dim, m)
    a: Array  # (act_dim, m)
    r: Array  # (1, m) the discounted sum of the rewards between s and s2
    s2: Array  # (obs_dim, m)
    terminated: Array  # (1, m) 1 if nothing follows s2, otherwise 0
    k: Array  # (1, m) the steps from s to s2: 1 in plain DDPG


class Replay:
    """One preallocated row for each transition. Adding and sampling cost the same at any size."""

    def __init__(self, capacity: int, obs_dim: int, act_dim: int) -> None:
        edges = np.cumsum([0, obs_dim, act_dim, 1, obs_dim, 1, 1]).tolist()
        self.parts = [slice(*pair) for pair in pairwise(edges)]
        self.rows = np.zeros((capacity, edges[-1]), np.float32)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def add(self, s: Array, a: Array, r: float, s2: Array, terminated: bool) -> None:
        row, at = self.rows[self.added % len(self.rows)], self.parts
        row[at[0]], row[at[1]], row[at[2]], row[at[3]] = s, a, r, s2
        row[-2], row[-1] = bool(terminated), 1
        self.added += 1

    def sample(self, m: int, rng: np.random.Generator) -> Batch:
        """Draw m transitions uniformly, with replacement."""
        rows = self.rows.take((len(self) * rng.random(m)).astype(int), axis=0)
        return self.split(rows.T.copy())  # rows keep a transition together; networks take columns

    def everything(self) -> Batch:
        return self.split(self.rows[: len(self)].T)

    def split(self, columns: Array) -> Batch:
        return Batch(*[columns[part] for part in self.parts])

    def lengthen(self, count: int, gamma: float) -> None:
        """For n-step returns: make the `count` transitions before the newest end where it does.

        So each one's reward grows from r₀ to r₀ + γ r₁ + … + γᵏ⁻¹ rₖ₋₁, one term at each step.
        """
        r, s2 = self.parts[2].start, self.parts[3].start
        newest = (self.added - 1) % len(self.rows)
        for age in range(1, min(count + 1, len(self))):
            old, new = self.rows[newest - age], self.rows[newest]  # a negative index wraps round
            old[r] += gamma**age * new[r]
            old[s2:-1], old[-1] = new[s2:-1], age + 1  # s2 and terminated; k
