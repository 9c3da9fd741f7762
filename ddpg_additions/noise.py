"""Without correlated noise, random pushes cancel out, and a distant reward is never found."""

import numpy as np

from nn import Array


class CorrelatedNoise:
    """Noise that keeps pushing one way for a while, since some tasks need a sustained push.

    It sums Ornstein-Uhlenbeck processes, x ← (1 − pull) x + ε. A pull of 1 is Gaussian noise.
    Pink noise sums a fast, a medium and a slow process, each with a third of a unit variance.
    """

    def __init__(self, dim: int, kind: str, ou_pull: float) -> None:
        pulls = {"gaussian": [1.0], "ou": [ou_pull], "pink": [1.0, 0.5, 0.03]}[kind]
        self.keep = 1 - np.array(pulls)[:, None]
        self.weights = np.sqrt((1 - self.keep[:, 0] ** 2) / 3) if kind == "pink" else np.ones(1)
        self.x = np.zeros((len(pulls), dim))

    def sample(self, rng: np.random.Generator) -> Array:
        self.x = self.keep * self.x + rng.standard_normal(self.x.shape)
        return self.weights.dot(self.x)

    def reset(self) -> None:
        self.x = np.zeros_like(self.x)
