"""Without this, the critic learns only values near 1 in size, and none of them precisely.

Far from the goal, costs (negative rewards) are thousands of times those near it. A critic that is
linear in those costs has no precision left for the states that a good policy visits.
"""

import numpy as np

from ddpg_additions.n_step import EpisodeReplay
from nn import Array, Network

HIGH = 0.9  # the quantile of rewards or returns that counts as a high one
UNIT = 0.5  # Q's unit, as a share of a typical return's distance from a high one
DEEPEST, LARGEST_ERROR = -60.0, 1e6  # past these, sinh z and the gradient would overflow


class ValueScale:
    """Q = centre + unit × z, for the critic's output z. If `log`, sinh z replaces a negative z."""

    def __init__(self) -> None:
        self.centre, self.unit, self.log = 0.0, 1.0, False

    def q(self, z: Array) -> Array:
        if self.log:
            z = z.astype(float)
            z = np.maximum(z, 0) + np.sinh(z.clip(DEEPEST, 0))
        return self.centre + self.unit * z

    def slope(self, z: Array) -> Array | float:
        """dQ/dz."""
        return self.unit * np.cosh(z.astype(float).clip(DEEPEST, 0)) if self.log else self.unit

    def fit(self, returns: Array, log: bool) -> None:
        """The centre is a high return, and the unit follows a typical return's distance from it.

        A mean distance would follow the few worst returns, and a median jumps if half succeed.
        """
        self.centre, self.log = float(np.quantile(returns, HIGH)), log
        above = returns - self.centre
        typical = np.sqrt(np.abs(above)).mean() ** 2
        unit = UNIT * max(typical, np.maximum(above, 0).std())  # a rare bonus must fit
        if unit <= 1e-12 * abs(self.centre):  # the returns are all equal
            unit = abs(self.centre) or self.unit
        self.unit = float(max(unit, np.spacing(np.float32(abs(self.centre)))))  # rewards' rounding

    def critic_gradient(self, critic: Network, x: Array, y: Array, weights: Array | float) -> Array:
        """∇w of (1/m) Σ weight (Q − y)² / (dQ/dz)², with y and the divisor held constant.

        The divisor makes the error relative where costs are large. It depends on the prediction
        and not on y, so the best Q is still the mean of y, and a rare loss counts in full.
        """
        z, tape = critic.forward(x)
        error = (weights * (self.q(z) - y) / self.slope(z)).clip(-LARGEST_ERROR, LARGEST_ERROR)
        return critic.param_gradient(tape, (2 / z.size * error).astype(z.dtype))


def discounted_returns(replay: EpisodeReplay, rewards: Array, rows: Array, gamma: float) -> Array:
    """The return that followed each of `rows`. Past a time limit, their median reward goes on."""
    size, later_value = len(replay), replay.horizon(gamma) * float(np.median(rewards[rows]))
    returns = later_value * (1.0 - replay.terminated[:size, 0].astype(float))  # after each step
    r, continues, values = rewards.data, replay.continues.data, returns.data  # quicker to index
    for step in reversed(range(replay.added - size, replay.added)):
        row = step % size
        values[row] = r[row] + gamma * values[(row + 1) % size if continues[row] else row]
    return returns[rows]
