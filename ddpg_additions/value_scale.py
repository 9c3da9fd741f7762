"""Without this, the critic can learn only rewards that happen to be near 1 in size."""

import numpy as np

from nn import Array, Network


class ValueScale:
    """Q = unit × z, for the critic's output z."""

    def __init__(self) -> None:
        self.unit = 1.0

    def q(self, z: Array) -> Array:
        return self.unit * z

    def fit(self, r: Array, terminated: Array, first: Array, gamma: float) -> None:
        """Fit to the rewards r. `first` marks those of an episode's first step."""
        # Rewards of about a tenth of the unit keep z near the size of a new network's outputs.
        if (size := float(np.sqrt(np.mean(r * r)))) > 1e-35:
            self.unit = 10 * size


class LogValueScale(ValueScale):
    """Q = centre + unit × (z if z > 0, and sinh z otherwise), so z is the logarithm of large costs.

    Far from the goal, costs (negative rewards) are thousands of times those near it. A critic that
    is linear in those costs has no precision left for the states that a good policy visits.
    """

    def __init__(self) -> None:
        super().__init__()
        self.centre = 0.0

    def q(self, z: Array) -> Array:
        z = z.astype(float)
        return self.centre + self.unit * (np.maximum(z, 0) + np.sinh(_negative_part(z)))

    def slope(self, z: Array) -> Array:
        """dQ/dz."""
        return self.unit * np.cosh(_negative_part(z.astype(float)))

    def fit(self, r: Array, terminated: Array, first: Array, gamma: float) -> None:
        """The centre is the value of earning a good reward at every step."""
        ending = 1 - gamma * (1 - terminated)  # a constant Q needs the reward `ending` × Q
        good = min(r.max(), np.quantile(r, 0.75) + r.std())
        self.centre = float(good / max(ending.mean(), 1 / len(r) if gamma == 1 else 0))
        # The spread of what is left to learn: the errors of a critic that always says `centre`.
        spread = float(np.std(r - ending * self.centre))
        # The unit is smaller where many rewards are close to the best. But it stays large enough
        # for the critic to attend to a first step's cost, and to the value that terminating loses.
        start = np.median(r.max() - r[first]) if first.any() else 0
        detail = max(gap_to_best(r), start / 10, float(np.std(ending * self.centre))) or spread
        size = min(spread, detail) if spread > 1e-7 * abs(good) else abs(good)
        if size > 1e-35:
            self.unit = 10 * float(size)


def _negative_part(z: Array) -> Array:
    return z.clip(-60.0, 0.0)  # past −60, sinh would soon overflow


def gap_to_best(r: Array) -> float:
    """The lower quartile of how far the other rewards fall short of the best. 0 if none does."""
    gaps = r.max() - r
    gaps = gaps[gaps > 1e-7 * abs(r.max())]  # any less is float32's rounding
    return float(np.quantile(gaps, 0.25)) if len(gaps) else 0.0


def log_critic_gradient(critic: Network, x: Array, y: Array, value: LogValueScale) -> Array:
    """∇w of (1/m) Σ (Q − y)² / (dQ/dz)², with y and the divisor held constant.

    The divisor makes the error relative where costs are large. It depends on the prediction and
    not on y, so the best Q is still the mean of y, and a rare loss counts in full.
    """
    z, tape = critic.forward(x)
    error = ((value.q(z) - y) / value.slope(z)).clip(-1e6, 1e6)  # or it overflows
    return critic.param_gradient(tape, (2 / z.size * error).astype(z.dtype))
