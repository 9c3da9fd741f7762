"""The scale, which frees the networks from the environment's units."""

import numpy as np

from nn import Array
from replay import Batch


class Scale:
    """Statistics that free the networks from the environment's units. It starts as the identity.

    Rewards are divided and never shifted: a shift would change whether ending an episode is good.
    """

    def __init__(self, obs_dim: int) -> None:
        self.shift, self.gain = np.zeros((obs_dim, 1), "f4"), np.ones((obs_dim, 1), "f4")
        self.low, self.high = np.array(-3e38, "f4"), np.array(3e38, "f4")  # features are clipped
        self.reward, self.ceiling = 1.0, 1e-25  # the rewards' unit, and a reward that outdates it
        self.count = 0  # the step of the last fit
        self.kept_inputs: list[int] = []  # what fine-tuning keeps while it still serves
        self.keep_reward = False

    def keep_for_fine_tuning(self) -> None:
        self.kept_inputs = np.flatnonzero(self.gain * self.count).tolist()
        self.keep_reward, self.count = self.reward != 1, 0

    def fit(self, raw: Batch, k: Array, step: int) -> None:
        for i in range(len(raw.s)):
            x = raw.s[i].astype(float)
            if i in self.kept_inputs:
                if step < 50 or np.median(np.abs(x - self.shift[i]) * self.gain[i]) < self.high:
                    continue
                self.kept_inputs.remove(i)
            middle = np.median(x)
            gaps = np.sort(np.abs(x - middle))
            # Of the readings that differ from the median, distrust the farthest and 1% more.
            reach = gaps[max(0, len(x) - 2 - int(np.count_nonzero(gaps)) // 100)]
            self.shift[i] = x.clip(middle - reach, middle + reach).mean()
            # At 1.7, a uniform input has unit variance. What never varied is ignored.
            self.gain[i] = 1.7 / reach if reach > 1e-30 else 0
        size = float(np.sqrt(np.mean(np.square(raw.r / k, dtype=float))))
        if size > 1e-35 and (not self.keep_reward or np.abs(raw.r).max() >= self.ceiling):
            # Rewards of about a tenth keep Q near the size of a new network's outputs.
            self.reward, self.ceiling = 10 * size, 1e6 * size
        self.low[...], self.high[...], self.count = -5, 5, step

    def __call__(self, s: Array) -> Array:
        return np.minimum(np.maximum((s - self.shift) * self.gain, self.low), self.high)

    def features(self, observation: Array) -> Array:
        """One observation as the networks see it: a scaled batch of one."""
        return self(observation.astype(np.float32)[:, None])

    def batch(self, raw: Batch) -> Batch:
        """The replay keeps raw values, which never go stale. Here they take today's scale."""
        return Batch(self(raw.s), raw.a, raw.r / self.reward, self(raw.s2), raw.terminated)
