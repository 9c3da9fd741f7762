"""The figure of a run or several: how learning went, and what was learned."""

import textwrap
import warnings
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ddpg_io import DDPGError, PathLike
from ddpg_np import Policy, Step
from ddpg_tools.environment import input_names
from ddpg_tools.figures import COLOURS, GREY, new_figure, save_figure
from ddpg_tools.folder import Row, read_progress
from ddpg_tools.journal import SATURATED
from ddpg_tools.making import Source
from ddpg_tools.saved import SavedRun, groups
from ddpg_tools.scoring import CUT_SHORT
from nn import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

TAIL = 0.2  # the most weight that the critic's own guess should have in an "obtained" return
EPISODES = 20  # of each run, at most
POINTS = 200  # of each episode, at most
STRIPS = 16  # in a panel of one episode, at most
Panel = tuple[str, dict[str, Array], list[list[str]]]  # a title, series, and each strip's names


def plot(
    runs: PathLike | Iterable[PathLike],
    path: PathLike,
    env: Source | None = None,
    inputs: Sequence[str] = (),
) -> None:
    """Draw run folders as `ddpg-show --plot` does. `env` is whatever `train` takes."""
    path = Path(path).expanduser().absolute()  # before an environment can change the directory
    listed = [runs] if isinstance(runs, str | Path) or not isinstance(runs, Iterable) else runs
    opened = [SavedRun(run, env) for run in listed]
    if not opened:
        raise DDPGError("there are no runs to plot")
    for run in opened:
        run.play(keep=EPISODES)
    if any(run.score.cut_short for run in opened):
        warnings.warn(CUT_SHORT, stacklevel=2)
    save_figure(overview(opened, [inputs] if isinstance(inputs, str) else inputs), path)


def overview(runs: Sequence[SavedRun], inputs: Sequence[str] = ()) -> "Figure":
    if len(tasks := sorted({run.played_in.name for run in runs})) > 1:
        raise DDPGError(f"one plot shows one task, but these runs are on {', '.join(tasks)}")
    panels, grouped = episode_panels(runs[0], inputs), groups(runs)
    heights = 3.8, max(3.8, 0.6 * min(STRIPS, max(len(strips) for *_, strips in panels)))
    figure = new_figure(12, sum(heights))
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).ravel()
    plants = {str(run.played_in) for run in runs}
    several = f": median and range of {len(runs)} runs" if len(runs) > len(grouped) else ""
    figure.suptitle((plants.pop() if len(plants) == 1 else tasks[0]) + several, parse_math=False)
    learning, critic, saturation = top.subplots(1, 3)
    settled = max(max(2 * run.config.warmup, run.policy.steps / 5) for run in runs)
    later: list[float] = []
    for (label, group), colour in zip(grouped.items(), cycle(COLOURS)):
        logs = [read_progress(run.folder) for run in group]
        for column, style in ("train_return", ":"), ("eval_return", "o-"):
            steps, values = band(logs, column)
            draw_curve(learning, steps, values, colour, style)
            later += [x for row in values for x in row[steps >= settled] if not np.isnan(x)]
        draw_curve(saturation, *band(logs, "saturation"), colour, "-")
        draw_critic(critic, group, colour)
        saturation.plot([], color=colour, label=textwrap.fill(f"{label} (×{len(group)})", 50))
    if len(grouped) > 1:
        legend = top.legend(
            *saturation.get_legend_handles_labels(), loc="outside upper center", ncols=3
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    if later and (span := max(later) - min(later)):  # the first returns would dwarf later progress
        learning.set_ylim(min(later) - 0.3 * span, max(later) + 0.1 * span)
    learning.plot([], "o-", color=GREY, ms=3, label="evaluation, noise-free")
    learning.plot([], ":", color=GREY, label="training, with noise")
    learning.set(title="Learning", xlabel="environment steps", ylabel="return (reward units)")
    critic.set(title="Is the critic right?", xlabel="discounted return obtained (reward units)")
    critic.set(ylabel="predicted Q (reward units)")
    middle = np.mean(critic.get_xlim())
    critic.axline((middle, middle), slope=1, color=GREY, label="exact (above: too high)")
    saturation.set(title="Action saturation", xlabel="environment steps", ylim=(-0.02, 1.02))
    saturation.set(ylabel=f"share past {SATURATED:.0%} of a bound")
    for axes in learning, critic, saturation:
        axes.locator_params(axis="x", nbins=5)
    learning.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, fontsize=8)
    critic.legend(loc="upper left")
    draw_episode(bottom, panels, " (first run)" if len(runs) > 1 else "")
    return figure


def band(logs: Sequence[Sequence[Row]], column: str) -> tuple[Array, Array]:
    """(steps, one row of values for each run), with NaN outside a run's own span."""
    curves = [
        [(row["step"], row[column]) for row in log if row[column] is not None] for log in logs
    ]
    points = [np.array(curve, float).T for curve in curves if curve]
    steps = np.unique(np.concatenate([[], *(x for x, _ in points)]))
    return steps, np.array([np.interp(steps, x, y, np.nan, np.nan) for x, y in points])


def draw_curve(axes: "Axes", steps: Array, values: Array, colour: str, style: str) -> None:
    if len(steps):
        axes.plot(steps, np.nanmedian(values, axis=0), style, color=colour, ms=3)
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        axes.fill_between(steps, low, high, color=colour, alpha=0.15, lw=0)


def predicted_and_obtained(policy: Policy, episode: Sequence[Step]) -> list[tuple[float, float]]:
    """Q(s, a) beside the discounted return that followed.

    A time limit cuts the return short, while Q looks beyond it. So the critic's last value stands
    in for the missing tail. In the second half, steps where that guess weighs much are left out.
    """
    gamma, last, pairs = policy.settings.gamma, episode[-1], []
    obtained, guessed = (
        (0.0, 0.0) if last.terminated else (policy.q(last.s2, policy.act(last.s2)), 1.0)
    )
    for t, step in reversed(list(enumerate(episode))):
        obtained, guessed = step.r + gamma * obtained, gamma * guessed
        if (guessed <= TAIL or t < len(episode) / 2) and t % (len(episode) // POINTS + 1) == 0:
            pairs.append((policy.q(step.s, step.a), obtained))
    return pairs[::-1]


def draw_critic(axes: "Axes", runs: Sequence[SavedRun], colour: str) -> None:
    pairs = [predicted_and_obtained(run.policy, e) for run in runs for e in run.episodes.values()]
    predicted, obtained = np.concatenate(pairs).T
    axes.plot(obtained, predicted, ".", color=colour, alpha=0.4, ms=4)


def episode_panels(run: SavedRun, inputs: Sequence[str]) -> list[Panel]:
    """Each input and action has a strip, since their units differ. `inputs` may overlay some."""
    s, a, r = (np.array([np.ravel(getattr(step, x)) for step in run.episodes[0]]).T for x in "sar")
    seen = dict(zip(input_names(run.played_in.space), s, strict=True))
    chosen = [strip.split(",") for strip in inputs]
    if unknown := [name for strip in chosen for name in strip if name not in seen]:
        raise DDPGError(f"there is no input {unknown[0]}: choose from {', '.join(seen)}")
    # A set point is constant in this episode but differs in others, and training saw it vary.
    varies = np.ptp([step.s for steps in run.episodes.values() for step in steps], axis=0) > 0
    if run.policy.scale.fitted:
        varies |= run.policy.scale.gain[:, 0] > 0
    varying = [[name] for name, keep in zip(seen, varies, strict=True) if keep] or [[*seen][:1]]
    actions = {f"a[{i}]": values for i, values in enumerate(a)}
    return [
        ("Inputs", seen, chosen or varying),
        ("Actions", actions, [[name] for name in actions]),
        ("Reward", {"r": r[0]}, [["r"]]),
    ]


def draw_episode(figure: "SubFigure", panels: list[Panel], note: str) -> None:
    places = figure.subfigures(1, 3, squeeze=False).ravel()
    for panel, (title, series, strips) in zip(places, panels, strict=True):
        some = f", {STRIPS} of {len(strips)}" if len(strips) > STRIPS else ""
        column = panel.subplots(min(len(strips), STRIPS), sharex=True, squeeze=False).ravel()
        for axes, names in zip(column, strips, strict=False):
            for name, colour in zip(names, cycle(COLOURS)):
                label = name.replace("$", r"\$")  # or matplotlib would read it as mathematics
                axes.plot(
                    series[name], "-" if len(series[name]) > 1 else "o", color=colour, label=label
                )
            axes.legend(handles=axes.lines, loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
        column[0].set_title(f"{title} in one episode{some}{note}", fontsize="medium")
        column[-1].set_xlabel("step")
