"""The run folder: claiming one, keeping other processes out, and its two text files."""

import csv
import io
import itertools
import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from ddpg_tools.config import Config
from ddpg_tools.errors import DDPGError
from ddpg_tools.files import PathLike, replacing, writing

COLUMNS = ["step", "train_return", "eval_return", "critic_loss", "mean_q", "saturation", "seconds"]
Row = dict[str, float | None]
LOCK = ".lock"


def create(out: PathLike | None, config: Config) -> Path:
    """`out`, or a fresh folder in runs/. `mkdir` succeeds for only one of two racing runs."""
    if out is not None:
        folder = Path(out).expanduser()
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            require_empty(folder)
        return folder
    name = re.sub(r"[^\w.-]+", "-", config.env)[:100].strip(".-")
    with writing("runs"):
        Path("runs").mkdir(exist_ok=True)
        for number in itertools.count(1):
            folder = Path("runs", f"{name}-seed{config.seed}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def clear(folder: Path) -> None:
    for name in "checkpoint.npz", "policy.npz", "best.npz", "config.json", "progress.csv":
        (folder / name).unlink(missing_ok=True)


def require_empty(folder: Path) -> None:
    if any(path.name != LOCK for path in folder.iterdir()):
        raise DDPGError(f"{folder} is not empty: choose another --out, or --resume the run in it")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder. The system drops the lock when the process ends, however it ends."""
    with writing(folder):
        file = (folder / LOCK).open("ab")
    with file:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise DDPGError(f"another process is training in {folder}") from None
        yield


def write_config(folder: Path, config: Config) -> None:
    values = asdict(config) | {"env_kwargs": config.kwargs}
    with replacing(folder / "config.json") as file:
        file.write(json.dumps(values, indent=2).encode() + b"\n")


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    try:
        values = json.loads(path.read_bytes())
        return Config(**{"env": values["env"]} | values)
    except OSError as error:
        raise DDPGError(f"cannot read {path}: {error.strerror}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise DDPGError(f"{path} is damaged ({error})") from error


def write_progress(folder: Path, rows: Sequence[Row]) -> None:
    with replacing(folder / "progress.csv") as file:
        file.write((",".join(COLUMNS) + "\n" + "".join(map(_line, rows))).encode())


def append_progress(folder: Path, row: Row) -> None:
    path = folder / "progress.csv"
    with writing(path), path.open("ab") as file:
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
