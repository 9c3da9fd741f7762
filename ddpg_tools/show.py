"""Evaluate saved runs without noise, and draw what they learned."""

from contextlib import closing
from statistics import fmean, median, pstdev

import ddpg_tools.machine  # noqa: F401  (it must come before NumPy)
from ddpg_tools import movie, plots
from ddpg_tools.cli import Parser, positive, report_errors, whole
from ddpg_tools.environment import play
from ddpg_tools.errors import DDPGError
from ddpg_tools.figures import require_plot_extra, save_figure
from ddpg_tools.saved import Episode, SavedRun
from ddpg_tools.table import print_table

PLOTTED_EPISODES = 20  # of each run


def parser() -> Parser:
    flags = Parser(prog="ddpg-show", description=__doc__, allow_abbrev=False)
    add = flags.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, or a policy file in one")
    add("--episodes", type=positive, default=10, metavar="N", help="for each run (default: 10)")
    add("--start", type=whole, default=0, metavar="N", help="first episode's number (default: 0)")
    add("--plot", metavar="FILE.png", help="learning curves, the critic's accuracy and saturation")
    add("--gif", metavar="FILE.gif", help="the first run's first episode")
    add("--watch", action="store_true", help="play the first run's episodes in a window")
    add("--env", metavar="ID", help="use this environment in place of the saved one")
    return flags


def show() -> None:
    args = parser().parse_args()
    if args.start < 0:
        raise DDPGError("--start must be 0 or more")
    if args.gif and not args.gif.lower().endswith(".gif"):
        raise DDPGError(f"a GIF's name must end in .gif, unlike {args.gif}")
    for wanted, module in (args.plot, "matplotlib"), (args.gif, "PIL"), (args.watch, "pygame"):
        if wanted:
            require_plot_extra(module)
    if args.watch and not movie.has_display():
        raise DDPGError("--watch needs a display; --gif works without one")
    if args.gif:
        movie.prepare_offscreen()
    runs = [SavedRun.open(name, args.env) for name in args.runs]
    tasks = sorted({run.task for run in runs})
    if args.plot and len(tasks) > 1:
        raise DDPGError(f"one plot shows one task, but these runs are on {', '.join(tasks)}")

    numbers = range(args.start, args.start + args.episodes)
    rows, means, kept = [], [], []
    for name, run in zip(args.runs, runs, strict=True):
        returns = []
        episodes: list[Episode] = []
        with closing(run.environment()) as env:
            for number in numbers:
                episode = list(play(run.policy.act, env, number))
                returns.append(sum(step.r for step in episode))
                if args.plot and len(episodes) < PLOTTED_EPISODES:
                    episodes.append(episode)
        means.append(fmean(returns))
        kept.append(episodes)
        figures = means[-1], pstdev(returns), min(returns), max(returns)
        rows.append([name, run.task, *(f"{x:.5g}" for x in figures)])
    print_table(["run", "task", f"mean of {args.episodes}", "std", "worst", "best"], rows)
    if len(runs) > 1 and len(tasks) == 1:
        print(
            f"Over the runs: median {median(means):.5g}, from {min(means):.5g} to {max(means):.5g}"
        )

    if args.plot:
        save_figure(plots.overview(runs, kept), args.plot)
    if args.gif:
        movie.save_gif(runs[0], args.gif, args.start)
    if args.watch:
        movie.watch(runs[0], numbers)


def main() -> int:
    return report_errors(show)


if __name__ == "__main__":
    raise SystemExit(main())
