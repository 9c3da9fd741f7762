"""Train several seeds of each task, and score each final noise-free policy on 100 fixed starts.

Any other flag goes to train.py, which makes an ablation one command:
python -m bench.learning --tasks Hopper-v5 --n-step 1
"""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean, median

from bench import ROOT, finish, start
from ddpg_np import load
from ddpg_tools.cli import Parser, positive, report_errors, whole
from ddpg_tools.config import PRESETS
from ddpg_tools.environment import Environment, evaluate
from ddpg_tools.folder import read_config, read_progress
from ddpg_tools.table import print_table

TASKS = [name for name in PRESETS if "-v" in name]


def trial(task: str, flags: Sequence[str], seed: int) -> tuple[float, int, float]:
    """The score, steps and seconds of one run of the real command."""
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        options = ["--env", task, "--seed", seed, "--eval-every", 0, "--out", out, *flags]
        finish(start([ROOT / "train.py", *options]))
        config = read_config(out)
        env = Environment(task, config.kwargs, config.max_episode_steps)
        score = fmean(evaluate(load(out / "policy.npz").act, env, 100))
        return score, config.steps, read_progress(out)[-1]["seconds"] or 0


def main() -> None:
    flags = Parser(prog="python -m bench.learning", description=__doc__, allow_abbrev=False)
    flags.add_argument("--tasks", nargs="+", default=TASKS, help="(default: all with a preset)")
    flags.add_argument("--seeds", type=positive, default=5, help="(default: %(default)s)")
    flags.add_argument(
        "--first-seed", type=whole, default=0, help="0 to report; 100 and up to tune (default: 0)"
    )
    flags.add_argument("--jobs", type=positive, default=1, help="runs at once (default: 1)")
    args, passed_on = flags.parse_known_args()
    seeds, rows = range(args.first_seed, args.first_seed + args.seeds), []
    with ThreadPoolExecutor(args.jobs) as pool:
        for task in args.tasks:
            scores, steps, seconds = zip(
                *pool.map(partial(trial, task, passed_on), seeds), strict=True
            )
            print(task, *passed_on, "scored", *(f"{score:.5g}" for score in scores), flush=True)
            summary = f"{median(scores):.5g}", f"{min(scores):.5g}", f"{median(seconds):.0f}"
            rows.append([task, steps[0], len(seeds), *summary])
    print_table(["task", "steps", "seeds", "median", "worst", "seconds a run"], rows)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
