"""Writing a file so that a kill or a full disk leaves the previous one whole."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ddpg_io.errors import DDPGError

PathLike = str | os.PathLike[str]


@contextmanager
def reporting_os_errors(verb: str, path: PathLike) -> Iterator[None]:
    """Turn the operating system's refusal into one line that names `path`."""
    try:
        yield
    except OSError as error:
        raise DDPGError(f"cannot {verb} {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a scratch file that takes the place of `path` once it is safely on the disk."""
    target = Path(path).expanduser()
    scratch = Path(f"{target}.partial")
    with reporting_os_errors("write", path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            try:
                scratch.replace(target)
            except PermissionError:  # Windows refuses while a reader has the file open
                time.sleep(0.5)
                scratch.replace(target)
        finally:
            with suppress(OSError):
                scratch.unlink()
