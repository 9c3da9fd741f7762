"""Deep Deterministic Policy Gradient (Lillicrap et al., 2015).

The critic Q(s, a; w) learns to predict the discounted return. The actor μ(s; θ) learns by
following the critic's slope in a. Read the target and the gradients, and then `Agent`, whose
methods are the algorithm's steps in order. `Scale` and `Policy` only deal with units.
"""

import math
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ddpg_tools import archive
from ddpg_tools.actions import ActionBox
from ddpg_tools.checks import check_finite, check_settings, check_transition, setting, vector
from ddpg_tools.files import PathLike
from nn import Adam, Array, Network, Penalty, Tanh, constant, mlp, polyak
from replay import Batch, Replay


@dataclass(frozen=True)
class Settings:
    """The agent's settings: default, allowed values, meaning. Each is also a flag of train.py."""

    seed: int = setting(0, "[0, inf)", "seed of the weights, noise, batches and environment")
    steps: int = setting(15_000, "[1, 1e12]", "environment steps, warm-up included")
    warmup: int = setting(500, "[0, inf)", "first steps, with random actions and no learning")
    hidden: tuple[int, ...] = setting((64, 64), "[1, inf)", "widths of the hidden layers")
    batch_size: int = setting(128, "[1, inf)", "transitions in each update, m")
    buffer_size: int = setting(1_000_000, "[1, inf)", "most transitions kept for replay")
    gamma: float = setting(0.99, "[0, 1]", "discount, γ")
    tau: float = setting(0.01, "(0, 1]", "how far the targets move toward the networks, τ")
    target_every: int = setting(1, "[1, inf)", "updates between moves of the targets, C")
    actor_lr: float = setting(1e-3, "[0, inf)", "the actor's learning rate")
    critic_lr: float = setting(2e-3, "[0, inf)", "the critic's learning rate")
    critic_l2: float = setting(0.0, "[0, inf)", "λ in the critic's penalty (λ/2)|w|²")
    noise: str = setting("gaussian", "gaussian|ou", "exploration noise; ou is Ornstein-Uhlenbeck")
    noise_sigma: float = setting(0.1, "[0, inf)", "each step's fresh noise; actions span ±1")
    noise_theta: float = setting(0.15, "(0, 1]", "how fast ou noise returns to zero")
    # Additions to plain DDPG. `--preset plain` turns them all off.
    normalize: bool = setting(True, "", "standardise observations and scale rewards")
    lr_decay: float = setting(0.5, "[0, 1]", "last share of the run, in which the rates fall to 0")
    n_step: int = setting(1, "[1, 100]", "real rewards in the target before it bootstraps")
    layer_norm: bool = setting(False, "", "normalise the critic's hidden layers")
    tanh_penalty: float = setting(1e-3, "[0, inf)", "cost on tanh's input, against saturation")

    def __post_init__(self) -> None:
        check_settings(self)


def join(s: Array, a: Array) -> Array:
    """The critic's input: the state on top of the action."""
    return np.concatenate((s, a))


def td_target(target_actor: Network, target_critic: Network, batch: Batch, gamma: float) -> Array:
    """y = r + γ (1 − terminated) Q(s′, μ(s′; θ′); w′), with γᵏ when s′ is k steps on."""
    q2 = target_critic(join(batch.s2, target_actor(batch.s2)))
    return batch.r + gamma**batch.k * (1 - batch.terminated) * q2


def critic_gradient(critic: Network, s: Array, a: Array, y: Array, l2: float) -> Array:
    """∇w of (1/m) Σ (Q(s, a; w) − y)² + (λ/2)|w|², with y held constant."""
    q, tape = critic.forward(join(s, a))
    grad = critic.param_gradient(tape, 2 / q.size * (q - y))
    return grad + l2 * critic.params if l2 else grad


def action_gradient(critic: Network, s: Array, a: Array) -> Array:
    """∇aQ(s, a): for each column, the direction in which a change of action raises Q fastest."""
    q, tape = critic.forward(join(s, a))
    return critic.input_gradient(tape, constant(1, q.shape, q.dtype))[len(s) :]


def actor_gradient(actor: Network, critic: Network, s: Array) -> Array:
    """∇θ of −(1/m) Σ Q(s, μ(s; θ)), which is −(1/m) Σ ∇θμ(s) · ∇aQ(s, a) at a = μ(s)."""
    m = s.shape[1]
    a, tape = actor.forward(s)  # a = μ(s)
    dq_da = action_gradient(critic, s, a)  # ∇aQ
    return actor.param_gradient(tape, -dq_da / m)  # −(1/m) Σ ∇θμ · ∇aQ


class Noise:
    """Ornstein-Uhlenbeck noise, x ← (1 − pull) x + σε. A pull of 1 makes it Gaussian noise."""

    def __init__(self, dim: int, sigma: float, pull: float) -> None:
        self.x, self.sigma, self.pull = np.zeros(dim), sigma, pull

    def sample(self, rng: np.random.Generator) -> Array:
        self.x = (1 - self.pull) * self.x + rng.normal(0, self.sigma, len(self.x))
        return self.x

    def reset(self) -> None:
        self.x = np.zeros_like(self.x)


class Scale:
    """Running statistics that free the networks from the environment's units.

    Rewards are divided by their root mean square and never shifted: a shift would change
    whether ending an episode is good or bad.
    """

    def __init__(self, obs_dim: int) -> None:
        self.count = self.reward_square = 0.0
        self.mean, self.var = np.zeros(obs_dim), np.ones(obs_dim)  # until `add`, the identity
        self.refresh()

    def add(self, s: Array, r: float, weight: float = 1) -> None:
        self.count += weight
        share, gap = weight / self.count, s - self.mean
        self.mean += share * gap
        self.var = (1 - share) * (self.var + share * gap * gap)
        self.reward_square += share * (r * r - self.reward_square)
        self.refresh()

    def refresh(self) -> None:
        gain = np.sqrt(self.var) / (self.var + 1e-60)  # 1/σ, but 0 for what has never varied
        self.shift, self.gain = np.array((self.mean, gain), np.float32)[..., None]
        self.reward = math.sqrt(self.reward_square) or 1.0

    def __call__(self, s: Array) -> Array:
        return ((s - self.shift) * self.gain).clip(-10, 10) if self.count else s

    def batch(self, raw: Batch) -> Batch:
        """The replay keeps raw values, which never go stale. Here they take today's scale."""
        return Batch(self(raw.s), raw.a, raw.r / self.reward, self(raw.s2), raw.terminated, raw.k)


class Policy:
    """The actor and the critic, in the environment's units. `low` and `high` bound the action."""

    def __init__(
        self, obs_dim: int, low: ArrayLike, high: ArrayLike, settings: Settings | None = None
    ) -> None:
        self.settings = c = settings or Settings()
        self.obs_dim, self.box, self.scale = int(obs_dim), ActionBox(low, high), Scale(obs_dim)
        # Spawned, because Gymnasium turns the same seed into the very stream `default_rng` gives.
        self.rng = rng = np.random.default_rng(c.seed).spawn(1)[0]
        # Last layers start within ±0.003, so the first actions and values are near zero.
        # `Penalty` adds its own term to the actor's loss, as the gradient passes back through it.
        squash = [Penalty(c.tanh_penalty), Tanh()] if c.tanh_penalty else [Tanh()]
        self.actor = Network([*mlp([obs_dim, *c.hidden, self.box.dim], rng, 3e-3), *squash])
        self.critic = Network(mlp([obs_dim + self.box.dim, *c.hidden, 1], rng, 3e-3, c.layer_norm))

    def features(self, observation: ArrayLike) -> Array:
        """One observation as the networks see it: a scaled batch of one."""
        return self.scale(
            vector(observation, self.obs_dim, "observation").astype(np.float32)[:, None]
        )

    def act(self, observation: ArrayLike) -> Array:
        """μ(s), with no noise, ready for `env.step`."""
        return self.box.to_env(self.actor(self.features(observation))[:, 0])

    def q(self, observation: ArrayLike, action: ArrayLike) -> float:
        """Q(s, a): the discounted return that the critic expects."""
        x = join(self.features(observation), self.box.from_env(action)[:, None])
        return float(self.critic(x)[0, 0]) * self.scale.reward

    def save(self, path: PathLike) -> None:
        archive.save_policy(path, self)


class Agent(Policy):
    """A policy that learns. At each step, call `explore`, `remember` and `update`."""

    def __init__(
        self, obs_dim: int, low: ArrayLike, high: ArrayLike, settings: Settings | None = None
    ) -> None:
        super().__init__(obs_dim, low, high, settings)
        c = self.settings
        self.target_actor, self.target_critic = deepcopy(self.actor), deepcopy(self.critic)
        self.actor_adam, self.critic_adam = Adam(self.actor.params), Adam(self.critic.params)
        self.noise = Noise(self.box.dim, c.noise_sigma, c.noise_theta if c.noise == "ou" else 1)
        self.replay = Replay(min(c.buffer_size, c.steps), obs_dim, self.box.dim)
        self.steps = self.episode_steps = self.updates = 0

    def explore(self, observation: ArrayLike) -> Array:
        """Step 1: a = clip(μ(s) + noise), or a uniformly random action during the warm-up."""
        if self.steps < self.settings.warmup:
            return self.box.to_env(self.rng.uniform(-1, 1, self.box.dim))
        a = self.actor(self.features(observation))[:, 0]
        return self.box.to_env(a + self.noise.sample(self.rng))  # `to_env` clips

    def remember(
        self, s: ArrayLike, a: ArrayLike, r: float, s2: ArrayLike, terminated: bool, truncated: bool
    ) -> None:
        """Step 2: store what happened. A time limit ends the episode, but not its value."""
        c = self.settings
        s, r, s2 = check_transition(s, r, s2, self.obs_dim, steps_left=c.steps - self.steps)
        self.replay.add(s, self.box.from_env(a), r, s2, terminated)
        if c.n_step > 1:
            self.replay.lengthen(min(self.episode_steps, c.n_step - 1), c.gamma)
        self.steps += 1
        self.episode_steps += 1
        if c.normalize:  # the scale must come to rest before the networks do, or they cannot follow
            self.scale.add(s, r, weight=self.decay() ** 2)
        if terminated or truncated:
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
        self.critic_adam.step(self.critic.params, dw, self.decay() * c.critic_lr)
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


def load(path: PathLike) -> Policy:
    """Open a saved policy or checkpoint. Nothing that the file names is imported or run."""
    with archive.read(path) as (meta, saved):
        bounds = saved["action_low"], saved["action_high"]
        policy = Policy(meta["obs_dim"], *bounds, Settings(**meta["settings"]))
        archive.fill_policy(policy, meta, saved)
    return policy
