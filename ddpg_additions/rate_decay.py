"""Without falling learning rates, the last updates shake the policy as hard as the first."""

from ddpg_additions.settings import Settings
from ddpg_io import DDPGError


class RateDecay:
    def __init__(self) -> None:
        self.backlog = 0  # the steps past the warm-up that were stored before the first update

    def share(self, c: Settings, steps: int, updates: int) -> float:
        """The share of the full rates. A step of the backlog counts once it has had its update."""
        if updates == 0:
            self.backlog = steps - 1 - c.warmup
        if not c.lr_decay:
            return 1
        waiting = self.backlog - updates // c.updates_per_step
        if waiting < 0 and self.backlog == c.steps - 1 - c.warmup:
            raise DDPGError("the learning rates have fallen to zero: raise Settings.steps")
        return min(1, (1 - (steps - 1 - max(waiting, 0)) / c.steps) / c.lr_decay)
