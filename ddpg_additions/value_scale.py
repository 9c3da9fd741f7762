"""A scale between the critic's output and Q, which is logarithmic for large costs.

A network learns best when its outputs are near 1 in size, but Q has the units of the user's reward.
Also, costs (negative rewards) can be thousands of times larger far from the goal than near it. A
critic that is linear in them has no precision left for the states that a good policy visits.
"""

from typing import Any

import numpy as np

from ddpg_additions.n_step import EpisodeReplay
from nn import Array, Network

HIGH = 0.9  # the quantile of rewards or returns that counts as a high one
UNIT = 0.5  # Q's unit is this times the typical distance of the returns from the centre
LOWEST_OUTPUT = -60.0  # z is clipped here, to keep sinh z well clear of overflow
LARGEST_ERROR = 1e6  # above this, the square of the gradient would overflow


class ValueScale:
    """Q = centre + unit × z, for the critic's output z. If `log`, sinh z replaces a negative z."""

    def __init__(self) -> None:
        self.centre = 0.0
        self.unit = 1.0
        self.log = False

    def q(self, z: Array) -> Array:
        if self.log:
            z = z.astype(float)
            z = np.maximum(z, 0) + np.sinh(z.clip(LOWEST_OUTPUT, 0))
        return self.centre + self.unit * z

    def slope(self, z: Array) -> Array | float:
        """dQ/dz."""
        if self.log:
            return self.unit * np.cosh(z.astype(float).clip(LOWEST_OUTPUT, 0))
        return self.unit

    def fit(self, returns: Array, log: bool) -> None:
        """Put the centre at a high return, and take the unit from the returns' distances to it."""
        self.log = log
        self.centre = float(np.quantile(returns, HIGH))
        distances = returns - self.centre
        # The mean distance is dominated by the few worst returns, and the median distance jumps
        # when half of the episodes succeed. (mean √distance)² is a compromise.
        typical = np.sqrt(np.abs(distances)).mean() ** 2
        # Above the centre the scale is linear, so the unit must be large enough for a rare bonus.
        spread_above = np.maximum(distances, 0).std()
        unit = UNIT * max(typical, spread_above)
        if unit <= 1e-12 * abs(self.centre):  # the returns are all equal
            unit = abs(self.centre) or self.unit
        rounding = np.spacing(np.float32(abs(self.centre)))  # the replay holds float32
        self.unit = float(max(unit, rounding))


class ScaledCritic(Network):
    """The critic as `critic_gradient` sees it: its output is Q, in the reward's units.

    Each squared error is multiplied by its transition's weight, and divided by (dQ/dz)². That
    divisor makes the error a relative one where costs are large. It is held constant and does not
    depend on y, so the best Q is still the mean of y, and a rare loss counts in full.
    """

    def __init__(self, critic: Network, scale: ValueScale, weights: Array | float) -> None:
        self.layers = critic.layers  # shared with the critic, and not copied
        self.params = critic.params
        self.scale = scale
        self.weights = weights

    def forward(self, x: Array) -> tuple[Array, list[Any]]:
        z, tapes = super().forward(x)
        return self.scale.q(z), [*tapes, z]

    def param_gradient(self, tapes: list[Any], dq: Array) -> Array:
        *layer_tapes, z = tapes
        # The chain rule multiplies by dQ/dz, and the loss divides by its square.
        dz = self.weights * dq / self.scale.slope(z)
        limit = 2 / z.size * LARGEST_ERROR
        return super().param_gradient(layer_tapes, dz.clip(-limit, limit).astype(z.dtype))


def discounted_returns(replay: EpisodeReplay, rewards: Array, rows: Array, gamma: float) -> Array:
    """The return that followed each of `rows`.

    After a time limit, assume that the median reward continues.
    """
    size = len(replay)
    value_after_limit = replay.horizon(gamma) * float(np.median(rewards[rows]))
    # This starts as the value that follows each row if its episode ends there.
    returns = value_after_limit * (1.0 - replay.terminated[:size, 0].astype(float))
    # Memory views are quicker than arrays to index one element at a time.
    r, next_in_episode, values = rewards.data, replay.next_in_episode.data, returns.data
    for step in reversed(range(replay.added - size, replay.added)):
        row = step % size
        later = values[(row + 1) % size] if next_in_episode[row] else values[row]
        values[row] = r[row] + gamma * later
    return returns[rows]
