"""Evaluate saved runs without noise, and draw what they learned."""

from contextlib import closing
from math import isnan
from pathlib import Path
from statistics import fmean, median

from ddpg_tools import movie, plots
from ddpg_tools.baselines import own_baseline
from ddpg_tools.cli import Parser, positive, whole
from ddpg_tools.display import print_table, warn
from ddpg_tools.environment import Environment
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.figures import require_plot_extra, save_figure
from ddpg_tools.saved import SavedRun, groups
from ddpg_tools.scoring import CUT_SHORT, Controller, Score
from ddpg_tools.verdict import comparison_line

INPUTS_HELP = (
    "to draw, such as 's[0]' or a Dict's key; a,b overlays two "
    f"(default: up to {plots.STRIPS} that vary)"
)
GIF_HELP = (
    f"the first run's first episode, within {movie.SIDE} pixels and {movie.MOST_FRAMES} frames"
)


def parser() -> Parser:
    flags = Parser(prog="ddpg-show", description=__doc__, allow_abbrev=False)
    add = flags.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder, or a policy file in one")
    add(
        "--episodes",
        type=positive,
        metavar="N",
        help="for each run (default: as in its final score)",
    )
    add("--start", type=whole, default=0, metavar="N", help="first episode's number (default: 0)")
    add("--baseline", metavar="NAME", help="also score this: module:function, or a saved policy")
    add("--plot", metavar="FILE.png", help="learning curves, the critic's accuracy and saturation")
    add("--inputs", nargs="+", default=(), metavar="NAME", help=INPUTS_HELP)
    add("--gif", metavar="FILE.gif", help=GIF_HELP)
    add("--watch", action="store_true", help="play the first run's episodes in a window")
    add("--env", metavar="ID", help="an id, module:Id or module:Class, in place of the run's")
    add("--env-kwargs", default="{}", metavar="JSON", help="arguments, over those of the run")
    add("--max-episode-steps", type=positive, default=0, metavar="N", help="another time limit")
    return flags


def table_row(name: str, env: Environment, score: Score) -> list[object]:
    returns = score.returns
    figures = score.mean, score.standard_error, len(returns), min(returns), max(returns)
    cells = ["" if isnan(x) else f"{x:.5g}" for x in figures]  # one episode has no standard error
    return [name, env, *cells, f"{fmean(score.lengths):.0f}", f"{fmean(score.terminated):.0%}"]


def print_scores(runs: list[SavedRun], baseline: Controller | None, first: int) -> None:
    rows = [table_row(run.name, run.played_in, run.score) for run in runs]
    comparisons = []
    scores: dict[tuple[str, int], Score] = {}  # the baseline's, by environment and episode count
    if baseline is not None:
        for run in runs:
            key = str(run.played_in), len(run.score.returns)
            if key not in scores:
                scores[key] = run.play_baseline(baseline, first)
                rows.append(table_row("your baseline", run.played_in, scores[key]))
            outcome = comparison_line(run.score, {"baseline": scores[key]})
            comparisons.append(f"{run.name}: {outcome}")
    header = ["run", "task", "score", "standard error", "episodes", "worst", "best"]
    print_table([*header, "length", "terminated"], rows)
    for line in comparisons:
        print(line)
    for label, group in groups(runs).items():
        if len(means := [run.score.mean for run in group]) > 1:
            spread = f"median {median(means):.5g}, from {min(means):.5g} to {max(means):.5g}"
            print(f"Over the {len(means)} runs{label and ' with '}{label}: {spread}")
    if any(run.score.cut_short for run in runs):
        warn(CUT_SHORT)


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
    baseline = own_baseline(args.baseline, runs[0].agent_class) if args.baseline else None
    for run in runs:
        run.play(args.episodes, args.start, keep=plots.EPISODES if args.plot else 0)
    print_scores(runs, baseline, args.start)
    if args.plot:
        save_figure(plots.overview(runs, args.inputs), plot)
        print(f"Saved {args.plot}")
    if args.gif:
        with closing(movie.rendering(runs[0], "rgb_array")) as env:
            movie.save_gif(runs[0].policy, env, gif, args.start)
    if args.watch:
        movie.watch(runs[0], args.start)


def main() -> int:
    return report_errors(show)


if __name__ == "__main__":
    raise SystemExit(main())
