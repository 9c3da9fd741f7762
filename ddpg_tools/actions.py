"""Conversion between the environment's actions and the networks' range, −1 to 1."""

import numpy as np
from numpy.typing import ArrayLike

from ddpg_tools.checks import vector
from ddpg_tools.errors import DDPGError
from nn import Array


class ActionBox:
    """Action bounds of any shape.

    A dimension with low = high is hidden from the networks: the critic would never see it vary,
    so its opinion of other values would be arbitrary, and the actor would chase that opinion.
    """

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = (
            np.array(x, None if isinstance(x, np.ndarray) else np.float32) for x in (low, high)
        )
        if self.low.dtype.kind != "f":
            raise DDPGError(f"DDPG needs continuous actions, but these are {self.low.dtype}")
        if self.low.shape != self.high.shape:
            raise DDPGError(f"action bounds differ in shape: {self.low.shape}, {self.high.shape}")
        self._low, self._high = (x.astype(np.float64).ravel() for x in (self.low, self.high))
        bounds = f"low {self._low.tolist()}, high {self._high.tolist()}"
        if not (np.abs([self._low, self._high]) < 1e38).all():
            raise DDPGError(f"DDPG needs real, finite action bounds, not {bounds}")
        self._free = np.flatnonzero(self._low < self._high)
        self.dim = len(self._free)
        if self.dim == 0 or (self._low > self._high).any():
            raise DDPGError(f"the action bounds leave nothing to choose: {bounds}")
        self._middle, self._half = (self._high + self._low) / 2, (self._high - self._low) / 2
        self._source = np.zeros(self.low.size, int)  # which network output drives each dimension
        self._source[self._free] = np.arange(self.dim)

    def to_env(self, a: Array) -> Array:
        """Scale in float64, then clip, then cast: in that order rounding cannot leave the box."""
        scaled = self._middle + self._half * a[self._source]
        clipped = np.minimum(np.maximum(scaled, self._low), self._high)
        return clipped.astype(self.low.dtype).reshape(self.low.shape)

    def from_env(self, action: ArrayLike) -> Array:
        offset = vector(action, self.low.size, "action") - self._middle
        return offset[self._free] / self._half[self._free]
