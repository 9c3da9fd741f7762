"""Is the critic's slope the true one? Plain DDPG on a linear-quadratic task, where we can know.

The task is s′ = As + Ba and r = −|s|² − |a|², with no noise. So one rollout of the actor gives
Q^μ(s, a) exactly, and its slope in a is the true ∇aQ. Agreement is a cosine: 1 is the same way.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ddpg_np import Agent, Settings, action_gradient, actor_gradient, interact
from ddpg_tools.cli import positive
from ddpg_tools.config import PRESETS
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.figures import BLUE, ORANGE
from ddpg_tools.plots import draw_curve
from experiments import common
from nn import Array, Network

if TYPE_CHECKING:
    from matplotlib.figure import Figure

A, B = np.array([[0.8, 0.2], [-0.2, 0.8]]), np.array([[0.5, 0.2], [0, 0.5]])
GAMMA, HORIZON, WARMUP = 0.9, 150, 500
STATES = np.random.default_rng(0).uniform(-1, 1, (2, 200))  # where the slopes are compared
ACTORS = {"the actor held still": 0, "the actor learning": 1e-4}  # its learning rate
COLUMNS = ["∇aQ agrees", "the actor's gradient agrees", "size of the true ∇aQ"]


def move(s: Array, a: Array) -> tuple[Array, Array]:
    return A @ s + B @ a, -(s * s).sum(axis=0) - (a * a).sum(axis=0)


class Task:
    def reset(self, seed: int | None) -> Any:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.s, self.t = self.rng.uniform(-1, 1, 2), 0
        return self.s, {}

    def step(self, a: Array) -> Any:
        (self.s, r), self.t = move(self.s, a), self.t + 1
        return self.s, r, False, self.t == 5, {}


def true_slope(actor: Network, s: Array) -> Array:
    """∇aQ^μ at a = μ(s), by central differences of rollouts."""

    def q(a: Array) -> Array:
        state, total = s, np.zeros(s.shape[1])
        for t in range(HORIZON):
            state, r = move(state, a)
            a, total = actor(state), total + GAMMA**t * r
        return total

    return np.array([q(actor(s) + h) - q(actor(s) - h) for h in 1e-6 * np.eye(2)[..., None]]) / 2e-6


def cosine(x: Array, y: Array) -> float:
    return float(np.vdot(x, y) / np.linalg.norm(x) / np.linalg.norm(y))


def follow(actor_lr: float, updates: list[int], seed: int) -> Iterator[list[float]]:
    """The `COLUMNS`, after each of these numbers of updates."""
    chosen: dict[str, Any] = {
        "steps": WARMUP + updates[-1],
        "warmup": WARMUP,
        "seed": seed,
        "gamma": GAMMA,
        "actor_lr": actor_lr,
    }
    agent = Agent(2, [-1, -1], [1, 1], Settings(**PRESETS["plain"] | chosen))
    for _ in interact(agent, Task()):
        if agent.updates in updates:
            actor, critic = (Network(x.layers, np.float64) for x in (agent.actor, agent.critic))
            (a, tape), true = actor.forward(STATES), true_slope(actor, STATES)
            yield [
                cosine(action_gradient(critic, STATES, a), true),
                cosine(actor_gradient(actor, critic, STATES), actor.param_gradient(tape, -true)),
                float(np.linalg.norm(true, axis=0).mean()),
            ]


def main() -> None:
    flags = common.parser("critic", __doc__)
    flags.add_argument("--updates", type=positive, default=2000, help="(default: %(default)s)")
    flags.add_argument("--seeds", type=positive, default=5, help="(default: %(default)s)")
    args = flags.parse_args()
    updates = [n for n in (1, 30, 100, 200, 300, 500, 1000) if n < args.updates] + [args.updates]
    runs = {
        name: np.array([list(follow(rate, updates, seed)) for seed in range(args.seeds)])
        for name, rate in ACTORS.items()
    }
    for name, values in runs.items():
        print(f"\nWith {name}, the median of {args.seeds} seeds:\n")
        rows = zip(updates, np.median(values, axis=0), strict=True)
        print_table(["updates", *COLUMNS], [[n, *(f"{x:.2f}" for x in row)] for n, row in rows])

    def draw(figure: "Figure") -> None:
        for i, axes in enumerate(figure.subplots(1, 3)):
            for name, colour, style in zip(runs, [BLUE, ORANGE], ["o-", "s--"], strict=True):
                draw_curve(axes, np.array(updates), runs[name][..., i], colour, style)
                axes.lines[-1].set_label(name)
            axes.set(title=COLUMNS[i], xlabel="updates", xscale="log")
        figure.axes[0].set(ylabel="cosine with the truth (median, range)")
        figure.axes[0].legend()

    common.plot(args.plot, 11, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
