"""One DDPG update in numbers, through the real functions, small enough to follow with a pencil.

The state and the action are one number each, and each network has two hidden units. Every array
has a column for each of the batch's two transitions. A weight matrix's last column is its bias.
"""

from copy import deepcopy
from typing import Any

import numpy as np

from ddpg_np import action_gradient, actor_gradient, critic_gradient, join, td_target
from ddpg_tools.cli import Parser
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from nn import Adam, Array, Network, Tanh, mlp, polyak
from replay import Batch

GAMMA, RATE, TAU = 0.9, 0.1, 0.1
THETA = [1, 0.5, -1, 0.5, 0.5, -0.5, 0]
W = [1, 1, 0.5, -1, 2, 1, 1, -1, 0.5]
BATCH = Batch(*np.array([[1, -1], [0.5, -0.5], [1, 2], [0.5, 1], [0, 1]])[:, None])


def show(symbol: str, meaning: str, x: Array) -> None:
    print(f"\n{symbol}  {x.shape}  {meaning}")
    for row in np.atleast_2d(x):
        print("".join(f"{value + 0:9.4f}" for value in row))


def show_forward(network: Network, x: Array) -> tuple[Array, list[Any]]:
    show("x", "the network's input", out := x)
    for layer in network.layers:
        show("z", f"forward, from {layer}", out := layer.forward(out)[0])
    return network.forward(x)


def show_backward(network: Network, tapes: list[Any], dz: Array) -> None:
    for layer, tape in zip(network.layers[::-1], tapes[::-1], strict=True):
        show("dz", f"backward, into {layer}", dz)
        for dW in layer.param_gradients(tape, dz):
            show("dW", "dz xᵀ, where that layer's x has a last row of ones", dW)
        dz = layer.backward(tape, dz)
    show("dx", "at the network's input", dz)


def networks() -> tuple[Network, Network]:
    rng = np.random.default_rng(0)
    actor = Network([*mlp([1, 2, 1], rng), Tanh()], np.float64)
    critic = Network(mlp([2, 2, 1], rng), np.float64)
    actor.params[:], critic.params[:] = THETA, W
    return actor, critic


def finite_differences(actor: Network, critic: Network, s: Array) -> Array:
    def loss(nudge: Array) -> float:
        nudged = deepcopy(actor)
        nudged.params += nudge
        return -critic(join(s, nudged(s))).mean()

    return np.array([(loss(h) - loss(-h)) / 2e-6 for h in 1e-6 * np.eye(actor.params.size)])


def update() -> tuple[list[Network], dict[str, Array]]:
    """Print one update. Return the four networks after it, and the actor's gradient three ways."""
    (actor, critic), (target_actor, target_critic) = networks(), networks()
    s, a, s2 = BATCH.s, BATCH.a, BATCH.s2
    print(f"γ = {GAMMA}, τ = {TAU}, and both learning rates α = {RATE}.")
    print("The target networks start as copies. A matrix's last column is its bias.")
    print("The critic's inputs are s, and then a.")
    for name, symbol, network in ("actor μ", "θ", actor), ("critic Q", "w", critic):
        print(f"\nThe {name}: {network}")
        for i, matrix in enumerate(p for layer in network.layers for p in layer.params):
            show(f"Layer {i + 1}", f"{symbol} is these matrices, row by row", matrix)

    print("\n== Step 3. The batch, m = 2")
    show("s, a, r, s′, terminated", "a row each", np.vstack(BATCH))

    print("\n== Step 4. The target")
    show("a′", "μ(s′; θ′)", a2 := target_actor(s2))
    show("Q′", "Q(s′, a′; w′)", target_critic(join(s2, a2)))
    show(
        "y", "r + γ (1 − terminated) Q′", y := td_target(target_actor, target_critic, BATCH, GAMMA)
    )

    print("\n== Step 5. The critic")
    q, tape = show_forward(critic, join(s, a))
    show("Q − y", "the critic's error. The walk back starts from 2/m times this", q - y)
    show_backward(critic, tape, 2 / q.size * (q - y))
    show("∇wL", "(2/m) Σ ∇wQ · (Q − y)", dw := critic_gradient(critic, s, a, y))
    Adam(critic.params).step(critic.params, dw, RATE)
    show("w", "after Adam, whose first step is −α sign(∇wL)", critic.params)

    print("\n== Step 6. The actor, against the new critic")
    mu, tape = show_forward(actor, s)
    print("\nThat is μ(s). It goes through the critic, and a dz of 1 comes back.")
    show_backward(critic, show_forward(critic, join(s, mu))[1], np.ones_like(mu))
    show("∇aQ", "at a = μ(s): the last row of that dx", slope := action_gradient(critic, s, mu))
    print("\nThe walk back through the actor starts from −∇aQ / m.")
    show_backward(actor, tape, -slope / 2)
    jacobian = np.stack([actor.param_gradient(tape, column[None]) for column in np.eye(2)], axis=1)
    show("∇θμ", "a row for each parameter. Training never builds this Jacobian", jacobian)
    ways = {
        "−(1/m) ∇θμ · ∇aQ": -jacobian @ slope[0] / 2,
        "actor_gradient": actor_gradient(actor, critic, s),
        "finite differences": finite_differences(actor, critic, s),
    }
    print(f"\n∇θL  {actor.params.shape}  three ways, for L = −(1/m) Σ Q(s, μ(s))")
    rows = enumerate(zip(*ways.values(), strict=True))
    print_table(["θ", *ways], [[i, *(f"{x + 0:.6f}" for x in row)] for i, row in rows])
    adam = Adam(actor.params)
    adam.step(actor.params, ways["actor_gradient"], RATE)
    show("Adam's averages", "0.1 ∇θL and 0.001 (∇θL)²", np.stack([adam.m, adam.v]))
    show("Δθ", "Adam's step, −α m̂ / (√v̂ + ε)", actor.params - THETA)

    print("\n== Step 7. The target networks")
    for symbol, target, online in ("w", target_critic, critic), ("θ", target_actor, actor):
        polyak(target.params, online.params, TAU)
        show(f"{symbol}′", f"τ {symbol} + (1 − τ) {symbol}′", target.params)
    return [actor, critic, target_actor, target_critic], ways


def main() -> None:
    Parser(prog="python -m experiments.update", description=__doc__).parse_args()
    update()


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
