"""Targets that sum several real rewards before Q′ stands in for the rest: n-step returns.

Without them, each update passes a reward back only one step, so delayed rewards are learned slowly.
"""

import math

import numpy as np

from nn import Array
from replay import Batch, Replay, columns

# An action counts as the policy's own if its noise has |noise|² ≤ NEAR² √d, in d dimensions.
# |noise|² itself grows as d. So with many dimensions, most targets span only one step.
NEAR = 0.2


class EpisodeReplay(Replay):
    """A replay that knows how its rows form episodes."""

    def __init__(self, plain: Replay) -> None:
        vars(self).update(vars(plain))  # take over the plain replay's arrays
        capacity = len(self.s)
        self.capped_r = np.zeros(self.r.shape, np.float32)  # what the agent learns from
        self.age = np.zeros(capacity, np.int32)  # the number of earlier steps in the row's episode
        self.next_in_episode = np.zeros(capacity, bool)  # the next row is this one's next step
        self.next_near_policy = np.zeros(capacity, bool)  # and its action is near μ(s), too

    @property
    def newest_row(self) -> int:
        return (self.added - 1) % len(self.s)

    def link_newest_row(self, age: int) -> None:
        row = self.newest_row
        self.capped_r[row] = self.r[row]  # until a `RewardCap` changes it
        # A caller may step several environments in turn, so s must also be the previous s2.
        follows = age > 0 and self.s[row].tobytes() == self.s2[row - 1].tobytes()
        self.next_in_episode[row - 1] = follows
        self.next_in_episode[row] = False
        self.next_near_policy[row] = False
        self.age[row] = age

    def mark_if_near_policy(self, mu: Array) -> None:
        """Compare the newest row's action with `mu`, the action that the policy would take."""
        row = self.newest_row
        noise = self.a[row] - mu
        near = noise.dot(noise) <= NEAR**2 * math.sqrt(len(noise))
        self.next_near_policy[row - 1] = near and self.next_in_episode[row - 1]

    def episode_starts(self, rows: Array) -> Array:
        """For each of `rows`, the row at which its episode began."""
        return (rows - self.age[rows]) % len(self)

    def starting_states(self) -> Array:
        """The first state of every stored episode, one in each row."""
        return self.s[np.flatnonzero(self.age[: len(self)] == 0)]

    def horizon(self, gamma: float) -> float:
        """The effective horizon, 1 / (1 − γ (1 − p)), where a share p of the steps terminate."""
        p = float(self.terminated[: len(self)].mean())
        denominator = 1 - gamma * (1 - p)
        return 1 / denominator if denominator else len(self)

    def n_step_batch(self, rows: Array, n: int, gamma: float) -> tuple[Batch, float | Array]:
        """Transitions that span k ≤ n steps, and their discounts, γᵏ.

        The reward is r₀ + γ r₁ + … + γᵏ⁻¹ rₖ₋₁. The sum stops at the episode's end. It also stops
        before an action that is far from μ(s), whose reward says little about the policy.
        """
        if n == 1:
            return self.batch(rows)._replace(r=columns(self.capped_r, rows)), gamma
        later_rows = rows + np.arange(1, n)[:, None]  # (n − 1, m)
        included = np.logical_and.accumulate(
            self.next_near_policy.take(later_rows - 1, mode="wrap")
        )
        later_rewards = self.capped_r.take(later_rows, mode="wrap") * included
        extra_steps = included.sum(axis=0)
        last_rows = (rows + extra_steps) % len(self.s)
        batch = Batch(
            s=columns(self.s, rows),
            a=columns(self.a, rows),
            r=columns(self.capped_r, rows) + (gamma ** np.arange(1, n)).dot(later_rewards),
            s2=columns(self.s2, last_rows),
            terminated=columns(self.terminated, last_rows),
        )
        return batch, gamma ** (1 + extra_steps)
