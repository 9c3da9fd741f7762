"""Declaring the fields of a dataclass of settings, and checking their values."""

from collections.abc import Mapping
from dataclasses import field, fields
from difflib import get_close_matches
from typing import Any

import numpy as np

from ddpg_io.errors import DDPGError

# Other libraries' names for our settings.
OTHER_LIBRARIES = {name: ["actor_lr", "critic_lr"] for name in ("lr", "learning_rate")}
OTHER_LIBRARIES["gradient_steps"] = ["updates_per_step"]


def setting(default: Any, allowed: str, meaning: str) -> Any:
    """A field. `allowed` is an interval, "(0, 1]", or choices, "a|b", or "" for any value."""
    metadata = {"kind": type(default), "allowed": allowed, "meaning": meaning}
    return field(default=default, metadata=metadata)


def automatic(kind: type, allowed: str, meaning: str) -> Any:
    """A field whose default is None, which means that a rule chooses the value."""
    return field(default=None, metadata={"kind": kind, "allowed": allowed, "meaning": meaning})


def checked_settings(owner: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` for some fields of the dataclass `owner`, each checked and made a plain value."""
    specs = {spec.name: spec for spec in fields(owner)}
    result: dict[str, Any] = {}
    for name, value in values.items():
        if name not in specs:
            hint = " and ".join(OTHER_LIBRARIES.get(name, get_close_matches(name, specs, 1)))
            raise DDPGError(f"there is no setting called {name}{hint and ': try '}{hint}")
        kind, allowed = specs[name].metadata["kind"], specs[name].metadata["allowed"]
        if value is None and specs[name].default is None:
            result[name] = value
        elif kind is tuple:
            items = value if isinstance(value, list | tuple | np.ndarray) else [value]
            result[name] = tuple(checked(name, item, int, allowed) for item in items)
        else:
            result[name] = checked(name, value, kind, allowed)
    return result


def checked(name: str, value: Any, kind: type, allowed: str = "") -> Any:
    """`value` as a plain `kind`, if `allowed` admits it."""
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
