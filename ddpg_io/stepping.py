"""Resetting and stepping an environment. Training and evaluation both do it here."""

import math
import re
import traceback
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ddpg_io.checks import Spaces, outcome
from ddpg_io.errors import DDPGError, Diverged
from nn import Array

API = (
    "Gymnasium's API, unlike old Gym's, has reset(seed=None, options=None) return (observation, "
    "info), and step return five values: (observation, reward, terminated, truncated, info)"
)

Outcome = tuple[Array, float, bool, bool, dict[str, Any]]  # as from Gymnasium's `step`
_last_to_reset: "WeakValueDictionary[int, CheckedEnv]" = WeakValueDictionary()  # by the env's id


class CheckedEnv:
    """`env`, with all that it returns checked."""

    def __init__(self, env: Any, spaces: Spaces) -> None:
        self.env = env
        self.spaces = spaces
        self.id = id(getattr(env, "unwrapped", env))
        self.flatten = getattr(env, "flat_observation", lambda observation: observation)

    def was_last_to_reset(self) -> bool:
        """False at first, and after another `CheckedEnv` has used the same environment."""
        return _last_to_reset.get(self.id) is self

    def reset(self, seed: int | None) -> tuple[Array, dict[str, Any]]:
        _last_to_reset[self.id] = self
        observation, info = _call(self.env.reset, 2, seed=seed)
        if not isinstance(info, dict):
            raise DDPGError(f"reset must return (observation, info), with a dict, not {info!r}")
        box = getattr(self.env, "action_space", None)
        if box is not None and not self.spaces.holds_for(box.low, box.high):
            raise DDPGError(f"the action space is now {box}, but the agent acts in {self.spaces}")
        return self._observation(observation), info

    def step(self, action: Any) -> Outcome:
        """The environment gets a copy of the action, which it may change."""
        if math.isnan(np.vdot(action, action)):
            raise Diverged("the policy's action is not finite")
        observation, r, terminated, truncated, info = _call(self.env.step, 5, np.array(action))
        r, terminated, truncated = outcome(r, terminated, truncated)
        return self._observation(observation), r, terminated, truncated, info

    def _observation(self, value: Any) -> Array:
        self.as_given = value
        s = self.spaces.observation(self.flatten(value))
        s.flags.writeable = False  # a callback sees it before it is stored as the next step's s
        return s


def _call(method: Callable[..., Any], count: int, *arguments: Any, **keywords: Any) -> Any:
    """The `count` values that `reset` or `step` returns."""
    try:
        result = method(*arguments, **keywords)
    except (TypeError, ValueError) as error:
        if raised_by_gymnasium(error) and re.search("unpack|keyword", str(error)):
            raise DDPGError(f"{method.__name__} failed: {error}. {API}") from error
        raise
    if (given := len(result) if isinstance(result, tuple | list) else 1) != count:
        raise DDPGError(f"{method.__name__} must return {count} values, not {given}. {API}")
    return result


def raised_by_gymnasium(error: BaseException) -> bool:
    """Whether none of the user's code is in the traceback. An error in theirs keeps it."""
    while error.__cause__:
        error = error.__cause__
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    return packages <= {"gymnasium", "importlib", "ddpg_io", "ddpg_tools"}
