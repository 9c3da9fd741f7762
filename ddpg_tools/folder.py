"""The run folder: claiming one, and its two text files."""

import csv
import io
import itertools
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ddpg_io.disk import replacing, reporting_os_errors
from ddpg_io.errors import DDPGError
from ddpg_io.migrations import todays_config
from ddpg_tools.config import Config, checked_choices
from ddpg_tools.process import LOCK

COLUMNS = ["step", "train_return", "eval_return", "critic_loss", "mean_q", "saturation", "seconds"]
Row = dict[str, float | None]


def create(out: Path | None, runs: Path, config: Config) -> Path:
    """`out`, or a fresh folder in `runs`. `mkdir` succeeds for only one of two racing runs."""
    if out:
        with reporting_os_errors("write", out):
            out.mkdir(parents=True, exist_ok=True)
            require_empty(out)
        return out
    name = re.sub(r"[^\w.-]+", "-", config.env)[:100].strip(".-")
    with reporting_os_errors("write", runs):
        runs.mkdir(exist_ok=True)
        for number in itertools.count(1):
            folder = runs / f"{name}-seed{config.seed}-{number}"
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def clear(folder: Path) -> None:
    for name in "checkpoint.npz", "policy.npz", "best.npz", "config.json", "progress.csv":
        (folder / name).unlink(missing_ok=True)


def require_empty(folder: Path) -> None:
    """A run's first file is its checkpoint, so a kill before that leaves the folder free."""
    if any(path.name not in (LOCK, "checkpoint.npz.partial") for path in folder.iterdir()):
        raise DDPGError(f"{folder} is not empty: choose another --out, or --resume the run in it")


def write_config(folder: Path, config: Config) -> None:
    with replacing(folder / "config.json") as file:
        file.write(json.dumps(config.as_dict(), indent=2).encode() + b"\n")


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    try:
        values = json.loads(path.read_bytes())
        return Config(**checked_choices(todays_config({"env": values["env"]} | values)))
    except OSError as error:
        raise DDPGError(f"cannot read {path}: {error.strerror}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise DDPGError(f"{path} is damaged ({error})") from error


def write_progress(folder: Path, rows: Sequence[Row]) -> None:
    with replacing(folder / "progress.csv") as file:
        file.write((",".join(COLUMNS) + "\n" + "".join(map(_line, rows))).encode())


def append_progress(folder: Path, row: Row) -> None:
    path = folder / "progress.csv"
    with reporting_os_errors("write", path), path.open("ab") as file:
        file.write(_line(row).encode())


def read_progress(folder: Path) -> list[Row]:
    path = folder / "progress.csv"
    try:
        table = csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig")), restval="cut")
        if missing := [name for name in COLUMNS if name not in (table.fieldnames or [])]:
            raise ValueError(f"its first line must name comma-separated columns, with {missing[0]}")
        lines = [line for line in table if any(line.values())]
        if lines and lines[-1]["seconds"] == "cut":  # a run is writing it now, or was killed
            lines.pop()
        if any(None in line for line in lines):
            raise ValueError("a row has more values than there are columns")
        rows: list[Row] = [
            {c: float(x[c]) if x[c].strip() else None for c in COLUMNS} for x in lines
        ]
        return sorted(rows, key=lambda row: row["step"] or 0)
    except OSError as error:
        raise DDPGError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, csv.Error) as error:
        raise DDPGError(f"{path} is damaged ({error})") from error


def _line(row: Row) -> str:
    values = [row[name] for name in COLUMNS[1:]]
    return ",".join([str(row["step"]), *("" if x is None else f"{x:.6g}" for x in values)]) + "\n"
