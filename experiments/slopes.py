"""∇aQ from a ReLU critic and from a smooth one, beside the true slope.

Both critics are fitted to the same exact values of Q(a) = −|a|²/2, whose slope is −a.
"""

from typing import TYPE_CHECKING

import numpy as np

from ddpg_additions.smooth_critic import with_smooth_first_layer
from ddpg_np import action_gradient, critic_gradient
from ddpg_tools.cli import positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.figures import BLUE, GREY, RED
from ddpg_tools.process import one_thread
from experiments import common
from nn import Adam, Array, Network, mlp

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BATCH, RATE = 96, 2e-3


def no_state(a: Array) -> Array:
    return a[:0]


def fitted_critic(smooth: bool, actions: int, updates: int) -> Network:
    rng = np.random.default_rng(0)
    critic = Network(mlp([actions, 128, 128, 1], rng, 3e-3))
    if smooth:
        critic = with_smooth_first_layer(critic)
    adam = Adam(critic.params)
    for update in range(updates):
        a = rng.uniform(-1, 1, (actions, BATCH)).astype(np.float32)
        y = -(a**2).sum(axis=0, keepdims=True) / 2
        rate = RATE * (1 - update / updates)
        adam.step(critic.params, critic_gradient(critic, no_state(a), a, y), rate)
    return critic


def slope_error(critic: Network, actions: int) -> float:
    """The root mean square error of ∇aQ, as a share of that of the true slope."""
    a = np.random.default_rng(1).uniform(-1, 1, (actions, 1000)).astype(np.float32)
    return float(np.linalg.norm(action_gradient(critic, no_state(a), a) + a) / np.linalg.norm(a))


def main() -> None:
    flags = common.parser("slopes", __doc__)
    flags.add_argument("--actions", type=positive, default=10, help="(default: %(default)s)")
    flags.add_argument("--updates", type=positive, default=5000, help="(default: %(default)s)")
    args = flags.parse_args()
    with one_thread():
        critics = {
            name: fitted_critic(smooth, args.actions, args.updates)
            for name, smooth in [("ReLU critic", False), ("smooth critic", True)]
        }
    rows = [[name, f"{slope_error(x, args.actions):.1%}"] for name, x in critics.items()]
    print_table(["", "error of ∇aQ"], rows)

    def draw(figure: "Figure") -> None:
        others = np.random.default_rng(2).uniform(-1, 1, (args.actions, 1))
        a = others.repeat(400, axis=1).astype(np.float32)
        a[0] = np.linspace(-1, 1, 400)
        panels = figure.subplots(1, 2, sharey=True)
        for axes, (name, critic), colour in zip(panels, critics.items(), [RED, BLUE], strict=True):
            axes.plot(a[0], -a[0], "--", color=GREY, label="true slope")
            axes.plot(a[0], action_gradient(critic, no_state(a), a)[0], color=colour, label=name)
            axes.set(xlabel=f"a₁, with the other {args.actions - 1} actions held still")
            axes.legend()
        panels[0].set(ylabel="∂Q/∂a₁")

    common.plot(args.plot, 9, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
