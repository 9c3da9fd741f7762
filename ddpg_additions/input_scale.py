"""Without this, an input of 300 K swamps one of 0.01 m, and the first layers learn neither.

The replay keeps raw values, so a new fit makes none of them stale.
"""

from collections.abc import Sequence

import numpy as np

from nn import Array, Network

SAMPLE = 2000  # readings are enough to fit an input that varies often


class InputScale:
    """The networks see clip((s − shift) × gain, low, high)."""

    def __init__(self, obs_dim: int) -> None:
        self.shift, self.gain = np.zeros((obs_dim, 1), "f4"), np.ones((obs_dim, 1), "f4")
        self.low, self.high = np.array(-3e38, "f4"), np.array(3e38, "f4")
        self.fitted = False

    def __call__(self, s: Array) -> Array:
        x = s - self.shift
        x *= self.gain
        return x.clip(self.low, self.high, out=x)

    def features(self, observation: Array) -> Array:
        """One observation as the networks see it: a scaled batch of one."""
        return self(observation.astype(np.float32)[:, None])

    def fit(self, states: Array, rows: Array, trained: Sequence[Network]) -> None:
        """Fit to these rows of `states`, and adjust the `trained` networks to the new scale."""
        old_shift, old_gain = self.shift[:, 0].copy(), self.gain[:, 0].copy()
        chosen = np.random.default_rng(0).choice(rows, min(len(rows), SAMPLE), replace=False)
        for i, sample in enumerate(np.sort(states[chosen].T).astype(float, order="C")):
            middle = sample[len(sample) // 2]  # the median
            rarely_varies = np.count_nonzero(sample != middle) < 100
            if reach := usual_reach((states[rows, i] if rarely_varies else sample) - middle):
                self.shift[i] = sample.clip(middle - reach, middle + reach).mean()
                self.gain[i] = 1.7 / reach  # at 1.7, a uniform input has unit variance
            elif not (self.fitted and self.gain[i]):  # it has never varied, so ignore it
                self.shift[i], self.gain[i] = middle, 0
        self.low[...], self.high[...], self.fitted = -5, 5, True
        for network in trained:
            self.adjust_first_layer(network, old_shift, old_gain)

    def adjust_first_layer(self, network: Network, old_shift: Array, old_gain: Array) -> None:
        """Change the first layer so that the network computes from s what it did before.

        An old feature is `slope` × the new one + `offset`. Both are limited, because after a large
        change the old weights would extrapolate far beyond the readings that they were trained on.
        """
        W, gain = network.layers[0].params[0], self.gain[:, 0]
        slope = np.divide(old_gain, gain, out=np.ones_like(gain), where=old_gain > 0)
        offset = ((self.shift[:, 0] - old_shift) * old_gain).clip(-5, 5)
        W[:, -1] += W[:, : len(gain)].dot(offset)
        W[:, : len(gain)] *= slope.clip(1 / 1.5, 1.5)


def usual_reach(deviations: Array) -> float:
    """How far an input goes from its median, leaving out false readings. 0 if it never does.

    Only the readings that differ from the median count, so that a rare flag keeps its size.
    """
    sizes = np.sort(np.abs(deviations[np.abs(deviations) > 1e-30]))
    # Among the farthest tenth, distrust all that lie beyond a 30-fold jump, as −9999 would.
    jumps = np.flatnonzero(sizes[1:] > 30 * sizes[:-1])
    count = min(jumps[jumps >= 0.9 * len(sizes) - 1] + 1, default=len(sizes))
    # Of the others, distrust the farthest 1% and one more.
    return float(sizes[count - 2 - count // 100]) if count > 1 else 0.0
