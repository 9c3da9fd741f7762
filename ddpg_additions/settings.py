"""The agent's settings: those of plain DDPG, and those that turn the additions on."""

from dataclasses import dataclass, replace
from typing import TypeVar

from ddpg_io import errors
from ddpg_io.checks import Spaces
from ddpg_io.settings import automatic, checked_settings, setting

AnySettings = TypeVar("AnySettings", bound="Settings")


@dataclass(frozen=True)
class Settings:
    """The agent's settings: default, allowed values, meaning. Each is also a flag of train.py.

    An `automatic` setting defaults to None. `sized_for` fills in the widths and τ, and
    `__post_init__` fills in the rest.
    """

    seed: int = setting(0, "[0, inf)", "seed of the weights, noise, batches and environment")
    steps: int = setting(100_000, "[1, 1e12]", "environment steps, warm-up included")
    warmup: int = automatic(int, "[0, inf)", "steps before learning: min(2500, steps/10)")
    hidden: tuple[int, ...] = automatic(
        tuple,
        "[1, inf)",
        "the actor's hidden widths: two of 4 × action dimensions, within 64 to 512",
    )
    critic_hidden: tuple[int, ...] = automatic(
        tuple, "[1, inf)", "the critic's hidden widths: those of hidden if given, or else 128 128"
    )
    batch_size: int = setting(96, "[1, inf)", "transitions in each update, m")
    buffer_size: int = setting(1_000_000, "[1, inf)", "most transitions kept for replay")
    gamma: float = automatic(float, "[0, 1]", "discount, γ: 1 − 1000/steps, within 0.98 to 0.995")
    tau: float = automatic(
        float, "(0, 1]", "τ, the target networks' step: min(0.06, 0.4 / action dimensions)"
    )
    target_every: int = setting(1, "[1, inf)", "updates between moves of the target networks")
    actor_lr: float = setting(1e-3, "[0, inf)", "the actor's learning rate")
    critic_lr: float = setting(2e-3, "[0, inf)", "the critic's learning rate")
    critic_l2: float = setting(0.0, "[0, inf)", "l2 in the critic's penalty (l2/2)|w|²")
    noise: str = setting("pink", "pink|gaussian|ou", "exploration; ou is Ornstein-Uhlenbeck")
    noise_sigma: float = setting(
        0.75,
        "[0, inf)",
        "the noise's first size σ, where actions span −1 to 1. "
        "At the default noise_theta, ou noise has a standard deviation of 1.9 σ",
    )
    noise_theta: float = setting(0.15, "(0, 1]", "how fast ou noise returns to zero")
    updates_per_step: int = setting(
        1, "[1, 1000]", "updates after each step; raise it if the simulator is slow"
    )
    # The rest are additions to plain DDPG, and so is pink noise. `--preset plain` turns them off.
    normalize: bool = setting(True, "", "fit the networks' inputs and Q to the task's units")
    smooth_critic: bool = setting(True, "", "ELU in place of ReLU after the critic's first layer")
    cap_rewards: bool = automatic(bool, "", "cap a huge reward until it recurs: on with normalize")
    log_costs: bool = automatic(bool, "", "learn the logarithm of large costs: on with normalize")
    clip_values: bool = automatic(bool, "", "keep Q′ within possible returns: on with normalize")
    skip_runaways: bool = automatic(
        bool, "", "give little weight to a step after an extreme cost: on with normalize"
    )
    recency: float = setting(
        3.0, "[0, 100]", "half of a batch draws the kth oldest step with weight k to this power"
    )
    n_step: int = setting(3, "[1, 100]", "real rewards in the target, before Q′ stands in")
    noise_decay: float = setting(0.8, "[0, 1]", "share of σ that is gone after noise_steps")
    noise_steps: int = automatic(int, "[1, inf)", "steps in which σ narrows: min(25000, steps)")
    quiet_noise: float = automatic(
        float,
        "(0, 1]",
        "two thirds of the episodes may get less noise, down to this share of σ: "
        "0.025 with normalize, or else 1, which is off",
    )
    tanh_penalty: float = setting(3e-4, "[0, inf)", "cost on tanh's input, against saturation")
    weight_decay: float = automatic(
        float, "[0, 1]", "the critic's weight decay: 9000/steps, within 0.09 to 0.45"
    )
    lr_decay: float = setting(
        0.5, "[0, 1]", "the learning rates fall to 0 over this last share of the run"
    )
    actor_every: int = setting(2, "[1, inf)", "updates between steps of the actor")
    layer_norm: bool = setting(False, "", "normalise the critic's hidden layers")

    def __post_init__(self) -> None:
        vars(self).update(checked_settings(self, vars(self)))
        defaults = {
            "warmup": min(2500, self.steps // 10),
            "critic_hidden": self.hidden,
            # More experience can support a longer view: γ looks about 1/(1 − γ) steps ahead.
            "gamma": round(min(max(1 - 1000 / self.steps, 0.98), 0.995), 4),
            "weight_decay": round(min(max(9000 / self.steps, 0.09), 0.45), 4),
            "noise_steps": min(25_000, self.steps),
            "cap_rewards": self.normalize,
            "log_costs": self.normalize,
            "clip_values": self.normalize,
            "skip_runaways": self.normalize,
            "quiet_noise": 0.025 if self.normalize else 1.0,
        }
        for name, value in defaults.items():
            if getattr(self, name) is None:
                vars(self)[name] = value
        if self.warmup >= self.steps:
            raise errors.DDPGError(
                f"warmup ({self.warmup}) must be less than steps ({self.steps}). If you did not "
                "set it, use Settings(steps=...) and not replace, which keeps the automatic values"
            )

    def sized_for(self: AnySettings, spaces: Spaces) -> AnySettings:
        """These settings, with any widths and τ that were left open chosen for the task."""
        # Even a linear policy needs two ReLUs for each action dimension.
        actor_width = min(max(64, 4 * spaces.act_dim), 512)
        # With more action dimensions, the actor has more of the critic's errors to exploit. Slower
        # target networks keep those errors from feeding on themselves.
        tau = round(min(0.06, 0.4 / spaces.act_dim), 6)
        return replace(
            self,
            tau=tau if self.tau is None else self.tau,
            hidden=(actor_width, actor_width) if self.hidden is None else self.hidden,
            critic_hidden=(128, 128) if self.critic_hidden is None else self.critic_hidden,
        )

    @property
    def needs_fits(self) -> bool:
        """Whether any addition that is on has to be fitted to the stored transitions."""
        on_rewards = self.cap_rewards or self.log_costs or self.clip_values or self.skip_runaways
        return self.normalize or on_rewards or self.quiet_noise < 1
