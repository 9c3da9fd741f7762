"""Train several seeds of each task, and score each final noise-free policy on fixed starts.

Any other flag goes to the training, which makes an ablation one command:
python -m bench.learning --share 0.5 --n-step 1
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from statistics import fmean, median
from typing import Any, NamedTuple

from bench import control, known
from ddpg_np import Settings
from ddpg_tools import evaluate, train
from ddpg_tools.cli import parse, positive
from ddpg_tools.config import PRESETS
from ddpg_tools.display import print_table
from ddpg_tools.environment import Environment
from ddpg_tools.errors import report_errors
from ddpg_tools.folder import read_progress


class Task(NamedTuple):
    """`poor` and `good` count as 0 and 1 in the suite's mean. benchmarks.md has the sources."""

    poor: float
    good: float
    published: str


CONTROL = {
    f"bench.control:{name}-v0": Task(0, 1000, f"DDPG {ddpg}, TD-MPC2 {tdmpc}")
    for name, ddpg, tdmpc in zip(
        control.TASKS, [799, 271, 475, 626, 499, 236], [839, 981, 948, 937, 962, 519], strict=True
    )
}
SUITE = CONTROL | {
    "Pendulum-v1": Task(-1200, -126, "the optimum is −126"),
    "MountainCarContinuous-v0": Task(0, 100, "DDPG 93.5"),
    "InvertedPendulum-v5": Task(0, 1000, ""),
    "InvertedDoublePendulum-v5": Task(0, 9360, "DDPG 9356"),
    "Reacher-v5": Task(-12, -3.3, "DDPG −3.3"),
    "LunarLanderContinuous-v3": Task(-200, 300, "DDPG 230"),
    "HalfCheetah-v5": Task(0, 8000, "DDPG 11719"),
    "Hopper-v5": Task(0, 3600, "DDPG 2197"),
}


def trial(
    task: str, seed: int, share: float, episodes: int | None, options: dict[str, Any]
) -> tuple[float, int, float]:
    """The score, steps and seconds of one run."""
    usual = 50_000 if task in CONTROL else PRESETS.get(task, {}).get("steps", Settings.steps)
    options = {"steps": round(share * usual), "eval_every": 0} | options
    with tempfile.TemporaryDirectory() as out:
        run = train(task, out=out, seed=seed, quiet=True, **options)
        seconds = read_progress(run.folder)[-1]["seconds"] or 0
    with closing(Environment(task)) as env:
        episodes = episodes or min(max(20_000 // (env.limit or 1000), 1), 100)
    return fmean(evaluate(run.policy, task, episodes)), run.policy.steps, seconds


def main() -> None:
    flags = known.training_parser("learning", __doc__)
    add = flags.add_argument
    add("--episodes", type=positive, help="in each score (default: 100, or what fits 20,000 steps)")
    args, passed_on = flags.parse_known_args()
    tasks, options = args.tasks or list(SUITE), parse(passed_on)
    if not (args.tasks or find_spec("dm_control")):
        print("dm_control is not installed, so its tasks are left out.")
        tasks = [task for task in tasks if task not in CONTROL]
    seeds, rows, medians, shares = range(args.first_seed, args.first_seed + args.seeds), [], {}, []
    with ProcessPoolExecutor(args.jobs) as pool:
        jobs = {
            task: [pool.submit(trial, task, s, args.share, args.episodes, options) for s in seeds]
            for task in tasks
        }
        for task in tasks:
            scores, steps, seconds = zip(*(job.result() for job in jobs[task]), strict=True)
            print(task, *passed_on, "scored", *(f"{score:.5g}" for score in scores), flush=True)
            medians[task], listed = median(scores), SUITE.get(task)
            figures = f"{medians[task]:.5g}", f"{min(scores):.5g}", f"{median(seconds):.0f}"
            rows.append([task, steps[0], *figures, listed.published if listed else ""])
            if listed:
                shares += [(score - listed.poor) / (listed.good - listed.poor) for score in scores]
    print_table(["task", "steps", "median", "worst", "seconds a run", "published"], rows)
    if CONTROL.keys() <= medians.keys():
        print(f"Control's mean of medians: {fmean(map(medians.__getitem__, CONTROL)):.0f}")
    if shares:
        failed = sum(share < 0.25 for share in shares)
        print(f"Normalised mean: {fmean(shares):.3f}. Under 0.25: {failed} of {len(shares)} runs.")


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
