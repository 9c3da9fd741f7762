"""Writing a file so that a kill or a full disk leaves the previous one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ddpg_tools.errors import DDPGError

PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Report the operating system's refusals as one line that names `path`."""
    try:
        yield
    except OSError as error:
        raise DDPGError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a scratch file that takes the place of `path` once it is safely on the disk."""
    target = Path(path).expanduser()
    scratch = Path(f"{target}.partial")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(target)
        finally:
            with suppress(OSError):
                scratch.unlink()
