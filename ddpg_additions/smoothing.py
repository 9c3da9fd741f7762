"""Without smoothing, the actor stops on any flat or small bump of the critic, as at a dead zone."""

import numpy as np

from nn import Array


def jitter(like: Array, sigma: float, rng: np.random.Generator) -> Array | float:
    """Noise for the actor's actions. The mean slope of Q over it is the slope of a smoothed Q."""
    return sigma * rng.standard_normal(like.shape, like.dtype) if sigma else 0
