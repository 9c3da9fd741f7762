"""Checks on everything that passes between the agent and an environment."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ddpg_io.errors import DDPGError
from ddpg_io.settings import checked
from nn import Array

LARGEST = 3e38  # that float32 can store


def as_array(value: Any) -> Array:
    """`np.asarray`, but it takes a tensor that has a gradient, and never reveals a masked value."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, list | tuple):
        return np.asarray([x if np.isscalar(x) else as_array(x) for x in value])
    if np.ma.is_masked(value):
        return np.ma.filled(value.astype(float), np.nan)  # which is then refused, as any NaN is
    return np.asarray(value.detach() if hasattr(value, "detach") else value)


def vector(value: Any, size: int, name: str) -> Array:
    """A flat float64 copy of `value`, which must hold `size` numbers that float32 can store."""
    try:
        if (x := as_array(value)).dtype.kind == "c":
            raise TypeError
        x = x.astype(np.float64).ravel()
    except (TypeError, ValueError):
        hint = ": use gymnasium.spaces.flatten" if isinstance(value, dict | tuple) else ""
        raise DDPGError(f"the {name} must be real numbers, not {value!r:.80}{hint}") from None
    if x.size != size:
        raise DDPGError(f"the {name} has size {x.size}, but size {size} is expected")
    if not np.vdot(x, x) < LARGEST**2:
        worst = np.abs(x).argmax()  # the first NaN, if there is one
        shown = "None" if value is None else "masked" if np.ma.is_masked(value) else x[worst]
        raise DDPGError(f"the {name} is not finite in float32: element {worst} is {shown}")
    return x


def outcome(r: Any, terminated: Any, truncated: Any) -> tuple[float, bool, bool]:
    """A step's reward and its two flags, as plain values."""
    if not (isinstance(r, float) and abs(r) < LARGEST):
        r = vector(r, 1, "reward").item()
    return float(r), _flag(terminated, "terminated"), _flag(truncated, "truncated")


def _flag(value: Any, name: str) -> bool:
    if value is not False and as_array(value).ravel().tolist() not in ([0], [1]):
        raise DDPGError(f"{name} must be True or False, not {value!r}")
    return value is not False and bool(as_array(value).item())


def _inside(x: Array, low: Array, high: Array) -> bool:
    rounding = high / 2000 - low / 2000 + 1e-6 * np.abs(high)
    return bool(((low - rounding <= x) & (x <= high + rounding)).all())


class Spaces:
    """The size of the observations and the bounds of the actions, which a saved policy keeps."""

    def __init__(self, obs_dim: int, low: ArrayLike, high: ArrayLike) -> None:
        self.obs_dim = checked("obs_dim", obs_dim, int, "[1, inf)")
        self.layout = ""  # the order of a composite observation's parts, if known
        self.low, self.high = (
            np.array(x, None if isinstance(x, np.ndarray) else np.float32) for x in (low, high)
        )
        self.act_dim = self._free_dimensions()
        self._last_action: tuple[Any, bytes] = None, b""  # the array, and what it held

    def _free_dimensions(self) -> int:
        low, high = self.low, self.high
        if low.dtype.kind != "f":
            raise DDPGError(f"DDPG needs continuous actions, but these are {low.dtype}")
        if low.shape != high.shape:
            raise DDPGError(f"action bounds differ in shape: {low.shape}, {high.shape}")
        if not (np.abs(np.array([low, high], float)) < 1e38).all():
            raise DDPGError(f"DDPG needs real, finite action bounds, not {self}")
        if (low > high).any() or not (low < high).any():
            raise DDPGError(f"the action bounds leave nothing to choose: {self}")
        return int(np.sum(low < high))

    def __str__(self) -> str:
        return f"low {self.low.tolist()}, high {self.high.tolist()}"

    def observation(self, value: Any) -> Array:
        return vector(value, self.obs_dim, "observation")

    def action(self, value: Any) -> Array:
        return vector(value, self.low.size, "action").reshape(self.low.shape)

    def within_bounds(self, value: Any) -> Array:
        """A controller's output, in the shape, range and type of an action."""
        if np.isscalar(value):  # one number stands for every element
            value = np.full(self.low.shape, value)
        return np.asarray(self.action(value).clip(self.low, self.high), self.low.dtype)

    def holds_for(self, low: Array, high: Array) -> bool:
        """Whether all of our actions lie within these bounds."""
        ours = np.array([self.low, self.high]).reshape(2, -1)
        return low.size == self.low.size and _inside(ours, low.ravel(), high.ravel())

    def note_action(self, action: Array) -> Array:
        """Note the action that the agent gave out, so that `transition` can see a change to it."""
        self._last_action = action, action.tobytes()
        return action

    def transition(self, s: Any, a: Any, s2: Any) -> tuple[Array, Array, Array]:
        """Checked copies. This catches the ways in which a user's own loop could go wrong."""
        reused = s is s2 and not (np.isscalar(s) or isinstance(s, tuple))  # those cannot change
        if reused or (type(s) is type(s2) is np.ndarray and np.shares_memory(s, s2)):
            raise DDPGError("s and s2 share memory: copy each observation that the env returns")
        given, as_given = self._last_action
        if a is None or a is not given:
            if not _inside(a := self.action(a), self.low, self.high):
                raise DDPGError(f"the action {a} is outside its bounds: {self}")
        elif a.tobytes() != as_given:
            raise DDPGError("the action was changed in place: change a copy, or give env one")
        return self.observation(s), a, self.observation(s2)

    def require_same(self, other: "Spaces", whose: str = "the saved") -> None:
        """Refuse an environment, `other`, that a saved policy would misread."""
        ours, theirs = ((x.obs_dim, x.low.tolist(), x.high.tolist()) for x in (self, other))
        if ours != theirs:
            raise DDPGError(
                f"{whose} observation size and action bounds are {ours}, "
                f"but this environment's are {theirs}"
            )
        if self.layout and other.layout and self.layout != other.layout:
            raise DDPGError(
                f"{whose} observation's parts are {self.layout}, "
                f"but this environment's are {other.layout}"
            )
