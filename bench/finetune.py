"""Fine-tuning against starting afresh: Pendulum, after gravity changes from 10 to 15."""

import tempfile
from pathlib import Path
from statistics import fmean, median
from typing import Any

from ddpg_np import Agent
from ddpg_tools import evaluate, train
from ddpg_tools.cli import Parser, positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors

HEAVIER, STEPS = {"g": 15}, [500, 2000]


def score(policy: Agent) -> float:
    return fmean(evaluate(policy, "Pendulum-v1", 50, env_kwargs=HEAVIER))


def main() -> None:
    flags = Parser(prog="python -m bench.finetune", description=__doc__)
    flags.add_argument("--seeds", type=positive, default=5, help="(default: %(default)s)")
    scores: dict[str, list[float]] = {}
    for seed in range(flags.parse_args().seeds):
        with tempfile.TemporaryDirectory() as out:
            first = train(out=Path(out, "first"), seed=seed, eval_every=0, quiet=True)
            scores.setdefault("the old policy, unchanged", []).append(score(first.policy))
            for steps in STEPS:
                for how, init in ("afresh", None), ("fine-tuned", first.folder):
                    name = f"{how}, {steps} steps"
                    options: dict[str, Any] = {
                        "steps": steps,
                        "init": init,
                        "env_kwargs": HEAVIER,
                        "seed": seed,
                    }
                    run = train(out=Path(out, name), eval_every=0, quiet=True, **options)
                    scores.setdefault(name, []).append(score(run.policy))
    rows = [[name, *(f"{f(x):.0f}" for f in (median, min, max))] for name, x in scores.items()]
    print_table(["", "median", "worst", "best"], rows)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
