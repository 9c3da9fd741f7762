"""Deep Deterministic Policy Gradient (Lillicrap et al., 2015). Plain DDPG comes first.

The actor μ(s; θ) chooses an action. The critic Q(s, a; w) predicts the discounted sum of the
rewards that follow it. θ′ and w′ are slow copies of their weights. For a batch of m transitions:

    target   y = r + γ (1 − terminated) Q(s′, μ(s′; θ′); w′)
    critic   w descends (1/m) Σ (Q(s, a; w) − y)²
    actor    θ descends −(1/m) Σ Q(s, μ(s; θ); w)
    copies   w′ ← τ w + (1 − τ) w′, and θ′ likewise
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddpg_additions.fine_tuning import share_of_actors_rate
from ddpg_additions.input_scale import InputScale
from ddpg_additions.layer_norm import with_layer_norm
from ddpg_additions.n_step import EpisodeReplay
from ddpg_additions.noise import Noise
from ddpg_additions.rate_decay import RateDecay
from ddpg_additions.recency import draw_recent
from ddpg_additions.runaways import Runaways
from ddpg_additions.settings import Settings as Settings
from ddpg_additions.tanh_penalty import penalised_actor_gradient
from ddpg_additions.value_limits import possible_values
from ddpg_additions.value_scale import ValueScale, discounted_returns
from ddpg_io import checks, disk, errors, files, stepping
from ddpg_io.settings import checked_settings
from nn import Adam, Array, Network, Tanh, constant, mlp, polyak
from replay import Batch, Replay

Function = Callable[[Array], Array]


def join(s: Array, a: Array) -> Array:
    """The critic's input: the state on top of the action. Each column is one example."""
    return np.concatenate((s, a))


def td_target(actor: Function, critic: Function, batch: Batch, gamma: float | Array) -> Array:
    """y = r + γ (1 − terminated) Q(s′, μ(s′)), from the target actor and the target critic."""
    q2 = critic(join(batch.s2, actor(batch.s2)))
    return batch.r + gamma * (1 - batch.terminated) * q2


def critic_gradient(critic: Network, s: Array, a: Array, y: Array) -> Array:
    """∇w of (1/m) Σ (Q(s, a; w) − y)², with y held constant."""
    q, tape = critic.forward(join(s, a))
    return critic.param_gradient(tape, 2 / q.size * (q - y))


def action_gradient(critic: Network, s: Array, a: Array) -> Array:
    """∇aQ(s, a): for each column, the direction in which a change of action raises Q fastest."""
    q, tape = critic.forward(join(s, a))
    return critic.input_gradient(tape, constant(1, q.shape, q.dtype), first_row=len(s))


def actor_gradient(actor: Network, critic: Network, s: Array) -> Array:
    """∇θ of −(1/m) Σ Q(s, μ(s; θ)), which is −(1/m) Σ ∇θμ(s) · ∇aQ(s, a) at a = μ(s)."""
    m = s.shape[1]
    a, tape = actor.forward(s)  # a = μ(s)
    dq_da = action_gradient(critic, s, a)  # ∇aQ
    return actor.param_gradient(tape, -dq_da / m)  # −(1/m) Σ ∇θμ · ∇aQ


class Bounds:
    """The networks' actions span −1 to 1, and the environment's span `low` to `high`."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.template = np.array(np.multiply(low, 1.0))  # of an action's shape and float type
        self.free = np.less(low, high)  # a dimension with low = high is hidden from the networks
        self.low, self.high = np.array([low, high], float)[:, self.free]
        self.middle, self.half = (self.high + self.low) / 2, (self.high - self.low) / 2

    def to_env(self, a: Array) -> Array:
        action = self.template.copy()
        action[self.free] = (self.middle + self.half * a).clip(self.low, self.high)
        return action

    def from_env(self, action: ArrayLike) -> Array:
        return (np.asarray(action)[self.free] - self.middle) / self.half


@dataclass(eq=False)
class DDPG:
    """Plain DDPG. At each step, call `explore`, `env.step`, `remember` and `update`.

    The steps are numbered as in docs/math.md, which gives the reason for each. Step 8 is the
    caller's: call `env.reset` when an episode is terminated or truncated.
    """

    obs_dim: int  # the numbers in a state
    low: ArrayLike  # the bounds of an action
    high: ArrayLike
    hidden: tuple[int, ...] = (64, 64)  # the widths of the actor's hidden layers
    critic_hidden: tuple[int, ...] = (64, 64)
    gamma: float = 0.99  # γ
    tau: float = 0.01  # τ
    target_every: int = 1  # updates between moves of the target networks
    actor_lr: float = 1e-3
    critic_lr: float = 2e-3
    noise_sigma: float = 0.1
    batch_size: int = 128  # m
    buffer_size: int = 1_000_000
    warmup: int = 1000  # steps of random actions, before learning starts
    seed: int = 0

    def __post_init__(self) -> None:
        self.bounds = Bounds(self.low, self.high)
        # Not the bare seed, from which Gymnasium would draw the very same numbers.
        rng, self.rng = (np.random.default_rng([self.seed, stream]) for stream in (1, 2))
        n, d = self.obs_dim, len(self.bounds.low)
        # Last layers start within ±0.003, so the first actions and values are near zero.
        self.actor = Network([*mlp([n, *self.hidden, d], rng, 3e-3), Tanh()])
        self.critic = Network(mlp([n + d, *self.critic_hidden, 1], rng, 3e-3))
        self.target_actor, self.target_critic = deepcopy(self.actor), deepcopy(self.critic)
        self.actor_adam, self.critic_adam = Adam(self.actor.params), Adam(self.critic.params)
        self.replay, self.updates = Replay(self.buffer_size, n, d), 0

    def mu(self, s: ArrayLike) -> Array:
        return self.actor(np.asarray(s, np.float32).reshape(-1, 1))[:, 0]

    def noise(self) -> Array:
        return self.noise_sigma * self.rng.standard_normal(len(self.bounds.low))

    def act(self, s: ArrayLike) -> Array:
        """μ(s) with no noise, ready for `env.step`."""
        return self.bounds.to_env(self.mu(s))

    def explore(self, s: ArrayLike) -> Array:
        """Step 1: a = clip(μ(s) + noise), or a random action during the warm-up."""
        if self.replay.added < self.warmup:
            return self.bounds.to_env(self.rng.uniform(-1, 1, len(self.bounds.low)))
        return self.bounds.to_env(self.mu(s) + self.noise())

    def remember(
        self, s: ArrayLike, a: ArrayLike, r: float, s2: ArrayLike, terminated: bool, truncated: bool
    ) -> None:
        """Step 2: store what happened. A time limit, `truncated`, does not end a state's value."""
        self.replay.add(s, self.bounds.from_env(a), r, s2, terminated)

    def update(self) -> None:
        """Steps 3 to 7: learn from one batch, once the warm-up is over."""
        if self.replay.added <= self.warmup:
            return
        rows = self.replay.draw(self.batch_size, self.rng)  # 3. Sample m transitions.
        s, a, y = self.examples(rows)  # 4. Ask the target networks what each one is worth.
        dw = self.critic_gradient(s, a, y)  # 5. Move the critic toward that.
        self.critic_adam.step(self.critic.params, dw, self.critic_lr)
        if self.actor_lr:  # 6. Move the actor up the critic's slope, unless it is held still.
            self.actor_adam.step(self.actor.params, self.actor_gradient(s), self.actor_lr)
        self.updates += 1
        if self.updates % self.target_every == 0:  # 7. Let the target networks follow, slowly.
            polyak(self.target_critic.params, self.critic.params, self.tau)
            polyak(self.target_actor.params, self.actor.params, self.tau)

    def examples(self, rows: Array) -> tuple[Array, Array, Array]:
        b = self.replay.batch(rows)
        return b.s, b.a, td_target(self.target_actor, self.target_critic, b, self.gamma)

    def critic_gradient(self, s: Array, a: Array, y: Array) -> Array:
        return critic_gradient(self.critic, s, a, y)

    def actor_gradient(self, s: Array) -> Array:
        return actor_gradient(self.actor, self.critic, s)


# That is all of DDPG. The rest adds to it, so that one set of defaults learns many tasks.

FIT_SAMPLE = 2000  # rows
FIT_GROWTH = 1.1  # the factor by which the step count grows between fits
LAST_FIT = 0.85  # the share of the run after which the scales rest, so that the networks settle


class Agent(DDPG):
    """DDPG with the additions that `settings` turns on, and with checks on what it is given."""

    replay: EpisodeReplay

    def __init__(
        self, obs_dim: int, low: ArrayLike, high: ArrayLike, settings: Settings | None = None
    ) -> None:
        c = settings or Settings()
        self.spaces = spaces = checks.Spaces(obs_dim, low, high)
        plain = {f.name: getattr(c, f.name) for f in fields(DDPG) if hasattr(c, f.name)}
        plain["buffer_size"] = min(c.buffer_size, c.steps)
        super().__init__(spaces.obs_dim, spaces.low, spaces.high, **plain)
        self.settings, self.replay = c, EpisodeReplay(self.replay)
        if c.layer_norm:
            self.critic, self.target_critic = (with_layer_norm(self.critic) for _ in range(2))
        self.scale, self.value = InputScale(spaces.obs_dim, c.normalize), ValueScale()
        self.noise_process, self.runaways = Noise(spaces.act_dim, c), Runaways()
        self.rates, self.value_limits, self.actor_share = RateDecay(), list[float](), 1.0
        self.episode_steps, self.next_fit, self.env_random_state = 0, c.warmup, ""

    def __setattr__(self, name: str, value: Any) -> None:
        if (name == "settings" or hasattr(Settings, name)) and "settings" in vars(self):
            raise errors.DDPGError(f"an Agent's {name} cannot change: choose it in Settings")
        vars(self)[name] = value

    @property
    def steps(self) -> int:
        return self.replay.added

    def mu(self, s: ArrayLike) -> Array:
        return super().mu(self.scale.features(self.spaces.observation(s)))

    def noise(self) -> Array:
        return self.noise_process.draw(self.settings, self.steps, self.episode_steps, self.rng)

    def explore(self, s: ArrayLike) -> Array:
        if self.settings.noise == "pink" or self.scale.inherited:  # these act in the warm-up too
            return self.spaces.note_action(self.bounds.to_env(self.mu(s) + self.noise()))
        return self.spaces.note_action(super().explore(s))

    def remember(
        self, s: ArrayLike, a: ArrayLike, r: float, s2: ArrayLike, terminated: bool, truncated: bool
    ) -> None:
        c = self.settings
        if self.steps >= c.steps:  # the learning rates have fallen to zero
            raise errors.DDPGError("the agent has taken all its steps: raise Settings.steps")
        s, a, s2 = self.spaces.transition(s, a, s2)
        r, terminated, truncated = checks.outcome(r, terminated, truncated)
        super().remember(s, a, r, s2, terminated, truncated)
        self.replay.link_newest_row(self.episode_steps, self.actor(self.scale.features(s))[:, 0])
        self.episode_steps = 0 if terminated or truncated else self.episode_steps + 1
        if c.normalize and self.next_fit <= self.steps <= max(LAST_FIT * c.steps, c.warmup):
            self.fit()

    def fit(self) -> None:
        """Fit all that depends on the task's units, to recent rows."""
        c, replay = self.settings, self.replay
        rows = draw_recent(replay, FIT_SAMPLE, c.recency, self.rng)
        if self.updates:  # the warm-up's rewards say nothing about the actor
            self.noise_process.fit(replay.r[rows, 0])
        if c.skip_runaways:
            rows = self.runaways.fit(replay, rows)
        networks = self.actor, self.critic, self.target_actor, self.target_critic
        self.scale.fit(replay.s[: len(replay)], replay.with_starts(rows), networks)
        rewards = self.runaways.bounded_rewards(replay)
        self.value.fit(discounted_returns(replay, rewards, rows, c.gamma), c.log_costs)
        if self.scale.inherited:
            self.actor_share = share_of_actors_rate(replay, rows, self.scale)
        # Early in fine-tuning, the critic knows of rewards that the replay has not yet seen.
        if c.clip_values and not (self.scale.inherited and self.steps < FIT_SAMPLE):
            self.value_limits = possible_values(replay, rewards, c.gamma)
        self.next_fit = int(FIT_GROWTH * self.steps) + 1

    @np.errstate(over="ignore", invalid="ignore")  # divergence gets one error, from `finite`
    def update(self) -> None:
        """Steps 3 to 7, `updates_per_step` times."""
        c = self.settings
        for _ in range(c.updates_per_step if self.steps > c.warmup else 0):
            share = self.rates.share(c, self.steps, self.updates)
            rows = draw_recent(self.replay, c.batch_size, c.recency, self.rng, half_uniform=True)
            s, a, y = self.examples(rows)
            weights = self.runaways.weights(self.replay, rows) if c.skip_runaways else 1
            dw = self.critic_gradient(s, a, y, weights)
            if c.weight_decay:  # so that errors, and what old steps taught, fade
                self.critic.params *= 1 - share * c.critic_lr * c.weight_decay
            self.critic_adam.step(self.critic.params, dw, share * c.critic_lr)
            if self.updates % c.actor_every == 0:
                rate = share * self.actor_share * c.actor_lr
                self.actor_adam.step(self.actor.params, self.actor_gradient(s), rate)
            self.updates += 1
            if self.updates % c.target_every == 0:
                polyak(self.target_critic.params, self.critic.params, c.tau)
                polyak(self.target_actor.params, self.actor.params, c.tau)

    def examples(self, rows: Array) -> tuple[Array, Array, Array]:
        b, discount = self.replay.n_step_batch(rows, self.settings.n_step, self.gamma)
        b = Batch(self.scale(b.s), b.a, b.r, self.scale(b.s2), b.terminated)
        return b.s, b.a, td_target(self.target_actor, self.target_q, b, discount)

    def target_q(self, x: Array) -> Array:
        q = self.value.q(self.target_critic(x))
        return q.clip(self.value_limits[0], self.value_limits[1]) if self.value_limits else q

    def critic_gradient(self, s: Array, a: Array, y: Array, weights: Array | float = 1) -> Array:
        dw = self.value.critic_gradient(self.critic, join(s, a), y, weights)
        l2 = self.settings.critic_l2
        return checks.finite(dw + l2 * self.critic.params if l2 else dw, "critic")

    def actor_gradient(self, s: Array) -> Array:
        dq_da, weight = partial(action_gradient, self.critic, s), self.settings.tanh_penalty
        return checks.finite(penalised_actor_gradient(self.actor, s, dq_da, weight), "actor")

    @property
    def policy(self) -> "Policy":
        parts = self.spaces, self.bounds, self.scale, self.value, self.actor, self.critic
        return Policy(self.settings, *parts, self.steps)

    def q(self, s: ArrayLike, action: ArrayLike) -> float:
        return self.policy.q(s, action)

    def save(self, path: disk.PathLike) -> None:
        self.policy.save(path)


@dataclass(eq=False)
class Policy:
    """What an agent has learned, without what it needs to learn more. `load` returns one."""

    settings: Settings
    spaces: checks.Spaces
    bounds: Bounds
    scale: InputScale
    value: ValueScale
    actor: Network
    critic: Network
    steps: int

    def act(self, s: ArrayLike) -> Array:
        """μ(s) with no noise, ready for `env.step`."""
        return self.bounds.to_env(self.actor(self.scale.features(self.spaces.observation(s)))[:, 0])

    def q(self, s: ArrayLike, action: ArrayLike) -> float:
        """Q(s, a): the discounted return that the critic expects, in the environment's units."""
        a = self.bounds.from_env(self.spaces.action(action))[:, None]
        x = self.scale.features(self.spaces.observation(s))
        return self.value.q(self.critic(join(x, a))).item()

    def save(self, path: disk.PathLike) -> None:
        files.write(path, self)


class Step(NamedTuple):
    """One step, in the environment's units. Observations are flat and read-only."""

    s: Array
    a: Array
    r: float
    s2: Array
    terminated: bool
    truncated: bool
    info: dict[str, Any]


def interact(agent: Agent, env: Any) -> Iterator[Step]:
    """The loop: train `agent` in a Gymnasium environment, and yield each step."""
    checked, steps = stepping.CheckedEnv(env, agent.spaces), agent.settings.steps
    # The environment's seeds are from 2³⁰ up, far from those of evaluation.
    offset = int(np.random.default_rng([agent.settings.seed, 3]).integers(2**30))
    number = agent.steps + 1  # of the step under way
    with errors.prefix_errors(lambda: f"step {number}"):
        while agent.steps < steps:
            agent.episode_steps = 0  # 8. start afresh, even if the last episode was broken off
            s = checked.next_episode(2**30 + (offset + agent.steps) % 2**30, agent.env_random_state)
            terminated, truncated, agent.env_random_state = False, False, ""
            while not (terminated or truncated or agent.steps == steps):
                a = agent.explore(s)  # 1. act, with noise
                r, s2, terminated, truncated, info = checked.step(a)  # in `Step`'s order
                agent.remember(s, a, r, s2, terminated, truncated)  # 2. store
                agent.update()  # 3–7. sample, target, critic, actor, target networks
                if terminated or truncated:
                    agent.env_random_state = checked.random_state()
                yield Step(s, a, r, s2, terminated, truncated, info)
                s, number = s2, number + 1


def load(path: disk.PathLike) -> Policy:
    """Open a saved policy or checkpoint. Nothing that the file names is imported or run."""
    with files.read(path) as (meta, arrays):
        settings = Settings(**checked_settings(Settings, meta["settings"]))
        spaces = meta["obs_dim"], arrays["action_low"], arrays["action_high"]
        without_replay = Agent(*spaces, replace(settings, buffer_size=1))
        policy = replace(without_replay.policy, settings=settings)
        files.fill(policy, (meta, arrays))
    return policy
