"""Without this, exploration has one size and no memory.

Independent pushes cancel out, so a distant reward is never found. And noise that is wide enough
to find a reward drowns the detail that a precise controller has to learn.
"""

import numpy as np

from ddpg_additions.settings import Settings
from ddpg_additions.value_scale import HIGH
from nn import Array

PINK_PULLS = [1.0, 0.5, 0.03]
LOUD_SHARE = 1 / 3  # of the episodes
QUIET_POWER = 6  # the other episodes have evenness ** this as their share of σ, by the run's end
LONGEST_STRETCH = 1000  # steps of one episode, before it draws again whether to be loud


class Noise:
    """A sum of Ornstein-Uhlenbeck processes, x ← (1 − pull) x + ε. A pull of 1 is Gaussian noise.

    Pink noise sums a fast, a medium and a slow process, each with a third of a unit variance.
    """

    def __init__(self, dim: int, c: Settings) -> None:
        pulls = {"gaussian": [1.0], "ou": [c.noise_theta], "pink": PINK_PULLS}[c.noise]
        self.keep = 1 - np.array(pulls)[:, None]
        self.weights = np.sqrt((1 - self.keep[:, 0] ** 2) / 3) if c.noise == "pink" else np.ones(1)
        self.x = np.zeros((len(pulls), dim))
        self.factor = 1.0  # of σ, in this episode
        self.evenness = 1.0  # near 0 if most rewards are close to a high one, and a few far below

    def draw(self, c: Settings, step: int, age: int, rng: np.random.Generator) -> Array:
        """The noise at this step of the run, and this `age` of the episode."""
        if c.quiet_noise < 1 and age % LONGEST_STRETCH == 0:
            quiet = max(self.evenness ** (QUIET_POWER * step / c.steps), c.quiet_noise)
            self.factor = 1.0 if rng.random() < LOUD_SHARE else quiet
        self.x = (self.keep * self.x if age else 0) + rng.standard_normal(self.x.shape)
        sigma = c.noise_sigma * (1 - c.noise_decay * min(1, step / c.noise_steps))
        return self.factor * sigma * self.weights.dot(self.x)

    def fit(self, r: Array) -> None:
        """Where rewards are even, as in running, detail matters little and the noise stays wide."""
        shortfalls = np.maximum(np.quantile(r, HIGH) - r.astype(float), 0)
        median, mean = float(np.median(shortfalls)), float(shortfalls.mean())
        self.evenness = median / mean if median < mean else 1.0
