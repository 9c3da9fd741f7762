"""Without n-step targets, a reward travels back one step at a time, and a late one is missed."""

import numpy as np

from nn import Array
from replay import Batch, Replay, columns

NEAR = 0.2  # the distance from the actor's action within which a step counts as the actor's own
START_EVERY = 4  # rows, in the sample that the inputs' scale is fitted to


class EpisodeReplay(Replay):
    """A replay that knows how its rows form episodes."""

    def __init__(self, plain: Replay) -> None:
        vars(self).update(vars(plain))  # it takes over the plain replay's arrays
        self.continues = np.zeros(len(self.s), bool)  # whether the next row is this one's next step
        self.extends = np.zeros(len(self.s), bool)  # and has an action near the actor's own
        self.age = np.zeros(len(self.s), np.int32)  # the steps before this one in its episode

    def link_newest_row(self, age: int, actors_action: Array) -> None:
        row = (self.added - 1) % len(self.s)
        # A caller may step several environments in turn, so s must also be the last s2.
        follows = age > 0 and self.s[row].tobytes() == self.s2[row - 1].tobytes()
        noise = self.a[row] - actors_action
        self.continues[row - 1] = follows
        self.extends[row - 1] = follows and noise.dot(noise) <= NEAR**2 * len(noise)
        self.continues[row], self.extends[row], self.age[row] = False, False, age

    def with_starts(self, rows: Array) -> Array:
        """`rows`, with some moved to their episode's start, which few other rows resemble."""
        return (rows - self.age[rows] * (np.arange(len(rows)) % START_EVERY == 0)) % len(self)

    def horizon(self, gamma: float) -> float:
        """How many rewards a return is worth, given the discount and how often steps terminate."""
        ending = 1 - gamma * (1 - float(self.terminated[: len(self)].mean()))
        return 1 / ending if ending else len(self)

    def n_step_batch(self, rows: Array, n: int, gamma: float) -> tuple[Batch, float | Array]:
        """Transitions that span up to n steps, and their discounts.

        r is r₀ + γ r₁ + … + γᵏ⁻¹ rₖ₋₁ and the discount γᵏ. The sum stops at the episode's end, and
        before a noisy action, whose reward says little about the actor.
        """
        if n == 1:
            return self.batch(rows), gamma
        later = rows + np.arange(1, n)[:, None]  # (n − 1, m)
        counts = np.logical_and.accumulate(self.extends.take(later - 1, mode="wrap"))
        rewards = self.r.take(later, mode="wrap") * counts
        r = columns(self.r, rows) + (gamma ** np.arange(1, n)).dot(rewards)
        last = (rows + (more_steps := counts.sum(axis=0))) % len(self.s)
        s, a, s2 = columns(self.s, rows), columns(self.a, rows), columns(self.s2, last)
        return Batch(s, a, r, s2, columns(self.terminated, last)), gamma ** (1 + more_steps)
