"""Exploration noise that is correlated in time, and that narrows as the run goes on.

Independent pushes cancel out, so they never find a distant reward. And noise that is wide enough
to find a reward hides the detail that a precise controller has to learn.
"""

import numpy as np

from ddpg_additions.settings import Settings
from ddpg_additions.value_scale import HIGH
from nn import Array

PINK_THETAS = [1.0, 0.5, 0.03]  # a fast, a medium and a slow process
LOUD_SHARE = 1 / 3  # this share of the episodes keeps the full σ, and the others are quiet
QUIET_POWER = 6  # by the end of the run, a quiet episode's noise is σ × evenness⁶; see `Noise.fit`
LONGEST_STRETCH = 1000  # a long episode chooses between loud and quiet again after this many steps


class Noise:
    """A sum of Ornstein-Uhlenbeck processes, x ← (1 − θ) x + ε, with ε standard normal.

    θ is the rate of mean reversion, and θ = 1 gives independent Gaussian noise. Pink noise is the
    sum of three processes, each weighted to have a variance of 1/3.
    """

    def __init__(self, dim: int, settings: Settings) -> None:
        self.settings = settings
        thetas = {"gaussian": [1.0], "ou": [settings.noise_theta], "pink": PINK_THETAS}
        self.keep = 1 - np.array(thetas[settings.noise])[:, None]  # 1 − θ, for each process
        self.weights = np.ones(1)
        if settings.noise == "pink":
            self.weights = np.sqrt((1 - self.keep[:, 0] ** 2) / 3)
        self.x = np.zeros((len(self.keep), dim))
        self.factor = 1.0  # multiplies σ in this episode
        self.evenness = 1.0  # see `fit`

    def draw(self, step: int, age: int, rng: np.random.Generator) -> Array:
        """The noise at this `step` of the run, `age` steps into an episode."""
        settings = self.settings
        if settings.quiet_noise < 1 and age % LONGEST_STRETCH == 0:
            quiet = self.evenness ** (QUIET_POWER * step / settings.steps)
            self.factor = 1.0 if rng.random() < LOUD_SHARE else max(quiet, settings.quiet_noise)
        memory = self.keep * self.x if age else 0
        self.x = memory + rng.standard_normal(self.x.shape)
        progress = min(1, step / settings.noise_steps)
        sigma = settings.noise_sigma * (1 - settings.noise_decay * progress)
        return self.factor * sigma * self.weights.dot(self.x)

    def fit(self, r: Array) -> None:
        """Measure how far each reward is below the 90th percentile, and set `evenness`.

        That is the median of those distances divided by their mean.
        It is near 0 if most steps are close to the best and a few are far below, as when holding
        a set point. Precision matters there. It is near 1 if rewards are spread evenly, as in
        running, and the noise then stays wide.
        """
        shortfalls = np.maximum(np.quantile(r, HIGH) - r.astype(float), 0)
        median = float(np.median(shortfalls))
        mean = float(shortfalls.mean())
        self.evenness = median / mean if median < mean else 1.0
