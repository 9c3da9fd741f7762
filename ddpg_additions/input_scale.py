"""Centring and scaling of the networks' inputs.

Unscaled, an input of 300 K swamps one of 0.01 m, and the first layers learn from neither.
The replay keeps raw values, so a new fit of the scale makes none of them stale.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from nn import Array, Dense, Network

TRUSTED = 0.97  # an input's range covers this share of its readings; the others may be false
TRUSTED_STARTS = 0.9  # and this share of its readings at the start of an episode
SCALED_RADIUS = 1.7  # the range is scaled to ± this, which gives a uniform input unit variance
LIMIT = 10  # a scaled input is clipped to ± this
LARGEST_CHANGE = 1.5  # one fit changes a first layer's weights by at most this factor
SMALLEST_DEVIATION = 1e-30  # smaller values would overflow the gain


class Range(NamedTuple):
    """An input usually lies within middle ± radius."""

    middle: float
    radius: float


class Readings(NamedTuple):
    """A sample of one input, and its values at the starts of the sample's episodes.

    A good policy soon leaves its starting states, so the sample alone has too few of them.
    """

    sample: Array
    starts: Array

    def radius_about(self, middle: float) -> float:
        of_starts = radius_of(self.starts - middle, TRUSTED_STARTS)
        return max(radius_of(self.sample - middle), of_starts)

    def range(self) -> Range:
        middle = np.median(self.sample)
        return Range(middle, self.radius_about(middle))


def radius_of(deviations: Array, quantile: float = TRUSTED) -> float:
    """A high quantile of the absolute deviations, with each distinct value counted once.

    A sensor that sticks at one false value then counts once, however long it sticks. Zeros are left
    out, since a flag that is rarely on would otherwise get a radius of zero.
    """
    sizes = np.abs(deviations)
    sizes = np.unique(sizes[sizes > SMALLEST_DEVIATION])
    return float(sizes[int(quantile * (len(sizes) - 1))]) if len(sizes) else 0.0


def first_range(readings: Readings, all_values: Array) -> Range:
    """The range of an input that has not varied before. Its radius is 0 if it still has not."""
    middle, radius = readings.range()
    if np.count_nonzero(all_values != middle) <= 1:  # one odd reading may be a false one
        return Range(middle, 0)
    # An input that is rarely nonzero may be constant in the sample, so then use all its values.
    return Range(middle, radius or radius_of(all_values - middle))


class InputScale:
    """The networks see clip((s − shift) × gain, low, high). A gain of 0 hides an input."""

    def __init__(self, obs_dim: int, will_be_fitted: bool = True) -> None:
        self.shift = np.zeros((obs_dim, 1), np.float32)
        # Until the first fit, the inputs' units are unknown, so they are hidden.
        self.gain = np.full_like(self.shift, 0 if will_be_fitted else 1)
        self.low = np.array(-3e38, np.float32)
        self.high = np.array(3e38, np.float32)
        self.fitted = False

    def __call__(self, s: Array) -> Array:
        x = s - self.shift
        x *= self.gain
        return x.clip(self.low, self.high, out=x)

    def features(self, observation: Array) -> Array:
        """One observation as the networks see it: a scaled batch of one."""
        return self(observation.astype(np.float32)[:, None])

    def fit(
        self,
        states: Array,
        rows: Array,
        start_rows: Array,
        networks: Sequence[Network],
        next_range: Callable[[Readings, Range], Range] = lambda readings, old: readings.range(),
    ) -> None:
        """Fit to these rows of `states`, and adjust the networks to the new scale.

        `next_range` chooses an input's range from its readings and its old range.
        """
        old_shift = self.shift[:, 0].copy()
        old_gain = self.gain[:, 0].copy()
        samples = states[rows].T.astype(float, order="C")
        starts = states[np.unique(start_rows)].T.astype(float, order="C")
        for i, readings in enumerate(map(Readings, samples, starts)):
            if self.fitted and old_gain[i]:
                new = next_range(readings, Range(old_shift[i], SCALED_RADIUS / old_gain[i]))
            else:
                new = first_range(readings, states[:, i])
                self.shift[i] = new.middle
                self.gain[i] = 0
            if new.radius:
                self.shift[i] = new.middle
                self.gain[i] = SCALED_RADIUS / new.radius
        if self.fitted:
            for network in networks:
                self.adjust_first_layer(network, old_shift, old_gain)
                if self.gain.any() and not old_gain.any():
                    restart(network)
        self.low[...] = -LIMIT
        self.high[...] = LIMIT
        self.fitted = True

    def adjust_first_layer(self, network: Network, old_shift: Array, old_gain: Array) -> None:
        """Change the first layer so that the network computes from s what it did before.

        old scaled input = `slope` × new scaled input + `offset`. `slope` and `offset` are clipped,
        because after a large change the old weights would extrapolate far beyond their training.
        """
        gain = self.gain[:, 0]
        was_visible = old_gain > 0
        slope = np.divide(old_gain, gain, out=np.ones_like(gain), where=was_visible)
        offset = (self.shift[:, 0] - old_shift) * old_gain
        W = network.layers[0].params[0]
        state_weights = W[:, : len(gain)]
        W[:, -1] += state_weights.dot(offset.clip(-LIMIT, LIMIT))
        state_weights *= slope.clip(1 / LARGEST_CHANGE, LARGEST_CHANGE) * was_visible


def restart(network: Network) -> None:
    """Reinitialise a network whose inputs have all been hidden. Most of its ReLUs are stuck."""
    *hidden, last = (layer.params[0] for layer in network.layers if isinstance(layer, Dense))
    for W in hidden:
        W[:] = Dense(W.shape[1] - 1, len(W), np.random.default_rng(W.size)).params[0]
    last[:, :-1] = 0


def networks_in(value: Any, input_sizes: Collection[int]) -> list[Network]:
    """The networks in nested dicts, lists and tuples whose first layer has one of these sizes."""
    if isinstance(value, Network):
        first = value.layers[0]
        fits = isinstance(first, Dense) and first.params[0].shape[1] - 1 in input_sizes
        return [value] if fits else []
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return []
    found = [network for item in value for network in networks_in(item, input_sizes)]
    return list(dict.fromkeys(found))  # a network may be held under two names
