"""Deep Deterministic Policy Gradient (Lillicrap et al., 2015).

The critic Q(s, a; w) learns to predict the discounted return. The actor μ(s; θ) learns by
following the critic's slope in a. Read the target and the gradients, then `Agent`, whose methods
are the algorithm's steps in order, and then the loop, `interact`. `Scale` only deals with units.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import ddpg_io
from ddpg_io import DDPGError, PathLike, Spaces, check_finite, located, reward, setting
from nn import Adam, Array, Network, Penalty, Tanh, constant, mlp, polyak
from replay import Batch, Replay


@dataclass(frozen=True)
class Settings:
    """The agent's settings: default, allowed values, meaning. Each is also a flag of train.py.

    Where a type stands in place of the default, `__post_init__` works the default out.
    """

    seed: int = setting(0, "[0, inf)", "seed of the weights, noise, batches and environment")
    steps: int = setting(100_000, "[1, 1e12]", "environment steps, warm-up included")
    warmup: int = setting(int, "[0, inf)", "first steps, at random: min(2500, steps/10)")
    hidden: tuple[int, ...] = setting(tuple, "[1, inf)", "widths of the hidden layers: 64 64")
    critic_hidden: tuple[int, ...] = setting(tuple, "[1, inf)", "128 128, unless hidden is given")
    batch_size: int = setting(96, "[1, inf)", "transitions in each update, m")
    buffer_size: int = setting(1_000_000, "[1, inf)", "most transitions kept for replay")
    gamma: float = setting(float, "[0, 1]", "discount, γ: 1 − 1000/steps, within 0.98 to 0.995")
    tau: float = setting(0.04, "(0, 1]", "how far the targets move toward the networks, τ")
    target_every: int = setting(1, "[1, inf)", "updates between moves of the targets, C")
    actor_lr: float = setting(1.5e-3, "[0, inf)", "the actor's learning rate")
    critic_lr: float = setting(2e-3, "[0, inf)", "the critic's learning rate")
    critic_l2: float = setting(0.0, "[0, inf)", "l2 in the critic's penalty (l2/2)|w|²")
    noise: str = setting("pink", "pink|gaussian|ou", "exploration; ou is Ornstein-Uhlenbeck")
    noise_sigma: float = setting(0.75, "[0, inf)", "σ, the noise's initial size; actions span ±1")
    noise_theta: float = setting(0.15, "(0, 1]", "how fast ou noise returns to zero")
    # Additions to plain DDPG, as pink noise is. `--preset plain` turns them all off.
    normalize: bool = setting(True, "", "standardise observations and scale rewards")
    lr_decay: float = setting(0.5, "[0, 1]", "last share of the run, in which the rates fall to 0")
    noise_decay: float = setting(0.8, "[0, 1]", "share of σ that is gone after noise_steps")
    noise_steps: int = setting(int, "[1, inf)", "steps in which σ narrows: min(25000, steps)")
    n_step: int = setting(3, "[1, 100]", "real rewards in the target before it bootstraps")
    layer_norm: bool = setting(False, "", "normalise the critic's hidden layers")
    weight_decay: float = setting(0.05, "[0, 1]", "shrinks the critic's weights, times its rate")
    tanh_penalty: float = setting(1e-3, "[0, inf)", "cost on tanh's input, against saturation")

    def __post_init__(self) -> None:
        ddpg_io.check_settings(self)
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
                object.__setattr__(self, name, value)
        if self.warmup >= self.steps:
            raise DDPGError(f"warmup ({self.warmup}) must be less than steps ({self.steps})")


def join(s: Array, a: Array) -> Array:
    """The critic's input: the state on top of the action."""
    return np.concatenate((s, a))


def td_target(target_actor: Network, target_critic: Network, batch: Batch, gamma: float) -> Array:
    """y = r + γ (1 − terminated) Q(s′, μ(s′; θ′); w′), with γᵏ when s′ is k steps on."""
    q2 = target_critic(join(batch.s2, target_actor(batch.s2)))
    return batch.r + gamma**batch.k * (1 - batch.terminated) * q2


def critic_gradient(critic: Network, s: Array, a: Array, y: Array, l2: float) -> Array:
    """∇w of (1/m) Σ (Q(s, a; w) − y)² + (l2/2)|w|², with y held constant."""
    q, tape = critic.forward(join(s, a))
    grad = critic.param_gradient(tape, 2 / q.size * (q - y))
    return grad + l2 * critic.params if l2 else grad


def action_gradient(critic: Network, s: Array, a: Array) -> Array:
    """∇aQ(s, a): for each column, the direction in which a change of action raises Q fastest."""
    q, tape = critic.forward(join(s, a))
    return critic.input_gradient(tape, constant(1, q.shape, q.dtype))[len(s) :]


def actor_gradient(actor: Network, critic: Network, s: Array) -> Array:
    """∇θ of −(1/m) Σ Q(s, μ(s; θ)), which is −(1/m) Σ ∇θμ(s) · ∇aQ(s, a) at a = μ(s).

    The default actor has a `Penalty` layer, which adds (λ/m) Σ |z|² to this loss, for μ = tanh z.
    """
    m = s.shape[1]
    a, tape = actor.forward(s)  # a = μ(s)
    dq_da = action_gradient(critic, s, a)  # ∇aQ
    return actor.param_gradient(tape, -dq_da / m)  # −(1/m) Σ ∇θμ · ∇aQ


class Noise:
    """A sum of Ornstein-Uhlenbeck processes, x ← (1 − pull) x + ε. A pull of 1 is Gaussian noise.

    Pink noise sums a fast, a medium and a slow one, each with a third of a unit variance.
    """

    def __init__(self, dim: int, kind: str, theta: float) -> None:
        pulls = {"gaussian": [1.0], "ou": [theta], "pink": [1.0, 0.5, 0.03]}[kind]
        self.keep = 1 - np.array(pulls)[:, None]
        self.weights = np.sqrt((1 - self.keep[:, 0] ** 2) / 3) if kind == "pink" else np.ones(1)
        self.x = np.zeros((len(pulls), dim))

    def sample(self, rng: np.random.Generator) -> Array:
        self.x = self.keep * self.x + rng.standard_normal(self.x.shape)
        return self.weights.dot(self.x)

    def reset(self) -> None:
        self.x = np.zeros_like(self.x)


class Scale:
    """Statistics that free the networks from the environment's units. It starts as the identity.

    Rewards are divided and never shifted: a shift would change whether ending an episode is good.
    """

    def __init__(self, obs_dim: int) -> None:
        self.shift, self.gain = np.zeros((obs_dim, 1), "f4"), np.ones((obs_dim, 1), "f4")
        self.low, self.high = np.array(-3e38, "f4"), np.array(3e38, "f4")  # features are clipped
        self.reward, self.ceiling = 1.0, 1e-25  # the rewards' unit, and a reward that outdates it
        self.count = 0  # the step of the last fit
        self.kept: list[int] = []  # what fine-tuning keeps while it still serves; −1 is the reward

    def fit(self, raw: Batch, step: int) -> None:
        for i in range(len(raw.s)):
            x = raw.s[i].astype(float)
            if i in self.kept:
                if step < 50 or np.median(np.abs(x - self.shift[i]) * self.gain[i]) < self.high:
                    continue
                self.kept.remove(i)
            middle = np.median(x)
            gaps = np.sort(np.abs(x - middle))
            # Of the readings that differ from the median, distrust the farthest and 1% more.
            reach = gaps[max(0, len(x) - 2 - int(np.count_nonzero(gaps)) // 100)]
            self.shift[i] = x.clip(middle - reach, middle + reach).mean()
            # At 1.7, a uniform input has unit variance. What never varied is ignored.
            self.gain[i] = 1.7 / reach if reach > 1e-30 else 0
        size = float(np.sqrt(np.mean(np.square(raw.r / raw.k, dtype=float))))
        if size > 1e-35 and (-1 not in self.kept or np.abs(raw.r).max() >= self.ceiling):
            # Rewards of about a tenth keep Q near the size of a new network's outputs.
            self.reward, self.ceiling = 10 * size, 1e6 * size
        self.low[...], self.high[...], self.count = -5, 5, step

    def __call__(self, s: Array) -> Array:
        return np.minimum(np.maximum((s - self.shift) * self.gain, self.low), self.high)

    def batch(self, raw: Batch) -> Batch:
        """The replay keeps raw values, which never go stale. Here they take today's scale."""
        return Batch(self(raw.s), raw.a, raw.r / self.reward, self(raw.s2), raw.terminated, raw.k)


class Policy:
    """The actor and the critic, in the environment's units. `low` and `high` bound the action."""

    def __init__(
        self, obs_dim: int, low: ArrayLike, high: ArrayLike, settings: Settings | None = None
    ) -> None:
        self.settings = c = settings or Settings()
        self.spaces, self.scale, self.steps = Spaces(obs_dim, low, high), Scale(obs_dim), 0
        # [seed, 1], because Gymnasium turns the bare seed into the very same stream.
        act_dim, rng = self.spaces.act_dim, np.random.default_rng([c.seed, 1])
        # Last layers start within ±0.003, so the first actions and values are near zero.
        squash = [Penalty(c.tanh_penalty), Tanh()] if c.tanh_penalty else [Tanh()]
        self.actor = Network([*mlp([obs_dim, *c.hidden, act_dim], rng, 3e-3), *squash])
        self.critic = Network(
            mlp([obs_dim + act_dim, *c.critic_hidden, 1], rng, 3e-3, c.layer_norm)
        )

    def features(self, observation: ArrayLike) -> Array:
        """One observation as the networks see it: a scaled batch of one."""
        return self.scale(self.spaces.observation(observation).astype(np.float32)[:, None])

    def act(self, observation: ArrayLike) -> Array:
        """μ(s), with no noise, ready for `env.step`."""
        return self.spaces.to_env(self.actor(self.features(observation))[:, 0])

    def q(self, observation: ArrayLike, action: ArrayLike) -> float:
        """Q(s, a): the discounted return that the critic expects."""
        x = join(self.features(observation), self.spaces.from_env(action)[:, None])
        return float(self.critic(x)[0, 0]) * self.scale.reward

    def save(self, path: PathLike) -> None:
        """Save what a `Policy` has, and not what only an `Agent` needs."""
        bare = Policy(self.spaces.obs_dim, self.spaces.low, self.spaces.high, self.settings)
        ddpg_io.write(path, self, vars(bare))


class Agent(Policy):
    """A policy that learns. At each step, call `explore`, `remember` and `update`."""

    def __init__(
        self, obs_dim: int, low: ArrayLike, high: ArrayLike, settings: Settings | None = None
    ) -> None:
        super().__init__(obs_dim, low, high, settings)
        c, act_dim = self.settings, self.spaces.act_dim
        self.target_actor, self.target_critic = deepcopy(self.actor), deepcopy(self.critic)
        self.actor_adam, self.critic_adam = Adam(self.actor.params), Adam(self.critic.params)
        self.noise = Noise(act_dim, c.noise, c.noise_theta)
        self.replay = Replay(min(c.buffer_size, c.steps), obs_dim, act_dim)
        self.rng = np.random.default_rng([c.seed, 2])
        self.episode_steps = self.updates = 0

    def explore(self, observation: ArrayLike) -> Array:
        """Step 1: a = clip(μ(s) + σ noise), or a random action during the warm-up."""
        c = self.settings
        if self.steps < c.warmup:
            return self.spaces.to_env(self.rng.uniform(-1, 1, self.spaces.act_dim))
        sigma = c.noise_sigma * (1 - c.noise_decay * min(1, self.steps / c.noise_steps))
        a = self.actor(self.features(observation))[:, 0]
        return self.spaces.to_env(a + sigma * self.noise.sample(self.rng))  # `to_env` clips

    def remember(
        self, s: ArrayLike, a: ArrayLike, r: float, s2: ArrayLike, terminated: bool, truncated: bool
    ) -> None:
        """Step 2: store what happened. A time limit ends the episode, but not its value."""
        c, scale = self.settings, self.scale
        if self.steps >= c.steps:  # the learning rates have fallen to zero
            raise DDPGError("the agent has taken all its steps: raise Settings.steps")
        s, a, r, s2 = self.spaces.transition(s, a, r, s2, terminated, truncated)
        self.replay.add(s, a, r, s2, terminated)
        if c.n_step > 1:
            self.replay.lengthen(min(self.episode_steps, c.n_step - 1), c.gamma)
        self.steps += 1
        self.episode_steps += 1
        # The scale rests for the second half of the run, so that the networks can settle on it.
        stale = 1.1 * scale.count <= self.steps <= max(c.steps / 2, c.warmup + 1)
        if c.normalize and (stale or abs(r) > scale.ceiling):
            scale.fit(self.replay.everything(), self.steps)
        if terminated or truncated:
            self.end_episode()

    def end_episode(self) -> None:
        self.noise.reset()
        self.episode_steps = 0

    @np.errstate(over="ignore", invalid="ignore")  # divergence gets one error, from `check_finite`
    def update(self) -> None:
        """Steps 3 to 7: learn from one batch, once the warm-up is over."""
        c = self.settings
        if self.steps <= c.warmup:
            return
        # 3. Sample m transitions.
        batch = self.scale.batch(self.replay.sample(c.batch_size, self.rng))
        # 4. Ask the target networks what each one is worth.
        y = td_target(self.target_actor, self.target_critic, batch, c.gamma)
        # 5. Move the critic toward that.
        dw = critic_gradient(self.critic, batch.s, batch.a, y, c.critic_l2)
        self.critic_adam.step(self.critic.params, dw, self.decay() * c.critic_lr, c.weight_decay)
        # 6. Move the actor up the critic's slope.
        dtheta = actor_gradient(self.actor, self.critic, batch.s)
        self.actor_adam.step(self.actor.params, dtheta, self.decay() * c.actor_lr)
        # 7. Let the target networks follow, slowly.
        self.updates += 1
        if self.updates % c.target_every == 0:
            polyak(self.target_critic.params, self.critic.params, c.tau)
            polyak(self.target_actor.params, self.actor.params, c.tau)
        check_finite(self.steps, critic=dw, actor=dtheta)

    def decay(self) -> float:
        """The learning rates' factor: 1, and then falling to 0 over the end of the run."""
        c = self.settings
        return min(1, (1 - (self.steps - 1) / c.steps) / c.lr_decay) if c.lr_decay else 1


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
    """The whole algorithm: train `agent` in a Gymnasium environment, and yield each step."""
    observe, steps = agent.spaces.observation, agent.settings.steps
    # Each episode has its own seed, far from evaluation's, so no other use of `env` affects it.
    offset = int(np.random.default_rng([agent.settings.seed, 3]).integers(2**30))
    with located(lambda: f"step {agent.steps + 1}"):
        while agent.steps < steps:
            agent.end_episode()  # 8. start afresh, even if the last episode was broken off
            observation, _ = env.reset(seed=2**30 + (offset + agent.steps) % 2**30)
            s, terminated, truncated = observe(observation), False, False
            while not (terminated or truncated or agent.steps == steps):
                a = agent.explore(s)  # 1. act, with noise
                observation, r, terminated, truncated, info = env.step(a.copy())
                s2 = observe(observation)
                agent.remember(s, a, r, s2, terminated, truncated)  # 2. store
                agent.update()  # 3–7. sample, TD target, critic, actor, target networks
                yield Step(s, a, reward(r), s2, terminated, truncated, info)
                s = s2


def load(path: PathLike) -> Policy:
    """Open a saved policy or checkpoint. Nothing that the file names is imported or run."""
    with ddpg_io.read(path) as (meta, arrays):
        bounds = arrays["action_low"], arrays["action_high"]
        policy = Policy(meta["obs_dim"], *bounds, Settings(**meta["settings"]))
        ddpg_io.fill(policy, (meta, arrays))
    return policy
