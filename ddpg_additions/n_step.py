"""Without n-step targets, a reward travels back only one step at a time."""

import numpy as np

from nn import Array
from replay import Batch, Replay, columns


class EpisodeReplay(Replay):
    """A replay that knows how its rows form episodes, and the range of all rewards so far."""

    def __init__(self, plain: Replay) -> None:
        vars(self).update(vars(plain))  # it takes over the plain replay's arrays
        capacity = len(self.s)
        self.continues = np.zeros(capacity, bool)  # whether the next row is this row's next step
        self.age = np.zeros(capacity, np.int32)  # the steps before this one in its episode
        self.worst, self.best, self.any_terminated = 3e38, -3e38, False

    def link_newest_row(self, age: int) -> None:
        row = (self.added - 1) % len(self.s)
        # A caller may step several environments in turn, so s must also be the last s2.
        self.continues[row - 1] = age and self.s[row].tobytes() == self.s2[row - 1].tobytes()
        self.continues[row], self.age[row], r = False, age, self.r.item(row)
        self.worst, self.best = min(self.worst, r), max(self.best, r)
        self.any_terminated |= self.terminated.item(row) > 0

    def n_step_batch(self, rows: Array, n: int, gamma: float) -> tuple[Batch, float | Array]:
        """Transitions that span n steps, so that rewards travel back faster, and their discounts.

        r is r₀ + γ r₁ + … + γᵏ⁻¹ rₖ₋₁ and the discount γᵏ, for k = n or until the episode ends.
        """
        if n == 1:
            return self.batch(rows), gamma
        later = rows + np.arange(1, n)[:, None]  # (n − 1, m)
        counts = np.logical_and.accumulate(self.continues.take(later - 1, mode="wrap"))
        rewards = self.r.take(later, mode="wrap") * counts
        r = columns(self.r, rows) + (gamma ** np.arange(1, n)).dot(rewards)
        last = (rows + (more_steps := counts.sum(axis=0))) % len(self.s)
        s, a, s2 = columns(self.s, rows), columns(self.a, rows), columns(self.s2, last)
        return Batch(s, a, r, s2, columns(self.terminated, last)), gamma ** (1 + more_steps)

    def gaps(self, rows: Array) -> Array:
        """How far the rewards in these rows fall short of the best so far."""
        return self.best - self.r[rows, 0].astype(float)

    def possible_values(self, gamma: float) -> tuple[float, float]:
        """The range of any return made of the rewards so far. They justify no other Q′."""
        horizon = 1 / max(1 - gamma, 1e-9)
        shortest = 1 if self.any_terminated else horizon
        ends = [r * steps for r in (self.worst, self.best) for steps in (shortest, horizon)]
        return min(ends), max(ends)
