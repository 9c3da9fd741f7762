"""Measurements of speed, memory and learning. Run one with `python -m bench.NAME`."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ddpg_tools.errors import DDPGError

ROOT = Path(__file__).parent.parent


def start(arguments: Sequence[object], threads: int = 0) -> subprocess.Popen[str]:
    """Start another Python. Unless `threads` is 0, every library is held to that many."""
    names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NPROC"]
    settings = dict.fromkeys(names, str(threads)) if threads else {}
    if threads == 1:
        settings["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process: subprocess.Popen[str]) -> str:
    """Wait for the process, and return the last line that it printed."""
    last = process.communicate()[0].strip().rpartition("\n")[2]
    if process.returncode:
        raise DDPGError(f"a benchmark process failed: {last}")
    return last
