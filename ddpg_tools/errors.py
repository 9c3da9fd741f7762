"""How a command ends when something goes wrong: one line for the user's faults."""

import io
import signal
import sys
from collections.abc import Callable

from ddpg_io import DDPGError

__all__ = ["DDPGError", "report_errors"]


def report_errors(command: Callable[[], object]) -> int:
    """Run a command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every pipe can carry γ
    try:
        command()
    except DDPGError as error:
        line = " ".join(str(error).split())
        print(f"error: {line}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt:  # a shell stops its loop only if the signal itself ends the process
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    return 0
