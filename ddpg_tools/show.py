"""Evaluate saved runs without noise, and draw what they learned."""

from pathlib import Path
from statistics import fmean, median, pstdev

from ddpg_tools import movie, plots
from ddpg_tools.cli import Parser, positive, whole
from ddpg_tools.display import print_table
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.figures import require_plot_extra, save_figure
from ddpg_tools.saved import SavedRun, groups
from ddpg_tools.scoring import CUT_SHORT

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
    add("--env", metavar="ID", help="an id, module:Id or module:Class, in place of the run's")
    add("--env-kwargs", default="{}", metavar="JSON", help="the environment's arguments")
    add("--max-episode-steps", type=positive, default=0, metavar="N", help="a time limit")
    return flags


def print_scores(runs: list[SavedRun]) -> None:
    rows = []
    for run in runs:
        figures = [f"{f(run.score.returns):.5g}" for f in (fmean, pstdev, min, max)]
        rows.append([run.name, run.played_in, *figures])
    episodes = len(runs[0].score.returns)
    print_table(["run", "task", f"mean of {episodes}", "std", "worst", "best"], rows)
    for label, group in groups(runs).items():
        if len(means := [fmean(run.score.returns) for run in group]) > 1:
            spread = f"median {median(means):.5g}, from {min(means):.5g} to {max(means):.5g}"
            print(f"Over the {len(means)} runs{label and ' with '}{label}: {spread}")
    if any(run.score.cut_short for run in runs):
        print(f"Note: {CUT_SHORT}")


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
    # Paths are fixed first, because an environment may change the working directory.
    plot, gif = (name and Path(name).expanduser().absolute() for name in (args.plot, args.gif))
    runs = [SavedRun(name, args.env, args.env_kwargs, args.max_episode_steps) for name in args.runs]
    numbers = range(args.start, args.start + args.episodes)
    for run in runs:
        run.play(numbers, keep=PLOTTED_EPISODES if args.plot else 0)
    print_scores(runs)
    if args.plot:
        save_figure(plots.overview(runs), plot)
        print(f"Saved {args.plot}")
    if args.gif:
        movie.save_gif(runs[0], gif, args.start)
    if args.watch:
        movie.watch(runs[0], numbers)


def main() -> int:
    return report_errors(show)


if __name__ == "__main__":
    raise SystemExit(main())
