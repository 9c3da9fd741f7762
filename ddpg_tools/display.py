"""Standard output: tables, and progress as one live line on a terminal or plain lines in a pipe."""

import os
import shutil
import sys
import time
from collections.abc import Sequence

from ddpg_tools.folder import Row


class Display:
    def __init__(self, step: int, steps: int, quiet: bool) -> None:
        self.first, self.steps, self.quiet = step, steps, quiet
        self.terminal = not quiet and sys.stdout.isatty()
        self.started = self.drawn = time.monotonic()
        self.width = 0  # of the live line now on the screen
        self.last_row = ""  # a run can be stopped on a step that was just reported

    def say(self, text: str) -> None:
        self._write(f"{self._erase()}{text}\n")

    def row(self, row: Row) -> None:
        names = {"train_return": "training", "eval_return": "noise-free", "mean_q": "Q"}
        cells = [
            f"{label} {row[name]:<9.4g}" for name, label in names.items() if row[name] is not None
        ]
        if (line := f"step {row['step']:<8} {' '.join(cells)}") != self.last_row:
            self.say(f"{line} {row['seconds']:.0f} s")
        self.last_row = line

    def tick(self, step: int) -> None:
        if self.terminal and (now := time.monotonic()) > self.drawn + 0.2:
            self.drawn, rate = now, (step - self.first) / (now - self.started)
            minutes, seconds = divmod(round((self.steps - step) / rate), 60)
            line = (
                f"{step / self.steps:4.0%}  step {step} of {self.steps}  "
                f"{rate:.0f} steps/s  {minutes}:{seconds:02} left"
            )[: shutil.get_terminal_size().columns - 1]
            self._write(self._erase() + line)
            self.width = len(line)

    def close(self) -> None:
        self._write(self._erase())

    def _erase(self) -> str:
        width, self.width = self.width, 0
        return f"\r{' ' * width}\r" if width else ""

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
