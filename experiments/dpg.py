"""The road to DDPG: six policy-gradient methods with linear functions (Silver et al., 2014).

All six learn the same policy, μ(s) = θᵀφ(s), and explore with Gaussian noise around it. The
first three differentiate the log-probability of the action that
they took. The last three differentiate the critic in the action, as DDPG does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class State(NamedTuple):
    phi: Array  # φ(s), the policy's features
    chi: Array  # χ(s), the state value's features


class Step(NamedTuple):
    s: State
    a: Array
    r: float
    s2: State
    a2: Array  # the action that is executed next
    discount: float  # γ, or 0 if s2 is terminal
    last: bool  # whether the episode ends here, for any reason


def mu(theta: Array, s: State) -> Array:
    """μ(s) = θᵀφ(s). θ has a column for each action dimension."""
    return s.phi.dot(theta)


def through_mu(s: State, da: Array) -> Array:
    """∇θμ(s) · da: a direction in action space, as a direction in θ."""
    return s.phi[:, None] * da


def log_pi(theta: Array, s: State, a: Array, sigma: float) -> float:
    """log π(a|s) for the Gaussian of width σ around μ(s)."""
    z = (a - mu(theta, s)) / sigma
    return float(-z.dot(z) / 2 - len(a) * np.log(sigma * np.sqrt(2 * np.pi)))


def score(theta: Array, s: State, a: Array, sigma: float) -> Array:
    """∇θ log π(a|s) = ∇θμ(s) · (a − μ(s)) / σ²."""
    return through_mu(s, (a - mu(theta, s)) / sigma**2)


class Learner:
    """What the six share. `example` is any state: it gives the features' sizes."""

    def __init__(self, example: State, act_dim: int, sigma: float, gamma: float) -> None:
        self.sigma, self.gamma = sigma, gamma
        self.theta = np.zeros((len(example.phi), act_dim))
        self.v = np.zeros(len(example.chi))  # V(s) = vᵀχ(s)
        self.w = np.zeros_like(self.theta)  # the critic's weights on features of the action

    def act(self, s: State, rng: np.random.Generator) -> Array:
        return mu(self.theta, s) + rng.normal(0, self.sigma, self.theta.shape[1])

    def value(self, s: State) -> float:
        return float(self.v.dot(s.chi))

    def learn(self, t: Step, actor_lr: float, critic_lr: float) -> None:
        raise NotImplementedError


class Reinforce(Learner):
    """1. Stochastic policy gradient: ∇J = E[Σ γᵗ ∇θ log π(aₜ|sₜ) Gₜ], for the return Gₜ from t."""

    def __init__(self, example: State, act_dim: int, sigma: float, gamma: float) -> None:
        super().__init__(example, act_dim, sigma, gamma)
        self.episode: list[Step] = []

    def gradient(self, episode: list[Step]) -> Array:
        grad, ret = np.zeros_like(self.theta), 0.0
        for t in reversed(episode):
            ret = t.r + self.gamma * ret
            grad = score(self.theta, t.s, t.a, self.sigma) * ret + self.gamma * grad
        return grad

    def learn(self, t: Step, actor_lr: float, critic_lr: float) -> None:
        self.episode.append(t)
        if t.last:
            self.theta += actor_lr * self.gradient(self.episode)
            self.episode = []


class ActorCritic(Learner):
    """2. Stochastic actor-critic, with the compatible critic Q(s, a) = ∇θ log π · w + V(s)."""

    def learn(self, t: Step, actor_lr: float, critic_lr: float) -> None:
        psi = score(self.theta, t.s, t.a, self.sigma)
        advantage = np.vdot(psi, self.w)
        delta = t.r + t.discount * self.value(t.s2) - (advantage + self.value(t.s))
        self.theta += actor_lr * advantage * psi
        self.w += critic_lr * delta * psi
        self.v += critic_lr * delta * t.s.chi


class OffPAC(Learner):
    """3. Off-policy actor-critic. A wider Gaussian β acts, and the ratio π/β corrects for that."""

    widening = 1.5  # β's width over π's

    def act(self, s: State, rng: np.random.Generator) -> Array:
        return mu(self.theta, s) + rng.normal(0, self.widening * self.sigma, self.theta.shape[1])

    def ratio(self, s: State, a: Array) -> float:
        log_beta = log_pi(self.theta, s, a, self.widening * self.sigma)
        return float(np.exp(log_pi(self.theta, s, a, self.sigma) - log_beta))

    def learn(self, t: Step, actor_lr: float, critic_lr: float) -> None:
        ratio = self.ratio(t.s, t.a)
        delta = t.r + t.discount * self.value(t.s2) - self.value(t.s)
        self.theta += actor_lr * ratio * delta * score(self.theta, t.s, t.a, self.sigma)
        self.v += critic_lr * ratio * delta * t.s.chi


class DeterministicSarsa(Learner):
    """4. On-policy deterministic actor-critic. Q(s, a) = φᵀwa + aᵀua + V(s), linear in w, u, v."""

    def __init__(self, example: State, act_dim: int, sigma: float, gamma: float) -> None:
        super().__init__(example, act_dim, sigma, gamma)
        self.u = np.zeros((act_dim, act_dim))

    def q(self, s: State, a: Array) -> float:
        return float((s.phi.dot(self.w) + a.dot(self.u)).dot(a)) + self.value(s)

    def dq_da(self, s: State, a: Array) -> Array:
        return s.phi.dot(self.w) + (self.u + self.u.T).dot(a)

    def next_action(self, t: Step) -> Array:
        return t.a2

    def learn(self, t: Step, actor_lr: float, critic_lr: float) -> None:
        delta = t.r + t.discount * self.q(t.s2, self.next_action(t)) - self.q(t.s, t.a)
        self.theta += actor_lr * through_mu(t.s, self.dq_da(t.s, mu(self.theta, t.s)))
        self.w += critic_lr * delta * t.s.phi[:, None] * t.a
        self.u += critic_lr * delta * t.a[:, None] * t.a
        self.v += critic_lr * delta * t.s.chi


class DeterministicQ(DeterministicSarsa):
    """5. Off-policy deterministic actor-critic: Q-learning's target, and no importance ratio."""

    def next_action(self, t: Step) -> Array:
        return mu(self.theta, t.s2)


class CopdacQ(Learner):
    """6. COPDAC-Q, with the compatible critic Q(s, a) = (a − μ(s))ᵀ ∇θμᵀ w + V(s)."""

    def q(self, s: State, a: Array) -> float:
        return float((a - mu(self.theta, s)).dot(self.dq_da(s))) + self.value(s)

    def dq_da(self, s: State) -> Array:
        return s.phi.dot(self.w)  # ∇θμᵀ w

    def learn(self, t: Step, actor_lr: float, critic_lr: float) -> None:
        delta = t.r + t.discount * self.value(t.s2) - self.q(t.s, t.a)  # Q(s′, μ(s′)) = V(s′)
        psi = through_mu(t.s, t.a - mu(self.theta, t.s))
        self.theta += actor_lr * through_mu(t.s, self.dq_da(t.s))
        self.w += critic_lr * delta * psi
        self.v += critic_lr * delta * t.s.chi


def fit_critic(features: Array, q: Array) -> Array:
    """The w that minimises Σ (features · w + bias − q)², with one row for each sample."""
    return np.linalg.lstsq(features - features.mean(axis=0), q - q.mean(), rcond=None)[0]


def run(
    learner: Learner,
    env: Any,
    features: Callable[[Any], State],
    steps: int,
    actor_lr: float,
    critic_lr: float,
    seed: int,
) -> list[float]:
    """Train in a Gymnasium-style `env` while both rates fall to zero. Return episode returns."""
    rng = np.random.default_rng(seed).spawn(1)[0]
    returns: list[float] = []
    last = True
    for step in range(steps):
        if last:
            s = features(env.reset(seed=None if step else seed)[0])
            a, total = learner.act(s, rng), 0.0
        observation, r, terminated, truncated, _ = env.step(a)
        s2, last, total = features(observation), terminated or truncated, total + float(r)
        a2 = learner.act(s2, rng)  # drawn one update early, because Sarsa's target needs it
        pace, discount = 1 - step / steps, 0 if terminated else learner.gamma
        learner.learn(
            Step(s, a, float(r), s2, a2, discount, last), pace * actor_lr, pace * critic_lr
        )
        s, a = s2, a2
        if last:
            returns.append(total)
    return returns
