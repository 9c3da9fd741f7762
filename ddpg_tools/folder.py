"""The run folder: claiming one, and its two text files."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ddpg_io import DDPGError, replacing, reporting_os_errors
from ddpg_io.migrations import todays_config
from ddpg_tools.config import JSON_SETTINGS, Config, checked_choices
from ddpg_tools.process import LOCK

COLUMNS = ["step", "train_return", "eval_return", "critic_loss", "mean_q", "saturation", "seconds"]
COLUMNS += ["episode_length", "terminated"]  # which the files of formats 1 and 2 lack
FILES = "checkpoint.npz", "policy.npz", "best.npz", "start.npz", "config.json", "progress.csv"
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
    for name in FILES:
        (folder / name).unlink(missing_ok=True)


def require_empty(folder: Path) -> None:
    """A run's first file is its checkpoint, so a kill before that leaves the folder free."""
    if any(path.name not in (LOCK, "checkpoint.npz.partial") for path in folder.iterdir()):
        raise DDPGError(f"{folder} is not empty: choose another --out, or --resume the run in it")


def write_config(folder: Path, config: Config) -> None:
    with replacing(folder / "config.json") as file:
        file.write(json.dumps(config.as_dict(), indent=2).encode() + b"\n")


def read_config(folder: Path) -> Config:
    with _reading(folder / "config.json") as text:
        values = json.loads(text)
        if not (isinstance(values, dict) and "env" in values):
            raise ValueError("it names no env")
        for name in values.keys() & JSON_SETTINGS:  # as text, since they have their tags already
            values[name] = json.dumps(values[name])
        return Config(**checked_choices(todays_config(values)))


def write_progress(folder: Path, rows: Sequence[Row]) -> None:
    with replacing(folder / "progress.csv") as file:
        file.write((",".join(COLUMNS) + "\n" + "".join(map(_line, rows))).encode())


def append_progress(folder: Path, row: Row) -> None:
    path = folder / "progress.csv"
    with reporting_os_errors("write", path), path.open("ab") as file:
        file.write(_line(row).encode())


def read_progress(folder: Path) -> list[Row]:
    with _reading(folder / "progress.csv") as text:
        header, *lines = [x for x in csv.reader(io.StringIO(text)) if "".join(x).strip()] or [[]]
        if missing := [name for name in COLUMNS[:-2] if name not in header]:
            raise ValueError(f"its first line must name comma-separated columns, with {missing[0]}")
        if lines and len(lines[-1]) < len(header):  # a run is writing it now, or was killed
            lines.pop()
        if any(len(line) != len(header) for line in lines):
            raise ValueError("a row does not have one value for each column")
        table = [dict(zip(header, line, strict=True)) for line in lines]
        rows = [{c: float(x[c]) if x.get(c, "").strip() else None for c in COLUMNS} for x in table]
        return sorted(rows, key=lambda row: row["step"] or 0)


@contextmanager
def _reading(path: Path) -> Iterator[str]:
    with reporting_os_errors("read", path):
        data = path.read_bytes()
    try:
        yield data.decode("utf-8-sig")
    except (ValueError, csv.Error) as error:
        raise DDPGError(f"{path} is damaged ({error})") from error


def _line(row: Row) -> str:
    values = [row.get(name) for name in COLUMNS[1:]]
    return ",".join([str(row["step"]), *("" if x is None else f"{x:.6g}" for x in values)]) + "\n"
