"""Making an environment from whatever names one, and flattening its observations."""

import importlib
import inspect
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from ddpg_io.checks import Spaces
from ddpg_io.errors import DDPGError

GymEnv = gym.Env[Any, Any]
Source = str | GymEnv | Callable[..., GymEnv]
FROM_PYTHON = "<python>"  # the name of an environment that cannot be imported
UNNAMED = FROM_PYTHON, "__main__:"  # another process cannot make these
OLD_API = (
    "the environment follows the old Gym API: reset(seed=None, options=None) must return "
    "(observation, info), and step must return five values, with terminated and truncated"
)


class Environment:
    """Gymnasium's `reset` and `step`, from an id, an environment or a function that makes one."""

    def __init__(
        self, source: Source, kwargs: dict[str, Any] | None = None, limit: int = 0
    ) -> None:
        self.kwargs, self.owned = kwargs or {}, not isinstance(source, gym.Env)
        self.name, self.task, self.gym = _make(source, self.kwargs, limit)
        try:
            if not isinstance(self.gym, gym.Env):
                raise DDPGError(f"expected one gymnasium.Env, not a {type(self.gym).__name__}")
            own = _time_limit(self.gym)
            if limit > own > 0:
                raise DDPGError(f"max_episode_steps cannot lift this env's own TimeLimit, {own}")
            self.limit, self.spaces = limit or own, _spaces(self.gym)
        except DDPGError:
            self.close()
            raise
        if self.limit != own:
            self.gym = wrappers.TimeLimit(self.gym, limit)
        self.space = self.gym.observation_space

    def __str__(self) -> str:
        kwargs = f" {json.dumps(self.kwargs, ensure_ascii=False)}" if self.kwargs else ""
        return self.name + kwargs + (f" (limit {self.limit})" if self.limit else "")

    def reset(self, *, seed: int) -> tuple[Any, dict[str, Any]]:
        try:
            result: Any = self.gym.reset(seed=seed)
        except (TypeError, ValueError) as error:
            if _from_gymnasium(error) and "'options'" in str(error):
                raise DDPGError("the environment's reset needs an options=None argument") from error
            if _from_gymnasium(error) and ("keyword" in str(error) or "unpack" in str(error)):
                raise DDPGError(OLD_API) from error
            raise
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise DDPGError(OLD_API)
        return self._flat(result[0]), result[1]

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        try:
            observation, reward, terminated, truncated, info = self.gym.step(action)
        except ValueError as error:
            if _from_gymnasium(error) and "expected 5, got 4" in str(error):
                raise DDPGError(OLD_API) from error
            raise
        return self._flat(observation), reward, terminated, truncated, info

    def _flat(self, observation: Any) -> Any:
        if isinstance(self.space, spaces.Box):
            return observation
        try:
            _require_fit(self.space, observation)
            return spaces.flatten(self.space, observation)
        except (LookupError, TypeError, ValueError) as error:
            raise DDPGError(f"the observation does not fit {self.space}: {error!r}") from error

    def close(self) -> None:
        if self.owned and isinstance(self.gym, gym.Env):
            self.gym.close()


def _require_fit(space: gym.Space[Any], x: Any) -> None:
    """`flatten` checks nothing, and `contains` minds dtypes and a float Box's bounds."""
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            _require_fit(part, x[key])
    elif isinstance(space, spaces.Tuple):
        for part, item in zip(space, x, strict=True):
            _require_fit(part, item)
    elif space.shape is not None and space.dtype is not None:
        cast = np.asarray(x).astype(space.dtype).reshape(space.shape)
        inside = isinstance(space, spaces.Box) or space.contains(cast)
        if cast.dtype.kind != "f" and not (inside and np.array_equal(cast.ravel(), np.ravel(x))):
            raise ValueError(f"{x} is not in {space}")


def _layout(space: gym.Space[Any]) -> str:
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {_layout(part)}" for key, part in space.items()) + "}"
    if isinstance(space, spaces.Tuple):
        return "(" + ", ".join(map(_layout, space)) + ")"
    return str(spaces.flatdim(space))


def _spaces(env: GymEnv) -> Spaces:
    for name in "observation_space", "action_space":
        if not isinstance(getattr(env, name, None), gym.Space):
            raise DDPGError(f"the environment needs a gymnasium.spaces {name}")
    actions, space = env.action_space, env.observation_space
    if not isinstance(actions, spaces.Box):
        raise DDPGError(f"DDPG needs continuous actions in a Box, not {actions}")
    for wrapper in _wrappers(env):
        name = type(wrapper).__name__
        if getattr(wrapper, "_update_running_mean", False):  # `Normalize…`, unless it is frozen
            raise DDPGError(
                f"remove the {name} wrapper: the agent normalises already, "
                "and the wrapper's statistics would reach neither evaluation nor the saved policy"
            )
        if isinstance(wrapper, wrappers.ClipAction) and not actions.is_bounded():
            raise DDPGError(f"remove the {name} wrapper: it hides the bounds, and the agent clips")
    try:
        flattenable = space.is_np_flattenable
    except NotImplementedError:  # a custom space need not say
        flattenable = False
    if not flattenable:
        raise DDPGError(f"observations from {space} cannot be flattened to a fixed size")
    result = Spaces(spaces.flatdim(space), actions.low, actions.high)
    result.layout = _layout(space) if isinstance(space, spaces.Dict | spaces.Tuple) else ""
    return result


def _make(source: Source, kwargs: dict[str, Any], limit: int) -> tuple[str, str, GymEnv]:
    """(the name that makes it again, its Gymnasium id or "", the environment)."""
    if isinstance(source, gym.Env):
        if kwargs:
            raise DDPGError("env_kwargs cannot change an environment that is already built")
        return FROM_PYTHON, "", source
    if not (isinstance(source, str) or callable(source)):
        raise DDPGError(f"env must be an id, an environment or a class, not {source!r}")
    name = name_of(source)
    try:
        if factory := (_factory(name) if isinstance(source, str) else source):
            return name, "", factory(**kwargs)
        # Gymnasium's checker only warns, and only about the first steps; the agent checks all.
        options: dict[str, Any] = {"disable_env_checker": True, **kwargs}
        if limit:
            options["max_episode_steps"] = limit
        env = gym.make(name, **options)
    except Exception as error:
        if not (_from_gymnasium(error) or isinstance(error, gym.error.DependencyNotInstalled)):
            raise
        hint = ""
        if re.search(r"\.py\b|[/\\].*:", name):
            hint = " (write module:Class or module:Id, with no .py or folder)"
        elif isinstance(source, str) and name.startswith(UNNAMED):
            raise DDPGError("this run began in Python: give env, or --env module:Class") from None
        raise DDPGError(f"cannot make the environment {name}{hint}: {error}") from error
    task = spec.id if (spec := env.unwrapped.spec) else ""  # "Pendulum" is "Pendulum-v1"
    return "".join(name.rpartition(":")[:2]) + task, task, env


def name_of(source: Source) -> str:
    if isinstance(source, str):
        return source.strip()
    if inspect.isclass(source) or inspect.isfunction(source):
        name = f"{source.__module__}:{source.__qualname__}"
        if source.__module__ in sys.modules and _factory(name) is source:
            return name
    return FROM_PYTHON


def _factory(name: str) -> Callable[..., GymEnv] | None:
    """The class or function that module:Name names, unless it is registered under that name."""
    module, colon, attribute = name.partition(":")
    if not colon:
        return None
    if module not in sys.modules and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())  # an installed command does not look there by itself
    found = getattr(importlib.import_module(module), attribute, None)
    ids = [s for s in gym.registry.values() if s.name == attribute and not s.namespace]
    return (
        found if callable(found) and all(s.entry_point not in (found, name) for s in ids) else None
    )


def _from_gymnasium(error: BaseException) -> bool:
    """Whether Gymnasium raised this itself. What users' own code raises keeps its traceback."""
    while error.__cause__:
        error = error.__cause__
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    return packages <= {"gymnasium", "importlib", "ddpg_tools"}


def _wrappers(env: GymEnv) -> Iterator[GymEnv]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _time_limit(env: GymEnv) -> int:
    """The tightest limit, or 0. `spec` would be None unless `gym.make` built the environment."""
    limits = [w._max_episode_steps for w in _wrappers(env) if isinstance(w, wrappers.TimeLimit)]
    return min(limits, default=0)
