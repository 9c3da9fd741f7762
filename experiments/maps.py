"""What the two networks learn on Pendulum: the policy, its value, and the slope ∇aQ."""

import tempfile
from typing import TYPE_CHECKING

import numpy as np

from ddpg_np import Agent, action_gradient, join
from ddpg_tools import train
from ddpg_tools.cli import positive
from ddpg_tools.errors import report_errors
from experiments import common
from nn import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def pendulum_maps(agent: Agent, angle: Array, speed: Array) -> list[Array]:
    """μ(s), Q(s, μ(s)) and ∇aQ at a = μ(s), in Pendulum's units. Its torque spans ±2."""
    s = np.array([np.cos(angle), np.sin(angle), speed], np.float32).reshape(3, -1)
    a = agent.actor(s)  # plain DDPG scales neither the state nor Q
    maps = 2 * a, agent.critic(join(s, a)), action_gradient(agent.critic, s, a) / 2
    return [values.reshape(angle.shape) for values in maps]


def draw_pendulum(figure: "Figure", agent: Agent) -> None:
    angle, speed = np.meshgrid(np.linspace(-np.pi, np.pi, 161), np.linspace(-8, 8, 161))
    torque, value, slope = pendulum_maps(agent, angle, speed)
    reach = float(np.quantile(np.abs(slope), 0.98)) or 1  # a few steep cells would hide the rest
    panels = [
        (torque, "Policy μ(s)", "torque (N·m)", "RdBu_r", (-2, 2), "neither"),
        (value, "Value Q(s, μ(s))", "reward units", "viridis", None, "neither"),
        (
            slope,
            "∇aQ, which the actor follows",
            "reward units per N·m",
            "RdBu_r",
            (-reach, reach),
            "both",
        ),
    ]
    for axes, (values, title, unit, colours, limits, extend) in zip(
        figure.subplots(1, 3), panels, strict=True
    ):
        mesh = axes.pcolormesh(angle, speed, values, cmap=colours, clim=limits, rasterized=True)
        figure.colorbar(mesh, label=unit, extend=extend)
        axes.set(title=title, xlabel="angle from upright (rad)", ylabel="speed (rad/s)")


def main() -> None:
    flags = common.parser("maps", __doc__)
    flags.add_argument("--steps", type=positive, default=10_000, help="(default: %(default)s)")
    args = flags.parse_args()
    with tempfile.TemporaryDirectory() as out:
        result = train(out=out, steps=args.steps, preset="plain", quiet=True)
    print(f"Plain DDPG scores {result.score:.0f}")
    common.plot(args.plot, 12, lambda figure: draw_pendulum(figure, result.policy))


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
