"""Without this, a rare, huge cost strikes an occasional batch hard enough to wreck the critic."""

import numpy as np

from ddpg_additions.n_step import EpisodeReplay
from nn import Array


class RareCosts:
    """Puts one of the costs that dwarf all others in every batch, at a weight that keeps the mean.

    Left to chance, such a cost would strike an occasional batch hard enough to wreck the critic.
    """

    def __init__(self) -> None:
        self.rows: list[int] = []
        self.share = 0.0  # of the replay

    def fit(self, replay: EpisodeReplay, rows: Array) -> None:
        gaps = replay.gaps(rows)
        self.rows = rows[gaps > 300 * (np.quantile(gaps, 0.99) or np.inf)].tolist()
        self.share = len(self.rows) / len(rows)

    def include(self, rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The rows with a rare cost in place of the first, and the weight of each."""
        weights = np.where(np.isin(rows, self.rows), 0.0, 1.0)
        weights[0] = self.share * (len(rows) - 1)
        return np.append(rng.choice(self.rows), rows[1:]), weights
