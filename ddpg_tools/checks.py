"""Checks on the values that users pass in."""

import math
from dataclasses import field, fields
from typing import Any, TypeVar

import numpy as np

from ddpg_tools.errors import DDPGError
from nn import Array

T = TypeVar("T")


def setting(default: T, allowed: str, meaning: str) -> T:
    """A dataclass field. `allowed` is an interval, "(0, 1]", or choices, "a|b", or "" for any."""
    return field(default=default, metadata={"allowed": allowed, "meaning": meaning})


def check_settings(settings: Any) -> None:
    """Refuse a value that a field does not allow, and store the others as plain Python values."""
    for spec in fields(settings):
        value, allowed = getattr(settings, spec.name), spec.metadata["allowed"]
        if isinstance(spec.default, tuple):
            items = value if isinstance(value, list | tuple | np.ndarray) else [value]
            value = tuple(_checked(spec.name, item, int, allowed) for item in items)
        else:
            value = _checked(spec.name, value, type(spec.default), allowed)
        object.__setattr__(settings, spec.name, value)


def _checked(name: str, value: Any, kind: type, allowed: str) -> Any:
    if kind in (int, float):
        low, high = map(float, allowed[1:-1].split(","))
        expected = f"a {'whole ' if kind is int else ''}number in {allowed}"
        good = bool(
            isinstance(value, int | float | np.integer | np.floating)
            and not isinstance(value, bool)
            and (low <= value if allowed[0] == "[" else low < value)
            and (value <= high if allowed[-1] == "]" else value < high)
            and (kind is float or value == int(value))
        )
    elif allowed:
        expected, good = allowed.replace("|", " or "), value in allowed.split("|")
    else:
        expected, good = f"a {kind.__name__}", isinstance(value, kind)
    if not good:
        raise DDPGError(f"{name} must be {expected}, not {value!r}")
    return kind(value)


def vector(value: Any, size: int, name: str) -> Array:
    """A flat float64 copy of `value`, which must hold `size` numbers that float32 can store."""
    try:
        x = np.array(value, np.float64).ravel()
    except (TypeError, ValueError):
        raise DDPGError(f"the {name} must be numeric, not this {type(value).__name__}") from None
    if x.size != size:
        raise DDPGError(f"the {name} has size {x.size}, but size {size} is expected")
    if not math.hypot(*x.tolist()) < 3e38:
        worst = np.abs(x).argmax()  # the first NaN, if there is one
        shown = "None" if value is None else x[worst]
        raise DDPGError(f"the {name} is not finite in float32: element {worst} is {shown}")
    return x


def check_transition(
    s: Any, r: Any, s2: Any, obs_dim: int, steps_left: int
) -> tuple[Array, float, Array]:
    """Catch the ways in which a user's own loop could go quietly wrong."""
    if steps_left <= 0:  # the learning rates may have fallen to zero, and the buffer be too small
        raise DDPGError("the agent has taken all the steps it was built for: raise Settings.steps")
    if s is s2:
        raise DDPGError("s and s2 are one array: copy each observation that the env returns")
    s, s2 = vector(s, obs_dim, "observation"), vector(s2, obs_dim, "observation")
    return s, vector(r, 1, "reward").item(), s2


def check_finite(step: int, **gradients: Array) -> None:
    for name, gradient in gradients.items():
        if not math.isfinite(gradient.dot(gradient)):
            raise DDPGError(
                f"step {step}: the {name}'s loss is no longer finite: lower the learning rates"
            )
