"""Without this, an input of 300 K swamps one of 0.01 m, and the first layers learn neither.

The replay keeps raw values, so a new fit makes none of them stale.
"""

from collections.abc import Sequence

import numpy as np

from nn import Array, Dense, Network

TRUSTED = 0.97  # the share of an input's readings that lie within its reach; the rest may be false
REACH = 1.7  # the reach once scaled, at which a uniform input has unit variance
LIMIT = 10  # on a scaled input
LARGEST_CHANGE = 1.5  # the factor by which one fit may change a first layer's weights
OUTGROWN, MOVED = 3, 30  # in fine-tuning, the reaches past which a range widens, or is left behind


class InputScale:
    """The networks see clip((s − shift) × gain, low, high)."""

    def __init__(self, obs_dim: int, will_be_fitted: bool = True) -> None:
        self.shift = np.zeros((obs_dim, 1), "f4")
        self.gain = np.full_like(self.shift, 0 if will_be_fitted else 1)  # unknown units are hidden
        self.low, self.high = np.array(-3e38, "f4"), np.array(3e38, "f4")
        self.fitted = self.inherited = False

    def __call__(self, s: Array) -> Array:
        x = s - self.shift
        x *= self.gain
        return x.clip(self.low, self.high, out=x)

    def features(self, observation: Array) -> Array:
        """One observation as the networks see it: a scaled batch of one."""
        return self(observation.astype(np.float32)[:, None])

    def fit(self, states: Array, rows: Array, networks: Sequence[Network]) -> None:
        """Fit to these rows of `states`, and adjust the networks to the new scale."""
        old_shift, old_gain = self.shift[:, 0].copy(), self.gain[:, 0].copy()
        for i, sample in enumerate(states[rows].T.astype(float, order="C")):
            middle = np.median(sample)
            size = reach(sample - middle)
            if not (self.fitted and self.gain[i]):  # look in every row, as a flag may be rare
                varies = np.count_nonzero(states[:, i] != middle) > 1
                size = varies * (size or reach(states[:, i] - middle))
                self.shift[i], self.gain[i] = middle, 0  # until it varies, it is ignored
            elif self.inherited:  # a few episodes show too little of a range to narrow it by
                old_size, distance = REACH / self.gain[i, 0], reach(sample - self.shift[i])
                if distance > MOVED * old_size:
                    size = max(size, old_size)
                else:
                    middle, size = self.shift[i, 0], distance * (distance > OUTGROWN * old_size)
            if size:
                self.shift[i], self.gain[i] = middle, REACH / size
        for network in networks if self.fitted else ():
            self.adjust_first_layer(network, old_shift, old_gain)
            if self.gain.any() and not old_gain.any():
                restart(network)
        self.low[...], self.high[...], self.fitted = -LIMIT, LIMIT, True

    def adjust_first_layer(self, network: Network, old_shift: Array, old_gain: Array) -> None:
        """Change the first layer so that the network computes from s what it did before.

        An old feature is `slope` × the new one + `offset`. Both are limited, because after a large
        change the old weights would extrapolate far beyond the readings that they were trained on.
        """
        W, gain = network.layers[0].params[0], self.gain[:, 0]
        slope = np.divide(old_gain, gain, out=np.ones_like(gain), where=old_gain > 0)
        offset = ((self.shift[:, 0] - old_shift) * old_gain).clip(-LIMIT, LIMIT)
        W[:, -1] += W[:, : len(gain)].dot(offset)
        W[:, : len(gain)] *= slope.clip(1 / LARGEST_CHANGE, LARGEST_CHANGE) * (old_gain > 0)


def restart(network: Network) -> None:
    """New weights, for a network that has had no input at all: most of its units will have died."""
    *hidden, last = (layer.params[0] for layer in network.layers if type(layer) is Dense)
    for W in hidden:
        W[:] = Dense(W.shape[1] - 1, len(W), np.random.default_rng(W.size)).params[0]
    last[:, :-1] = 0


def reach(deviations: Array) -> float:
    """How far an input goes. Zero deviations do not count, so that a rare flag keeps its size."""
    sizes = np.sort(np.abs(deviations[np.abs(deviations) > 1e-30]))  # float32 cannot scale less up
    return float(sizes[int(TRUSTED * (len(sizes) - 1))]) if len(sizes) else 0.0
