"""Deep Deterministic Policy Gradient (Lillicrap et al., 2015).

The actor μ(s; θ) chooses an action. The critic Q(s, a; w) predicts the discounted sum of the
rewards that follow it. θ′ and w′ are slow copies of their weights. For a batch of m transitions:

    target   y = r + γ (1 − terminated) Q(s′, μ(s′; θ′); w′)
    critic   w descends (1/m) Σ (Q(s, a; w) − y)²
    actor    θ descends −(1/m) Σ Q(s, μ(s; θ); w)
    copies   w′ ← τ w + (1 − τ) w′, and θ′ likewise
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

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
        self.template = np.array(np.multiply(low, 1.0))  # has an action's shape and float type
        self.free = np.less(low, high)  # a dimension with low = high is hidden from the networks
        self.low = np.array(low, float)[self.free]
        self.high = np.array(high, float)[self.free]
        self.middle = (self.high + self.low) / 2
        self.half = (self.high - self.low) / 2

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
        n, d = self.obs_dim, len(self.bounds.low)
        # The 1 and the 2 make these generators differ from that of `env.reset(seed=seed)`.
        weights_rng = np.random.default_rng([self.seed, 1])
        self.rng = np.random.default_rng([self.seed, 2])
        # Last layers start within ±0.003, so the first actions and values are near zero.
        self.actor = Network([*mlp([n, *self.hidden, d], weights_rng, 3e-3), Tanh()])
        self.critic = Network(mlp([n + d, *self.critic_hidden, 1], weights_rng, 3e-3))
        self.target_actor = deepcopy(self.actor)
        self.target_critic = deepcopy(self.critic)
        self.actor_adam = Adam(self.actor.params)
        self.critic_adam = Adam(self.critic.params)
        self.replay = Replay(self.buffer_size, n, d)
        self.updates = 0

    def mu(self, s: ArrayLike) -> Array:
        """μ(s) for one state, from −1 to 1."""
        return self.actor(np.asarray(s, np.float32).reshape(-1, 1))[:, 0]

    def act(self, s: ArrayLike) -> Array:
        """μ(s) with no noise, ready for `env.step`."""
        return self.bounds.to_env(self.mu(s))

    def explore(self, s: ArrayLike) -> Array:
        """Step 1: a = clip(μ(s) + noise), or a random action during the warm-up."""
        if self.acts_at_random():
            return self.bounds.to_env(self.rng.uniform(-1, 1, len(self.bounds.low)))
        return self.bounds.to_env(self.mu(s) + self.noise())

    def acts_at_random(self) -> bool:
        return self.replay.added < self.warmup

    def noise(self) -> Array:
        return self.noise_sigma * self.rng.standard_normal(len(self.bounds.low))

    def remember(
        self, s: ArrayLike, a: ArrayLike, r: float, s2: ArrayLike, terminated: bool, truncated: bool
    ) -> None:
        """Step 2: store what happened. `truncated` is left out, as s2 still has a future then."""
        self.replay.add(s, self.bounds.from_env(a), r, s2, terminated)

    def update(self) -> None:
        """Steps 3 to 7: learn from one batch, once the warm-up is over."""
        if self.replay.added <= self.warmup:
            return
        batch = self.sample()
        y = self.target_values(self.target_actor, self.target_critic, batch, self.gamma)
        self.update_critic(self.critic, batch, y, self.critic_lr)
        self.update_actor(self.actor, batch, self.actor_lr)
        self.updates += 1
        if self.updates % self.target_every == 0:
            self.update_target_networks()

    def sample(self) -> Batch:
        """Step 3: draw m transitions from the replay."""
        rows = self.replay.draw(self.batch_size, self.rng)
        return self.replay.batch(rows)

    def target_values(
        self, actor: Function, critic: Function, batch: Batch, gamma: float | Array
    ) -> Array:
        """Step 4: ask the target networks what each transition is worth."""
        return td_target(actor, critic, batch, gamma)

    def update_critic(self, critic: Network, batch: Batch, y: Array, lr: float) -> None:
        """Step 5: move the critic's value of the stored action toward y."""
        dw = critic_gradient(critic, batch.s, batch.a, y)
        self.critic_adam.step(critic.params, dw, lr)

    def update_actor(self, actor: Network, batch: Batch, lr: float) -> None:
        """Step 6: move the actor's action up the critic's slope."""
        dtheta = actor_gradient(actor, self.critic, batch.s)
        self.actor_adam.step(actor.params, dtheta, lr)

    def update_target_networks(self) -> None:
        """Step 7: let the target networks follow, slowly."""
        polyak(self.target_critic.params, self.critic.params, self.tau)
        polyak(self.target_actor.params, self.actor.params, self.tau)


# That is all of DDPG. The lines below offer names from ddpg_additions/, imported on first use.

if TYPE_CHECKING:
    from ddpg_additions import Agent as Agent
    from ddpg_additions import Policy as Policy
    from ddpg_additions import Settings as Settings
    from ddpg_additions import Step as Step
    from ddpg_additions import interact as interact
    from ddpg_additions import load as load
else:

    def __getattr__(name: str) -> Any:
        if name in ("Agent", "Policy", "Settings", "Step", "interact", "load"):
            return getattr(import_module("ddpg_additions"), name)
        raise AttributeError(f"module 'ddpg_np' has no attribute {name!r}")
