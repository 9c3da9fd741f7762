"""Learning rates that fall to zero over the last part of the run.

At constant rates, the last updates shake the policy as hard as the first ones did.
"""

from ddpg_additions.settings import Settings
from ddpg_io import DDPGError


class RateDecay:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.backlog = 0  # the steps past the warm-up that were stored before the first update

    def share(self, steps: int, updates: int) -> float:
        """The share of the full learning rates to use now.

        If many steps were stored before the first update, progress is counted in updates instead.
        """
        settings = self.settings
        if updates == 0:
            self.backlog = steps - 1 - settings.warmup
        if not settings.lr_decay:
            return 1
        steps_without_update = self.backlog - updates // settings.updates_per_step
        all_preloaded = self.backlog == settings.steps - 1 - settings.warmup
        if all_preloaded and steps_without_update < 0:
            raise DDPGError("the learning rates have fallen to zero: raise Settings.steps")
        progress = (steps - 1 - max(steps_without_update, 0)) / settings.steps
        return min(1, (1 - progress) / settings.lr_decay)
