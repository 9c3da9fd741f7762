"""The default agent. It extends each step of plain DDPG, and calls that step with `super()`."""

from copy import deepcopy
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ddpg_additions.fine_tuning import FineTuning
from ddpg_additions.input_scale import InputScale, networks_in
from ddpg_additions.layer_norm import with_layer_norm
from ddpg_additions.n_step import EpisodeReplay
from ddpg_additions.noise import Noise
from ddpg_additions.optimisers import CheckedAdam, CriticAdam
from ddpg_additions.policy import Policy
from ddpg_additions.rate_decay import RateDecay
from ddpg_additions.recency import draw_recent
from ddpg_additions.reward_cap import RewardCap
from ddpg_additions.runaways import Runaways
from ddpg_additions.settings import Settings
from ddpg_additions.smooth_critic import with_smooth_first_layer
from ddpg_additions.tanh_penalty import PenalisedActor
from ddpg_additions.value_limits import possible_values, widened
from ddpg_additions.value_scale import ScaledCritic, ValueScale, discounted_returns
from ddpg_io import DDPGError, PathLike, checks, prefix_errors
from ddpg_np import DDPG, Function
from nn import Array, Network
from replay import Batch

FIT_SAMPLE = 2000  # the number of transitions that the scales are fitted to
FIT_GROWTH = 1.1  # the scales are fitted again when the step count has grown by this factor
LAST_FIT = 0.85  # after this share of the run the scales are fixed, so that the networks settle


class WeightedBatch(Batch):
    """A batch with two more values for each transition."""

    discount: Array | float  # γᵏ, if the transition spans k steps
    weights: Array | float  # its weight in the critic's loss


class Agent(DDPG):
    """DDPG with the additions that `settings` turns on, and with checks on what it is given."""

    replay: EpisodeReplay

    def __init__(
        self, obs_dim: int, low: ArrayLike, high: ArrayLike, settings: Settings | None = None
    ) -> None:
        self.spaces = spaces = checks.Spaces(obs_dim, low, high)
        settings = (settings or Settings()).sized_for(spaces)
        shared = [spec.name for spec in fields(DDPG) if hasattr(settings, spec.name)]
        plain = {name: getattr(settings, name) for name in shared}
        plain["buffer_size"] = min(settings.buffer_size, settings.steps)
        super().__init__(spaces.obs_dim, spaces.low, spaces.high, **plain)
        self.settings = settings

        if settings.smooth_critic:
            self.critic = with_smooth_first_layer(self.critic)
        if settings.layer_norm:
            self.critic = with_layer_norm(self.critic)
        self.target_critic = deepcopy(self.critic)
        self.actor_adam = CheckedAdam(self.actor.params)
        self.critic_adam = CriticAdam(self.critic, settings)
        self.replay = EpisodeReplay(self.replay)

        self.scale = InputScale(spaces.obs_dim, settings.normalize)
        self.value = ValueScale()
        self.value_limits: list[float] = []  # the lowest and highest Q′, once they are known
        self.reward_cap = RewardCap()
        self.runaways = Runaways()
        self.noise_process = Noise(spaces.act_dim, settings)
        self.rates = RateDecay(settings)
        self.fine_tuning = FineTuning()

        self.next_fit = settings.warmup  # the step at which the scales are next fitted
        self.episode_steps = 0
        self.env_random_state = ""  # kept here for `TrainingEnv`, so that checkpoints hold it
        self.latest_mu: dict[bytes, Array] = {}  # the last μ(s), keyed by s, for `remember`

    def __setattr__(self, name: str, value: Any) -> None:
        if (name == "settings" or hasattr(Settings, name)) and "settings" in vars(self):
            raise DDPGError(f"an Agent's {name} cannot change: choose it in Settings")
        super().__setattr__(name, value)

    @property
    def steps(self) -> int:
        return self.replay.added

    # Step 1: act.

    def mu(self, s: ArrayLike) -> Array:
        s = self.spaces.observation(s)
        mu = super().mu(self.scale.features(s))
        self.latest_mu = {s.tobytes(): mu}
        return mu

    def explore(self, s: ArrayLike) -> Array:
        return self.spaces.note_action(super().explore(s))

    def acts_at_random(self) -> bool:
        """The warm-up is not random with pink noise, which explores enough, or when fine-tuning."""
        if self.settings.noise == "pink" or self.fine_tuning.active:
            return False
        return super().acts_at_random()

    def noise(self) -> Array:
        return self.noise_process.draw(self.steps, self.episode_steps, self.rng)

    # Step 2: store, and now and then fit the scales to what is stored.

    def remember(
        self, s: ArrayLike, a: ArrayLike, r: float, s2: ArrayLike, terminated: bool, truncated: bool
    ) -> None:
        settings = self.settings
        if self.steps >= settings.steps:  # the learning rates have fallen to zero
            raise DDPGError("the agent has taken all its steps: raise Settings.steps")
        s, a, s2 = self.spaces.transition(s, a, s2)
        r, terminated, truncated = checks.outcome(r, terminated, truncated)
        super().remember(s, a, r, s2, terminated, truncated)

        self.replay.link_newest_row(self.episode_steps)
        if settings.n_step > 1:
            mu = self.latest_mu.get(s.tobytes())
            self.replay.mark_if_near_policy(self.mu(s) if mu is None else mu)
        self.latest_mu.clear()
        self.reward_cap.check_newest_row(self.replay)
        if self.value_limits:
            newest = self.runaways.bounded(self.replay.capped_r.item(self.replay.newest_row))
            self.value_limits = widened(self.value_limits, newest, settings.gamma, terminated)
        self.episode_steps = 0 if terminated or truncated else self.episode_steps + 1

        last_fit = max(LAST_FIT * settings.steps, settings.warmup)
        if settings.needs_fits and self.next_fit <= self.steps <= last_fit:
            self.fit()

    def fit(self) -> None:
        """Fit all that depends on the task's units, to a sample of mostly recent transitions."""
        settings, replay = self.settings, self.replay
        if settings.cap_rewards:
            self.reward_cap.fit(replay)
        rows = draw_recent(replay, FIT_SAMPLE, settings.recency, self.rng)
        if self.updates:  # the warm-up's rewards say nothing about the actor
            self.noise_process.fit(replay.capped_r[rows, 0])
        if settings.skip_runaways:
            rows = self.runaways.fit(replay, rows)
        if settings.normalize:
            self.scale.fit(
                replay.s[: len(replay)],
                rows,
                replay.episode_starts(rows),
                self.networks_that_read_the_state(),
                self.fine_tuning.input_range,
            )
            self.fine_tuning.fit(replay, rows, self.scale)
        rewards = self.runaways.bounded_rewards(replay)
        if settings.normalize or settings.log_costs:
            returns = discounted_returns(replay, rewards, rows, settings.gamma)
            self.value.fit(returns, settings.log_costs)
        if settings.clip_values and self.fine_tuning.has_seen_the_rewards(self.steps):
            self.value_limits = possible_values(replay, rewards, settings.gamma)
        self.next_fit = int(FIT_GROWTH * self.steps) + 1

    def networks_that_read_the_state(self) -> list[Network]:
        """Every network of this agent whose input is a state, or a state above an action."""
        sizes = self.obs_dim, self.obs_dim + self.spaces.act_dim
        return networks_in(vars(self), sizes)

    # Steps 3 to 7: learn.

    @np.errstate(over="ignore", invalid="ignore")  # `CheckedAdam` reports divergence, just once
    def update(self) -> None:
        """Steps 3 to 7, `updates_per_step` times."""
        with prefix_errors(lambda: f"step {self.steps}"):
            for _ in range(self.settings.updates_per_step):
                super().update()

    def sample(self) -> WeightedBatch:
        """Step 3, with recent transitions drawn more often."""
        recency = self.settings.recency
        rows = draw_recent(self.replay, self.batch_size, recency, self.rng, half_uniform=True)
        return self.batch(rows)

    def batch(self, rows: Array) -> WeightedBatch:
        """These rows of the replay, as n-step transitions between scaled states."""
        settings = self.settings
        (s, a, r, s2, terminated), discount = self.replay.n_step_batch(
            rows, settings.n_step, settings.gamma
        )
        if settings.normalize:
            s, s2 = self.scale(s), self.scale(s2)
        batch = WeightedBatch(s, a, r, s2, terminated)
        batch.discount = discount
        batch.weights = self.runaways.weights(self.replay, rows) if settings.skip_runaways else 1
        return batch

    def target_values(
        self, actor: Function, critic: Function, batch: Any, gamma: float | Array
    ) -> Array:
        """Step 4, with Q′ in the reward's units and within its limits, and γᵏ for k steps."""
        return super().target_values(actor, partial(self.limited_q, critic), batch, batch.discount)

    def limited_q(self, critic: Function, x: Array) -> Array:
        q = self.value.q(critic(x))
        return q.clip(self.value_limits[0], self.value_limits[1]) if self.value_limits else q

    def update_critic(self, critic: Network, batch: Any, y: Array, lr: float) -> None:
        """Step 5, with Q in the reward's units, and at a falling rate."""
        if self.settings.needs_fits or self.fine_tuning.active:  # which inherits a scale
            critic = ScaledCritic(critic, self.value, batch.weights)
        super().update_critic(critic, batch, y, self.rates.share(self.steps, self.updates) * lr)

    def update_actor(self, actor: Network, batch: Batch, lr: float) -> None:
        """Step 6, at every `actor_every`th update, with the tanh penalty, and at a falling rate."""
        if self.updates % self.settings.actor_every:
            return
        if self.settings.tanh_penalty:
            actor = PenalisedActor(actor, self.settings.tanh_penalty)
        share = self.rates.share(self.steps, self.updates) * self.fine_tuning.actor_share
        super().update_actor(actor, batch, share * lr)

    # What has been learned.

    @property
    def policy(self) -> Policy:
        """A copy of the policy as it is now. Further training does not change it."""
        return deepcopy(Policy.sharing(self))

    def q(self, s: ArrayLike, action: ArrayLike) -> float:
        return Policy.sharing(self).q(s, action)

    def save(self, path: PathLike) -> None:
        Policy.sharing(self).save(path)

    def fine_tune_from(self, start: Policy) -> None:
        """Start from the networks of a trained policy, and from the scales that they learned on."""
        start.spaces.require_same(self.spaces)
        if self.settings.normalize != start.settings.normalize:
            raise DDPGError(f"normalize is {start.settings.normalize} in the policy to fine-tune")
        for name in "actor", "critic":
            ours, theirs = getattr(self, name), getattr(start, name)
            if repr(ours) != repr(theirs):
                raise DDPGError(
                    f"the {name} to fine-tune is {theirs}, but these settings give {ours}"
                )
            ours.params[:] = theirs.params
            getattr(self, f"target_{name}").params[:] = theirs.params
        self.scale = deepcopy(start.scale)
        self.value = deepcopy(start.value)
        self.fine_tuning.active = True
