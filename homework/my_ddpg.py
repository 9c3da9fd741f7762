"""Write DDPG yourself, from sections 1 to 4 of docs/math.md. It is about 60 lines.

Install the project as the README says, since the checker needs it. Then replace each
`raise NotImplementedError`, from the top down. After each, run this in the checkout:

    python -m homework.check

When every stage passes, this trains your code, and draws its learning curve and its pendulum:

    python homework/my_ddpg.py

A state has n numbers, and an action d. Every array is a matrix with one column for each of the
batch's m examples. A layer maps x to z. For a scalar loss L, `dx` means ∂L/∂x and has the shape of
x, and likewise `dz` and `dW`. Actions span −1 to 1, except as given to `env.step`.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

Array = np.ndarray[Any, Any]
Weights = list[Array]  # a network: one matrix for each dense layer, first layer first
BATCH_SIZE, NOISE = 128, 0.1


# Given. Read these, and leave them as they are.


class Batch(NamedTuple):
    s: Array  # (n, m) states
    a: Array  # (d, m) the actions taken in them
    r: Array  # (1, m) rewards
    s2: Array  # (n, m) next states
    terminated: Array  # (1, m) 1 or 0


class Replay:
    def __init__(self) -> None:
        self.rows: list[list[Array]] = []

    def add(self, s: Any, a: Any, r: Any, s2: Any, terminated: Any) -> None:
        self.rows.append([np.array(x, float).ravel() for x in (s, a, r, s2, terminated)])

    def sample(self, m: int, rng: np.random.Generator) -> Batch:
        chosen = [self.rows[i] for i in rng.integers(len(self.rows), size=m)]
        return Batch(*(np.array(field).T for field in zip(*chosen, strict=True)))


class Adam:
    def __init__(self, weights: Weights, rate: float) -> None:
        self.rate, self.t = rate, 0
        self.m, self.v = [0 * W for W in weights], [0 * W for W in weights]

    def step(self, weights: Weights, gradients: Weights) -> None:
        """Move the weights downhill, in place."""
        self.t += 1
        for W, dW, m, v in zip(weights, gradients, self.m, self.v, strict=True):
            m += 0.1 * (dW - m)
            v += 0.001 * (dW**2 - v)
            W -= self.rate * m / (1 - 0.9**self.t) / (np.sqrt(v / (1 - 0.999**self.t)) + 1e-8)


@dataclass
class Agent:
    actor: Weights  # from s to a. Call `forward` on it with squash=True
    critic: Weights  # from np.vstack([s, a]) to Q, with squash=False
    target_actor: Weights
    target_critic: Weights
    actor_adam: Adam
    critic_adam: Adam
    gamma: float = 0.99
    tau: float = 0.01


def new_agent(n: int, d: int, rng: np.random.Generator) -> Agent:
    actor, critic = (
        [rng.uniform(-1, 1, (j, i + 1)) * (i**-0.5 if j == 64 else 3e-3) for i, j in pairwise(x)]
        for x in ([n, 64, 64, d], [n + d, 64, 64, 1])
    )
    targets = copy_network(actor), copy_network(critic)
    return Agent(actor, critic, *targets, Adam(actor, 1e-3), Adam(critic, 2e-3))


# Stage 1. The dense layer


def dense(W: Array, x: Array) -> Array:
    """z (outputs, m), from x (inputs, m). W is (outputs, inputs + 1), with the bias last."""
    raise NotImplementedError


def dense_backward(W: Array, x: Array, dz: Array) -> tuple[Array, Array]:
    """(dW, dx). Every example uses W, so dW sums over the batch."""
    raise NotImplementedError


# Stage 2. ReLU and tanh


def relu(x: Array) -> Array:
    """max(x, 0), for each element."""
    raise NotImplementedError


def relu_backward(x: Array, dz: Array) -> Array:
    """dx, where x was the input of `relu`."""
    raise NotImplementedError


def tanh_backward(x: Array, dz: Array) -> Array:
    """dx, where x was the input of `np.tanh`. Section 3's Z is its output, np.tanh(x)."""
    raise NotImplementedError


# Stage 3. The walk back through a network


def forward(weights: Weights, x: Array, squash: bool) -> tuple[Array, Any]:
    """(z, tape). ReLU follows each dense layer but the last, and tanh follows that if `squash`.

    The tape is yours to design: whatever `backward` will need, such as the input of each dense
    layer and of each activation.
    """
    raise NotImplementedError


def backward(weights: Weights, tape: Any, dz: Array, squash: bool) -> tuple[Weights, Array]:
    """(dW for each layer, first layer first; dx). One layer's dx is the previous layer's dz."""
    raise NotImplementedError


# Stage 4. The TD (temporal-difference) target, which is step 4 of the algorithm


def td_target(agent: Agent, batch: Batch) -> Array:
    """y (1, m): the reward, plus the discounted value of what follows, if anything does."""
    raise NotImplementedError


# Stage 5. The critic's gradient


def critic_gradient(critic: Weights, s: Array, a: Array, y: Array) -> Weights:
    """The gradient of (1/m) Σ (Q(s, a) − y)², in the critic's weights."""
    raise NotImplementedError


# Stage 6. ∇aQ


def action_gradient(critic: Weights, s: Array, a: Array) -> Array:
    """∇aQ(s, a), as (d, m). Each column is one example's own slope, so there is no 1/m."""
    raise NotImplementedError


# Stage 7. The actor's gradient


def actor_gradient(actor: Weights, critic: Weights, batch: Batch) -> Weights:
    """The gradient of −(1/m) Σ Q(s, μ(s)), in the actor's weights."""
    raise NotImplementedError


# Stage 8. Polyak averaging


def copy_network(weights: Weights) -> Weights:
    """A target network's first weights: equal to these, but free to differ later."""
    raise NotImplementedError


def polyak(target: Weights, online: Weights, tau: float) -> Weights:
    """The target's new weights: a share τ of the way toward `online`, the network that learns."""
    raise NotImplementedError


# Stage 9. The update


def update(agent: Agent, batch: Batch) -> None:
    """Steps 4 to 7. Step each network with its own Adam, and assign what `polyak` returns."""
    raise NotImplementedError


# Stage 10. The loop. Stage 11 runs it on Pendulum, so there is nothing more to write.


def train(
    env: gym.Env[Any, Any],
    agent: Agent,
    replay: Replay,
    steps: int,
    warmup: int,
    rng: np.random.Generator,
) -> None:
    """Take `steps` steps, and store each. After the first `warmup`, each step also has an `update`.

    An update gets a new sample of BATCH_SIZE transitions.
    Call `env.reset()` with no seed. It returns (s, info). s is (n,), and `forward` needs (n, 1).
    `env.step(env.action_space.high * a)` returns (s2, r, terminated, truncated, info), for an `a`
    of the shape (d,), which is `env.action_space.shape`. Store `a` unscaled.
    In the warm-up, `a` is uniform from −1 to 1. Later, each element of μ(s) gets its own Gaussian
    noise, with a standard deviation of NOISE, and the sum is clipped to −1 to 1.
    """
    raise NotImplementedError


if __name__ == "__main__":
    from homework.show import main

    raise SystemExit(main())
