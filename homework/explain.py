"""An exception, explained in terms of the student's own code."""

import linecache
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from homework.compare import Wrong


def students_frames(error: BaseException, file: Path) -> list[tuple[FrameType, int]]:
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame, line) for frame, line in frames if frame.f_code.co_filename == str(file)]


def unwritten_function(error: BaseException | None, file: Path) -> str:
    """The name and line of the function that raised `NotImplementedError`, or else ""."""
    if not (isinstance(error, NotImplementedError) and (frames := students_frames(error, file))):
        return ""
    frame, line = frames[-1]
    return f"`{frame.f_code.co_name}`, at line {line}"


def explanation(error: BaseException, file: Path) -> str:
    if isinstance(error, Wrong):
        cause = error.__cause__
        return f"{explanation(cause, file)}\n{error}" if cause else str(error)
    frames = students_frames(error, file)
    if frames or isinstance(error, SyntaxError):
        lines = ["Your code raised an exception:"]
    else:
        lines = ["The checker could not use your function, or what it returned:"]
    linecache.checkcache(str(file))
    for frame, line in frames:
        lines.append(f'  File "{file}", line {line}, in {frame.f_code.co_name}')
        lines.append(f"    {linecache.getline(str(file), line).strip()}")
        shapes = [f"{name} {shape}" for name, x in frame.f_locals.items() if (shape := shape_of(x))]
        if shapes:
            lines.append(f"    The shapes there: {', '.join(shapes)}")
    return "\n".join([*lines, "".join(traceback.format_exception_only(error)).rstrip()])


def shape_of(value: Any) -> str:
    """The shape of an array, or those of a network's or a batch's arrays. Otherwise ""."""
    if isinstance(value, np.ndarray):
        return str(value.shape)
    if isinstance(value, list | tuple) and 0 < len(value) < 10:
        arrays = [x for x in value if isinstance(x, np.ndarray)]
        if len(arrays) == len(value):
            return str([x.shape for x in arrays])
    return ""
