"""The command line: flags made from the settings' definitions."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

from ddpg_io.settings import OTHER_LIBRARIES
from ddpg_np import Settings
from ddpg_tools.config import Config
from ddpg_tools.errors import report_errors
from ddpg_tools.launch import open_run


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        typed = re.findall(r"__(\w+)", message.replace("-", "_"))
        ours = [f"--{x}".replace("_", "-") for name in typed for x in OTHER_LIBRARIES.get(name, [])]
        hint = f"try {' and '.join(ours)}" if ours else "see --help"
        self.exit(2, f"error: {message} ({hint})\n")


def whole(text: str) -> int:
    """A whole number, written as 100000, 100_000 or 1e5."""
    if text.isdecimal():
        return int(text)
    if "e" in text.lower() or "." not in text:  # 15.000 could mean fifteen or fifteen thousand
        try:
            if float(text).is_integer():
                return int(float(text))
        except ValueError:
            pass
    raise argparse.ArgumentTypeError(f"write a whole number such as 15000 or 1e5, not {text!r}")


def positive(text: str) -> int:
    if (number := whole(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return number


def parse(argv: Sequence[str] | None = None) -> dict[str, Any]:
    """Only the flags that were typed, so that a preset or a saved run can supply the rest."""
    parser = Parser(
        description="Train DDPG. A known task has its own --steps: see docs/runs.md.",
        usage="%(prog)s [--env ID] [--out DIR | --resume DIR] [settings]",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    run, agent = parser.add_argument_group("the run"), parser.add_argument_group("the agent")
    run.add_argument("--out", metavar="DIR", help="the run's folder (default: a new one in runs/)")
    run.add_argument("--resume", metavar="DIR", help="finish this run; --steps N extends it")
    run.add_argument("--quiet", action="store_true", help="print only warnings and errors")
    for spec in fields(Config):
        default, allowed, kind = spec.default, spec.metadata["allowed"], spec.metadata["kind"]
        shown = "automatic" if default is None else str(default) or "none"
        options: dict[str, Any]
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
            shown = {"True": "on", "False": "off"}.get(shown, shown)
        elif kind is tuple:
            options = {"type": whole, "nargs": "+", "metavar": "N"}
        elif kind is int:
            options = {"type": whole, "metavar": "N"}
        elif kind is float:
            options = {"type": float, "metavar": "X"}
        else:
            options = {"metavar": allowed or ("FILE" if spec.name == "init" else "TEXT")}
        (agent if hasattr(Settings, spec.name) else run).add_argument(
            "--" + spec.name.replace("_", "-"),
            help=f"{spec.metadata['meaning']} (default: {shown})",
            **options,
        )
    return vars(parser.parse_args(argv))


def main() -> int:
    """ddpg-train."""

    def command() -> None:
        with open_run(**parse()) as run:
            run.learn()

    return report_errors(command)
