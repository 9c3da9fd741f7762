"""Does speed stay flat, and memory near the buffer's size? This runs train.py on Pendulum."""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from bench import ROOT, finish, start
from bench.speed import rate
from ddpg_tools.cli import Parser, positive
from ddpg_tools.config import PRESETS
from ddpg_tools.display import print_table
from ddpg_tools.errors import DDPGError, report_errors

MILLION, STEPS = 1_000_000, PRESETS["Pendulum-v1"]["steps"]


def train(*flags: object) -> tuple[float, float]:
    """The seconds and peak megabytes of one command."""
    started, process = time.perf_counter(), start([ROOT / "train.py", *flags])
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise DDPGError(f"train.py failed: {output[-300:]}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit / 1e6


def side_by_side(scratch: Path, rounds: int) -> float:
    """The speed of the slower of two default runs at once, as a share of one alone."""
    shares = []
    for i in range(rounds):
        solo, *pair = outs = [scratch / f"side{i}{name}" for name in "abc"]
        for group in [solo], pair:
            for process in [start([ROOT / "train.py", "--out", out]) for out in group]:
                finish(process)
        alone, *together = (rate(out, 1000, STEPS) for out in outs)
        shares.append(min(together) / alone)
    return median(shares)


def main() -> None:
    flags = Parser(prog="python -m bench.scale", description=__doc__)
    flags.add_argument("--rounds", type=positive, default=3, help="of side by side (default: 3)")
    args = flags.parse_args()
    with tempfile.TemporaryDirectory() as name:
        default, long, full = (Path(name, run) for run in ("default", "long", "full"))
        filled, extended = MILLION + 10_000, MILLION + 30_000
        filling = "--warmup", MILLION, "--steps", filled, "--eval-every", 0
        # label, folder, flags, a step at which learning is under way, the last step
        cases: list[tuple[str, Path, list[object], int, int]] = [
            ("default", default, ["--out"], 1000, STEPS),
            ("150,000 steps", long, ["--steps", 150_000, "--out"], 1000, 150_000),
            ("a million in the buffer", full, [*filling, "--out"], MILLION, filled),
            ("that run, resumed", full, ["--steps", extended, "--resume"], filled, extended),
        ]
        rows = []
        for label, out, options, first, last in cases:
            seconds, peak = train(*options, out)
            early, late = rate(out, first, first + 5000), rate(out, last - 5000, last)
            size = (out / "checkpoint.npz").stat().st_size / 1e6
            rows.append(
                [
                    label,
                    f"{seconds:.1f}",
                    f"{early:.0f}",
                    f"{late:.0f}",
                    f"{peak:.0f}",
                    f"{size:.1f}",
                ]
            )
        header = ["run", "seconds", "early steps/s", "late steps/s", "peak MB", "checkpoint MB"]
        print_table(header, rows)
        print(f"\nTwo default runs at once each keep {side_by_side(Path(name), args.rounds):.0%}.")


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
