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
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddpg_io import checks, disk, errors, files, stepping
from ddpg_io.settings import automatic, checked_settings, setting
from ddpg_scale import InputScale, LogValueScale, ValueScale, gap_to_best
from nn import Adam, Array, LayerNorm, Network, Tanh, constant, mlp, polyak
from replay import Batch, Replay, columns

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


class EpisodeReplay(Replay):
    """A replay that knows how its rows form episodes, and the range of all rewards so far."""

    def __init__(self, capacity: int, obs_dim: int, act_dim: int) -> None:
        super().__init__(capacity, obs_dim, act_dim)
        self.continues = np.zeros(capacity, bool)  # whether the next row is this row's next step
        self.age = np.zeros(capacity, np.int32)  # the steps before this one in its episode
        self.worst, self.best, self.any_terminated = 3e38, -3e38, False

    def note_newest(self, age: int) -> None:
        row = (self.added - 1) % len(self.s)
        # A caller may step several environments in turn, so s must also be the last s2.
        self.continues[row - 1] = age and self.s[row].tobytes() == self.s2[row - 1].tobytes()
        self.continues[row], self.age[row], r = False, age, self.r.item(row)
        self.worst, self.best = min(self.worst, r), max(self.best, r)
        self.any_terminated |= self.terminated.item(row) > 0

    def n_step_batch(self, rows: Array, n: int, gamma: float) -> tuple[Batch, float | Array]:
        """Transitions that span n steps, so that rewards travel back faster, and their discounts.

        r is r₀ + γ r₁ + … + γᵏ⁻¹ rₖ₋₁ and the discount γᵏ, for k = n or until the episode ends.
        """
        if n == 1:
            return self.batch(rows), gamma
        later = rows + np.arange(1, n)[:, None]  # (n − 1, m)
        counts = np.logical_and.accumulate(self.continues.take(later - 1, mode="wrap"))
        rewards = self.r.take(later, mode="wrap") * counts
        r = columns(self.r, rows) + (gamma ** np.arange(1, n)).dot(rewards)
        last = (rows + (more_steps := counts.sum(axis=0))) % len(self.s)
        s, a, s2 = columns(self.s, rows), columns(self.a, rows), columns(self.s2, last)
        return Batch(s, a, r, s2, columns(self.terminated, last)), gamma ** (1 + more_steps)

    def gaps(self, rows: Array) -> Array:
        """How far the rewards in these rows fall short of the best so far."""
        return self.best - self.r[rows, 0].astype(float)

    def possible_values(self, gamma: float) -> tuple[float, float]:
        """The range of any return made of the rewards so far. They justify no other Q′."""
        horizon = 1 / max(1 - gamma, 1e-9)
        shortest = 1 if self.any_terminated else horizon
        ends = [r * steps for r in (self.worst, self.best) for steps in (shortest, horizon)]
        return min(ends), max(ends)


class RunawayFilter:
    """Finds the steps in which an unstable plant has run away. They would swamp all the others.

    It judges a step by the rewards before it and never by its own, which would bias Q.
    """

    def __init__(self) -> None:
        self.floor = -3e38  # a reward below this is out of all proportion to a good episode's
        self.kept_share = 1.0

    def fit(self, replay: EpisodeReplay, early: bool) -> Array:
        """Set the floor, and return the rows that are not runaways."""
        rows = np.arange(len(replay))
        gaps, starts = replay.gaps(rows), rows[replay.age[rows] == 0]
        if len(starts) and gaps.any():
            usual = max(np.median(gaps[starts]), np.quantile(gaps[gaps > 0], 0.05))
            if not early:  # by now, a cost that nearly every episode has is part of the task
                usual = max(usual, np.quantile(np.maximum.reduceat(gaps, starts), 0.1))
            self.floor = max(float(replay.best - 30 * usual), -3e38)
        kept = rows[~self.suspects(replay, rows)]
        self.kept_share = max(len(kept) / len(rows), 0.05)
        return kept if len(kept) else rows

    def suspects(self, replay: EpisodeReplay, rows: Array) -> Array:
        """Whether the rewards were below the floor both one step and five steps earlier."""
        before = replay.r.take([rows - 1, rows - 5], mode="wrap")
        return (before.max(axis=0) < self.floor) & (replay.age[rows] >= 5)

    def replace(
        self, rows: Array, replay: EpisodeReplay, scale: InputScale, rng: np.random.Generator
    ) -> Array:
        """As many rows, with no suspect whose state is also too far out for the networks to see."""
        if replay.worst >= self.floor:
            return rows
        more = replay.draw(int(len(rows) * (1 / self.kept_share - 1)), rng)
        drawn = np.concatenate((rows, more))
        far = self.suspects(replay, drawn)
        far[far] = np.abs(scale(columns(replay.s, drawn[far]))).max(axis=0) >= scale.high
        return rows if far.all() else np.resize(drawn[~far], len(rows))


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


def log_critic_gradient(
    critic: Network, s: Array, a: Array, y: Array, value: LogValueScale
) -> Array:
    """∇w of (1/m) Σ (Q − y)² / (dQ/dz)², with y and the divisor held constant.

    The divisor makes the error relative where costs are large. It depends on the prediction and
    not on y, so the best Q is still the mean of y, and a rare loss counts in full.
    """
    z, tape = critic.forward(join(s, a))
    error = ((value.q(z) - y) / value.slope(z)).clip(-1e6, 1e6)  # or it overflows
    return critic.param_gradient(tape, (2 / z.size * error).astype(z.dtype))


def penalised_actor_gradient(actor: Network, critic: Network, s: Array, weight: float) -> Array:
    """∇θ of the actor's loss plus (weight/m) Σ |u|², where μ = tanh u.

    The penalty keeps tanh from saturating, where its slope vanishes and Q cannot steer the actor.
    """
    m = s.shape[1]
    a, (*tape, u) = actor.forward(s)  # the last layer is Tanh, whose tape is its input
    du = actor.layers[-1].backward(u, -action_gradient(critic, s, a) / m)
    return actor.param_gradient(tape, du + 2 * weight / m * u)


def with_layer_norm(network: Network) -> Network:
    """The network with its hidden layers normalised, which bounds Q on actions never tried."""
    *hidden, last = network.layers
    layers = [x for layer in hidden for x in ([layer, LayerNorm()] if layer.params else [layer])]
    return Network([*layers, last])


class Agent(DDPG):
    """DDPG with the additions that `settings` turns on, and with checks on what it is given."""

    replay: EpisodeReplay

    def __init__(
        self, obs_dim: int, low: ArrayLike, high: ArrayLike, settings: "Settings | None" = None
    ) -> None:
        self.settings = c = settings or Settings()
        self.spaces = spaces = checks.Spaces(obs_dim, low, high)
        plain = {f.name: getattr(c, f.name) for f in fields(DDPG) if hasattr(c, f.name)}
        plain["buffer_size"] = min(c.buffer_size, c.steps)
        super().__init__(spaces.obs_dim, spaces.low, spaces.high, **plain)
        del self.replay  # so that the two are never in memory together
        self.replay = EpisodeReplay(self.buffer_size, spaces.obs_dim, spaces.act_dim)
        if c.layer_norm:
            self.critic, self.target_critic = (with_layer_norm(self.critic) for _ in range(2))
        self.noise_process = CorrelatedNoise(spaces.act_dim, c.noise, c.noise_theta)
        self.runaways, self.rare_costs = RunawayFilter(), RareCosts()
        self.scale = InputScale(spaces.obs_dim)
        self.value = LogValueScale() if c.normalize and c.log_costs else ValueScale()
        self.next_fit = c.warmup  # the step at which the scales are fitted
        self.fitted_range: float | None = None  # of the rewards, at the last fit
        self.relative_gap = 1.0  # `gap_to_best` over the rewards' spread: small when near the best
        self.episode_steps, self.noise_factor, self.n_step = 0, 1.0, c.n_step
        self.env_random_state = ""  # `interact` notes it between episodes, for an exact resume
        self.backlog = 0  # the steps past the warm-up that were stored before the first update

    @property
    def steps(self) -> int:
        return self.replay.added

    def mu(self, s: ArrayLike) -> Array:
        return super().mu(self.scale.features(self.spaces.observation(s)))

    def noise(self) -> Array:
        """The noise starts wide, to find rewards, and narrows, to refine the actions.

        Near the best rewards, the right size depends on the task. So after a fifth of the run, each
        episode (or 1,000 steps) multiplies it by a random factor between `relative_gap` and 1.
        """
        c = self.settings
        sigma = c.noise_sigma * (1 - c.noise_decay * min(1, self.steps / c.noise_steps))
        if c.refine and self.episode_steps % 1000 == 0 and self.steps >= c.steps / 5:
            self.noise_factor = max(self.relative_gap, 0.01) ** self.rng.random()
        return self.noise_factor * sigma * self.noise_process.sample(self.rng)

    def explore(self, s: ArrayLike) -> Array:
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
        self.replay.note_newest(self.episode_steps)
        self.episode_steps += 1
        if c.normalize and self.fit_is_due():
            self.fit()
        if terminated or truncated:
            self.end_episode()

    def fit_is_due(self) -> bool:
        """Whenever the steps have grown by a tenth, or the rewards' range a thousandfold."""
        too_late = self.scale.fitted and self.steps > 0.85 * self.settings.steps  # to relearn
        reward_range = self.replay.best - self.replay.worst
        surprised = self.fitted_range is not None and reward_range > 1000 * self.fitted_range
        return surprised or (self.steps >= self.next_fit and not too_late)

    def fit(self) -> None:
        """Fit to the replay all that depends on the task's units."""
        c, replay, rows = self.settings, self.replay, np.arange(len(self.replay))
        r, terminated = replay.r[rows, 0].astype(float), replay.terminated[rows, 0].astype(float)
        if c.skip_runaways:
            rows = self.runaways.fit(replay, early=self.steps < c.steps / 2)
        if c.spread_rare_costs and c.batch_size > 1:
            self.rare_costs.fit(replay, rows)
        networks = self.actor, self.critic, self.target_actor, self.target_critic
        self.scale.fit(replay.s, rows, networks if self.scale.fitted and self.steps >= 100 else ())
        self.value.fit(r[rows], terminated[rows], replay.age[rows] == 0, self.gamma)
        # A bonus or a fine for ending says nothing about how precise the actions must be.
        gap, spread = gap_to_best(r[rows]), float(np.std(r[terminated == terminated.min()]))
        self.relative_gap = gap / spread if c.refine and 0 < gap < spread else 1.0
        # The noise in a target's later steps biases it. That is not worth it near the best rewards,
        # or when a time limit of under 100 steps leaves rewards only a short way to travel.
        short = not replay.any_terminated and replay.age.max() < min(99, self.steps - 1)
        self.n_step = 1 if c.refine and (short or self.relative_gap < 0.6) else c.n_step
        self.next_fit, self.fitted_range = int(1.1 * self.steps), replay.best - replay.worst

    def end_episode(self) -> None:
        self.noise_process.reset()
        self.episode_steps = 0

    @np.errstate(over="ignore", invalid="ignore")  # divergence gets one error, from `finite`
    def update(self) -> None:
        """The learning rates fall to zero over the end of the run, so that the policy settles."""
        c = self.settings
        if not self.updates:
            self.backlog = self.steps - 1 - c.warmup
        if c.lr_decay and self.updates > self.backlog == c.steps - 1 - c.warmup:
            raise errors.DDPGError("the learning rates have fallen to zero: raise Settings.steps")
        done = self.steps - 1 - max(self.backlog - self.updates, 0)
        share = min(1, (1 - done / c.steps) / c.lr_decay) if c.lr_decay else 1
        self.critic_lr, self.actor_lr = share * c.critic_lr, share * c.actor_lr
        if self.updates % c.actor_every:  # the critic needs more steps than the actor does
            self.actor_lr = 0
        super().update()

    def examples(self, rows: Array) -> tuple[Array, Array, Array]:
        """s, a and y for a batch, with any runaways replaced and a rare cost put in."""
        rows, weights = self.runaways.replace(rows, self.replay, self.scale, self.rng), None
        if self.rare_costs.rows:
            rows, weights = self.rare_costs.include(rows, self.rng)
        b, discount = self.replay.n_step_batch(rows, self.n_step, self.gamma)
        b = Batch(self.scale(b.s), b.a, b.r, self.scale(b.s2), b.terminated)
        y = td_target(self.target_actor, self.target_q, b, discount)
        if weights is not None:  # moving y toward Q multiplies the error, Q − y, by the weight
            y = weights * y + (1 - weights) * self.value.q(self.critic(join(b.s, b.a)))
        return b.s, b.a, y

    def target_q(self, x: Array) -> Array:
        q = self.value.q(self.target_critic(x))
        if self.settings.clip_values and self.fitted_range is not None:
            return q.clip(*self.replay.possible_values(self.gamma))
        return q

    def critic_gradient(self, s: Array, a: Array, y: Array) -> Array:
        c = self.settings
        if isinstance(self.value, LogValueScale):
            dw = log_critic_gradient(self.critic, s, a, y, self.value)
        else:
            dw = super().critic_gradient(s, a, (y / self.value.unit).astype(s.dtype))
        if c.critic_l2:
            dw += c.critic_l2 * self.critic.params
        if c.weight_decay:  # so that early errors fade
            self.critic.params *= 1 - self.critic_lr * c.weight_decay
        return checks.finite(dw, "critic")

    def actor_gradient(self, s: Array) -> Array:
        if weight := self.settings.tanh_penalty * max(self.relative_gap, 0.1):
            gradient = penalised_actor_gradient(self.actor, self.critic, s, weight)
        else:
            gradient = super().actor_gradient(s)
        return checks.finite(gradient, "actor")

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

    settings: "Settings"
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
        x = join(self.scale.features(self.spaces.observation(s)), a)
        return self.value.q(self.critic(x)).item()

    def save(self, path: disk.PathLike) -> None:
        files.write(path, self)


@dataclass(frozen=True)
class Settings:
    """The agent's settings: default, allowed values, meaning. Each is also a flag of train.py.

    `__post_init__` works out the automatic ones.
    """

    seed: int = setting(0, "[0, inf)", "seed of the weights, noise, batches and environment")
    steps: int = setting(100_000, "[1, 1e12]", "environment steps, warm-up included")
    warmup: int = automatic(int, "[0, inf)", "first steps, at random: min(2500, steps/10)")
    hidden: tuple[int, ...] = automatic(tuple, "[1, inf)", "widths of the hidden layers: 64 64")
    critic_hidden: tuple[int, ...] = automatic(tuple, "[1, inf)", "128 128, unless hidden is given")
    batch_size: int = setting(96, "[1, inf)", "transitions in each update, m")
    buffer_size: int = setting(1_000_000, "[1, inf)", "most transitions kept for replay")
    gamma: float = automatic(float, "[0, 1]", "discount, γ: 1 − 1000/steps, within 0.98 to 0.995")
    tau: float = setting(0.04, "(0, 1]", "how far the target networks move each time, τ")
    target_every: int = setting(1, "[1, inf)", "updates between moves of the target networks")
    actor_lr: float = setting(2e-3, "[0, inf)", "the actor's learning rate")
    critic_lr: float = setting(2e-3, "[0, inf)", "the critic's learning rate")
    critic_l2: float = setting(0.0, "[0, inf)", "l2 in the critic's penalty (l2/2)|w|²")
    noise: str = setting("pink", "pink|gaussian|ou", "exploration; ou is Ornstein-Uhlenbeck")
    noise_sigma: float = setting(
        0.75, "[0, inf)", "σ at first; actions span ±1; default ou is 1.9 σ"
    )
    noise_theta: float = setting(0.15, "(0, 1]", "how fast ou noise returns to zero")
    # Additions to plain DDPG, as pink noise is. `--preset plain` turns them all off.
    normalize: bool = setting(True, "", "standardise observations and scale rewards")
    lr_decay: float = setting(0.5, "[0, 1]", "last share of the run, in which the rates fall to 0")
    noise_decay: float = setting(0.8, "[0, 1]", "share of σ that is gone after noise_steps")
    noise_steps: int = automatic(int, "[1, inf)", "steps in which σ narrows: min(25000, steps)")
    n_step: int = setting(3, "[1, 100]", "real rewards in the target, before Q′ stands in")
    layer_norm: bool = setting(False, "", "normalise the critic's hidden layers")
    weight_decay: float = setting(0.05, "[0, 1]", "shrinks the critic's weights, times its rate")
    actor_every: int = setting(2, "[1, inf)", "updates between steps of the actor")
    log_costs: bool = setting(True, "", "the critic learns the logarithm of large costs")
    clip_values: bool = setting(True, "", "keep Q′ within what the rewards so far can sum to")
    skip_runaways: bool = setting(True, "", "do not learn from states that have run away")
    spread_rare_costs: bool = setting(True, "", "spread a rare, huge cost over all the batches")
    refine: bool = setting(True, "", "near the best rewards, use less noise, n_step and penalty")
    tanh_penalty: float = setting(1e-3, "[0, inf)", "cost on tanh's input, against saturation")

    def __post_init__(self) -> None:
        vars(self).update(checked_settings(self, vars(self)))
        defaults = {
            "warmup": min(2500, self.steps // 10),
            "hidden": (64, 64),
            "critic_hidden": (128, 128) if self.hidden is None else self.hidden,
            # More experience can support a longer view: γ looks about 1/(1 − γ) steps ahead.
            "gamma": round(min(max(1 - 1000 / self.steps, 0.98), 0.995), 4),
            "noise_steps": min(25_000, self.steps),
        }
        for name, value in defaults.items():
            if getattr(self, name) is None:
                vars(self)[name] = value
        if self.warmup >= self.steps:
            raise errors.DDPGError(f"warmup ({self.warmup}) must be less than steps ({self.steps})")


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
            agent.end_episode()  # 8. start afresh, even if the last episode was broken off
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
