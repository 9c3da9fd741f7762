"""The figure of `ddpg-show --plot`: how learning went, and what was learned."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ddpg_np import Policy, action_gradient, join
from ddpg_tools.figures import BLUE, GREY, ORANGE, new_figure
from ddpg_tools.folder import Row, read_progress
from ddpg_tools.journal import SATURATED
from ddpg_tools.saved import Episode, SavedRun
from nn import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

TAIL = 0.2  # the most weight that the critic's own guess may have in an "obtained" return
POINTS = 200  # of each episode, at most


def overview(runs: Sequence[SavedRun], episodes: Sequence[Sequence[Episode]]) -> "Figure":
    pendulum = runs[0].task == "Pendulum-v1"
    figure = new_figure(12, 7.2 if pendulum else 3.9)
    top, *below = figure.subfigures(2 if pendulum else 1, squeeze=False).ravel()
    several = f": median and range of {len(runs)} runs" if len(runs) > 1 else ""
    figure.suptitle(runs[0].task + several, parse_math=False)
    learning, critic, saturation = top.subplots(1, 3)
    logs = [read_progress(run.folder) for run in runs]

    draw_curve(learning, logs, "train_return", ORANGE, "training, with noise", "--")
    draw_curve(learning, logs, "eval_return", BLUE, "evaluation, noise-free", "o-")
    learning.set(title="Learning", xlabel="environment steps", ylabel="return (reward units)")
    if learning.lines:
        learning.legend()
    draw_critic(critic, runs, episodes)
    draw_curve(saturation, logs, "saturation", BLUE, "", "-")
    saturation.set(title="Action saturation", xlabel="environment steps", ylim=(-0.02, 1.02))
    saturation.set(ylabel=f"share of actions past {SATURATED:.0%} of a bound")
    for axes in learning, saturation:
        axes.locator_params(axis="x", nbins=5)
    if pendulum:
        draw_pendulum(below[0], runs[0].policy, " (first run)" if several else "")
    return figure


def band(logs: Sequence[Sequence[Row]], column: str) -> tuple[Array, Array]:
    """(steps, one row of values for each run), with NaN outside a run's own span."""
    curves = [
        [(row["step"], row[column]) for row in log if row[column] is not None] for log in logs
    ]
    points = [np.array(curve, float).T for curve in curves if curve]
    steps = np.unique(np.concatenate([[], *(x for x, _ in points)]))
    return steps, np.array([np.interp(steps, x, y, np.nan, np.nan) for x, y in points])


def draw_curve(
    axes: "Axes", logs: Sequence[Sequence[Row]], column: str, colour: str, label: str, style: str
) -> None:
    steps, values = band(logs, column)
    if len(steps):
        axes.plot(steps, np.nanmedian(values, axis=0), style, color=colour, label=label, ms=3)
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        axes.fill_between(steps, low, high, color=colour, alpha=0.2, lw=0)


def predicted_and_obtained(policy: Policy, episode: Episode) -> list[tuple[float, float]]:
    """Q(s, a) beside the discounted return that followed.

    A time limit cuts the return short, while Q looks beyond it. So the critic's last value
    stands in for the missing tail, and steps where that guess weighs too much are left out.
    """
    gamma, last, pairs = policy.settings.gamma, episode[-1], []
    obtained, guessed = (last.r, 0.0) if last.terminated else (policy.q(last.s, last.a), 1.0)
    for i, step in enumerate(reversed(episode)):
        if i:
            obtained, guessed = step.r + gamma * obtained, gamma * guessed
        if guessed <= TAIL:
            pairs.append((policy.q(step.s, step.a), obtained))
    if (
        not pairs and len(episode) > 1
    ):  # the episode is short for this γ: its start is the best left
        pairs.append((policy.q(episode[0].s, episode[0].a), obtained))
    return pairs[::-1]


def draw_critic(
    axes: "Axes", runs: Sequence[SavedRun], played: Sequence[Sequence[Episode]]
) -> None:
    pairs = []
    for run, episodes in zip(runs, played, strict=True):
        for episode in episodes:
            found = predicted_and_obtained(run.policy, episode)
            pairs += found[:: len(found) // POINTS + 1]
    axes.set(title="Is the critic right?", xlabel="discounted return obtained (reward units)")
    axes.set(ylabel="predicted Q (reward units)")
    if pairs:
        predicted, obtained = np.array(pairs).T
        axes.plot(obtained, predicted, ".", color=BLUE, alpha=0.4, ms=4)
        axes.axline((obtained[0],) * 2, slope=1, color=GREY, label="exact (above: too high)")
        axes.legend()


def pendulum_maps(policy: Policy, angle: Array, speed: Array) -> list[Array]:
    """μ(s), Q(s, μ(s)) and ∇aQ at a = μ(s), in Pendulum's units. Its torque spans ±2."""
    s = policy.scale(np.array([np.cos(angle), np.sin(angle), speed], np.float32).reshape(3, -1))
    a, unit = policy.actor(s), policy.scale.reward
    maps = 2 * a, unit * policy.critic(join(s, a)), unit * action_gradient(policy.critic, s, a) / 2
    return [values.reshape(angle.shape) for values in maps]


def draw_pendulum(figure: "SubFigure", policy: Policy, note: str) -> None:
    angle, speed = np.meshgrid(np.linspace(-np.pi, np.pi, 161), np.linspace(-8, 8, 161))
    torque, value, slope = pendulum_maps(policy, angle, speed)
    reach = (
        float(np.quantile(np.abs(slope), 0.98)) or 1
    )  # a few steep cells would wash out the rest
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
        axes.set(title=title + note, xlabel="angle from upright (rad)", ylabel="speed (rad/s)")
