"""Environment steps a second on Pendulum-v1, beside whichever peers are installed.

Every timing is its own process, and each round runs them all in turn, on one thread and on all.
Ours is plain DDPG, as the peers' is. A ratio compares, within one round, ours on its default of
one thread, or on all, with the peer's better setting.
"""

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from bench import ROOT, finish, start
from bench.peers import UNTIMED, WARMUP
from ddpg_tools.cli import Parser, positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.folder import read_progress

OURS = "ddpg-np"
PEERS = {
    "Stable-Baselines3": "stable_baselines3",
    "SBX": "sbx",
    "RLtools (TD3)": "rltools",
    "matrix products alone": "numpy",
}
SIZES = {64: (128, 4000), 256: (256, 2000)}  # width: batch, steps


def rate(folder: Path, first: int, last: int) -> float:
    """Steps a second between two rows of a run's progress.csv."""
    seconds = {row["step"]: row["seconds"] or 0 for row in read_progress(folder)}
    return (last - first) / (seconds[last] - seconds[first])


def measure(name: str, width: int, threads: int) -> float:
    m, steps = SIZES[width]
    if name != OURS:
        return float(
            finish(start([ROOT / "bench/peers.py", PEERS[name], width, m, steps], threads))
        )
    flags = f"--hidden {width} {width} --batch-size {m} --steps {steps} --warmup {WARMUP}"
    flags += " --preset plain --eval-every 0"
    with tempfile.TemporaryDirectory() as out:
        finish(start([ROOT / "train.py", *flags.split(), "--out", out], threads))
        return rate(Path(out), UNTIMED, steps)


def spread(values: list[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}}–{max(values):{form}})"


def compare(names: list[str], width: int, rounds: int) -> None:
    choices = sorted({1, os.cpu_count() or 1})
    rates: dict[str, dict[int, list[float]]] = {n: {t: [] for t in choices} for n in names}
    for _ in range(rounds):
        for name in names:
            for threads in choices:
                rates[name][threads].append(measure(name, width, threads))
    best = {name: max(choices, key=lambda t: median(rates[name][t])) for name in names}
    rows = []
    for name in names:
        theirs = rates[name][best[name]]
        ratios = [
            spread([a / b for a, b in zip(rates[OURS][t], theirs, strict=True)], ".2f")
            for t in choices
        ]
        speeds = [spread(rates[name][t], ".0f") for t in choices]
        rows.append([name, *speeds, *([""] * len(choices) if name == OURS else ratios)])
    print(f"\nHidden {width}-{width}, batch {SIZES[width][0]}: median (range) of {rounds} rounds\n")
    header = [f"{what} on {t}" for what in ("steps/s", "our lead") for t in choices]
    print_table(["threads:", *header], rows)


def main() -> None:
    flags = Parser(prog="python -m bench.speed", description=__doc__)
    flags.add_argument("--rounds", type=positive, default=5, help="(default: %(default)s)")
    flags.add_argument("--width", type=int, choices=SIZES, help="only this size (default: both)")
    args = flags.parse_args()
    installed = [name for name, module in PEERS.items() if find_spec(module)]
    if missing := [name for name in PEERS if name not in installed]:
        print(f"Not installed, so left out: {', '.join(missing)}. See docs/benchmarks.md.")
    for width in [args.width] if args.width else SIZES:
        compare([OURS, *installed], width, args.rounds)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
