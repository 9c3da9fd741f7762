"""What a run prints: rows and a live line on standard output, and warnings on standard error."""

import os
import shutil
import sys
import time
from collections.abc import Mapping, Sequence

# The printed columns of progress.csv: heading and format.
PRINTED = {
    "step": ("step", "d"),
    "train_return": ("training", ".4g"),
    "episode_length": ("length", ".0f"),
    "terminated": ("terminated", ".0%"),
    "eval_return": ("noise-free", ".5g"),
    "mean_q": ("Q", ".3g"),
    "seconds": ("seconds", ".0f"),
}


def warn(text: str) -> None:
    erase = "\r\x1b[K" if sys.stderr.isatty() and sys.platform != "win32" else ""  # the live line
    print(f"{erase}Warning: {text}", file=sys.stderr, flush=True)


class Display:
    def __init__(self, step: int, steps: int, quiet: bool) -> None:
        self.first, self.steps, self.quiet = step, steps, quiet
        self.terminal = not quiet and sys.stdout.isatty()
        self.started = self.drawn = time.monotonic()
        self.width = 0  # of the live line now on the screen
        self.last_row: list[str] = []  # a run can be stopped on a step that was just reported

    def say(self, text: str) -> None:
        self.erase()
        self._write(f"{text}\n")

    def row(self, row: Mapping[str, float | None]) -> None:
        if not self.last_row:
            self.say(" ".join(heading.rjust(10) for heading, _ in PRINTED.values()))
        cells = [
            "" if row.get(x) is None else f"{row[x]:{form}}" for x, (_, form) in PRINTED.items()
        ]
        if cells[:-1] != self.last_row[:-1]:
            self.say(" ".join(cell.rjust(10) for cell in cells))
        self.last_row = cells

    def tick(self, step: int) -> None:
        if self.terminal and (now := time.monotonic()) > self.drawn + 0.2:
            self.drawn, rate = now, (step - self.first) / (now - self.started)
            minutes, seconds = divmod(round((self.steps - step) / rate), 60)
            line = (
                f"{step / self.steps:4.0%}  step {step} of {self.steps}  "
                f"{rate:.0f} steps/s  {minutes}:{seconds:02} left"
            )[: shutil.get_terminal_size().columns - 1]
            self.erase()
            self._write(line)
            self.width = len(line)

    def erase(self) -> None:
        self._write(f"\r{' ' * self.width}\r" if self.width else "")
        self.width = 0

    def _write(self, text: str) -> None:
        try:
            if not self.quiet:
                print(text, end="", flush=True)
        except OSError:  # the reader has gone, as after `| head`; the run matters more than its log
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A table for the terminal that is also valid Markdown."""
    cells = [[str(cell).replace("|", r"\|") for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)
