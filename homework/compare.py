"""Comparing a student's answer with the right one, and with the classic wrong ones."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np


class Wrong(Exception):
    """The message shows the example that failed."""


def same(got: Any, expected: Any) -> bool:
    """Whether arrays, or lists of them, have equal shapes and nearly equal values."""
    if isinstance(expected, list | tuple):
        fits = isinstance(got, list | tuple) and len(got) == len(expected)
        return fits and all(map(same, got, expected))
    fits = isinstance(got, np.ndarray) and got.shape == np.shape(expected)
    return fits and bool(np.allclose(got, expected, rtol=1e-4, atol=1e-6))


def shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{(value.astype(float).round(4) + 0).tolist()}, of shape {value.shape}"
    if isinstance(value, list | tuple) and value:
        return "".join("\n    " + shown(x).strip().replace("\n", "\n  ") for x in value)
    return repr(value)


def expect(
    what: str, inputs: Mapping[str, Any], expected: Any, got: Any, mistakes: Mapping[str, Any]
) -> None:
    """`mistakes` has what each classic mistake would give, under its description."""
    if not same(got, expected):
        values = {**inputs, "expected": expected, "got": got}
        lines = [f"  {name} = {shown(x)}" for name, x in values.items()]
        named = [f"That looks like {name}." for name, x in mistakes.items() if same(got, x)]
        hint = ["Does it have a `return`?"] if got is None else named[:1]
        raise Wrong("\n".join([f"{what} is wrong.", *hint, "The example:", *lines]))


@contextmanager
def hint_on_failure(mistake: str, applies: Callable[[Exception], bool]) -> Iterator[None]:
    """Name a mistake that is known by how the code failed, and not by what it returned."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NotImplementedError) or not applies(error):
            raise
        raise Wrong(f"That looks like {mistake}.") from error


def parts(what: str, got: Any, names: str) -> tuple[Any, Any]:
    if not (isinstance(got, tuple | list) and len(got) == 2):
        raise Wrong(f"{what} must return two things, {names}, but returned {shown(got)}")
    return got[0], got[1]
