"""Making an environment from whatever names one, with arguments that a run can record."""

import importlib
import inspect
import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from ddpg_io import DDPGError
from ddpg_io.stepping import raised_by_gymnasium
from ddpg_io.tagged import tagged, untagged

GymEnv = gym.Env[Any, Any]
Source = str | GymEnv | Callable[..., GymEnv]
FROM_PYTHON = "<python>"  # the name of an environment that cannot be imported
UNNAMED = FROM_PYTHON, "__main__:"  # another process cannot make these


def make(source: Source, kwargs: str, limit: int) -> tuple[str, str, Any]:
    """(the name that makes it again, its Gymnasium id or "", the environment)."""
    if isinstance(source, gym.Env) or (hasattr(source, "step") and not callable(source)):
        if kwargs != "{}":
            raise DDPGError("env_kwargs cannot change an environment that is already built")
        return FROM_PYTHON, "", source
    if not (isinstance(source, str) or callable(source)):
        raise DDPGError(f"env must be an id, an environment or a class, not {source!r}")
    name = name_of(source)
    given = untagged(json.loads(kwargs))  # a fresh copy
    try:
        if factory := (_factory(name) if isinstance(source, str) else source):
            return name, "", factory(**given)
        # Gymnasium's checker only warns, and only about the first steps; `CheckedEnv` checks all.
        if limit:  # −1 leaves the registered limit out. `Environment` adds ours, outermost.
            given["max_episode_steps"] = -1
        env = gym.make(name, **{"disable_env_checker": True} | given)
    except Exception as error:
        if not (raised_by_gymnasium(error) or isinstance(error, gym.error.DependencyNotInstalled)):
            raise
        hint = ""
        if re.search(r"\.py\b|[/\\].*:", name):
            hint = " (write module:Class or module:Id, with no .py or folder)"
        elif isinstance(source, str) and name.startswith(UNNAMED):
            raise DDPGError("this run began in Python: give env, or --env module:Class") from None
        raise DDPGError(f"cannot make the environment {name}{hint}: {error}") from error
    task = spec.id if (spec := env.unwrapped.spec) else ""  # "Pendulum" is "Pendulum-v1"
    return "".join(name.rpartition(":")[:2]) + task, task, env


def name_of(source: object) -> str:
    if isinstance(source, str):
        return source.strip()
    if inspect.isclass(source) or inspect.isfunction(source):
        name = f"{source.__module__}:{source.__qualname__}"
        if source.__module__ in sys.modules and _factory(name) is source:
            return name
    return FROM_PYTHON


def imported(name: str) -> Any:
    """What module:attribute names, or None if the module has no such attribute."""
    module, _, attribute = name.partition(":")
    if module not in sys.modules and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())  # an installed command does not look there by itself
    return getattr(importlib.import_module(module), attribute, None)


def _factory(name: str) -> Callable[..., GymEnv] | None:
    """The class or function that module:Name names, unless it is registered under that name."""
    _, colon, attribute = name.partition(":")
    if not (colon and callable(found := imported(name))):
        return None
    spellings = found, name, f"{found.__module__}:{attribute}"
    ids = [s for s in gym.registry.values() if s.name == attribute and not s.namespace]
    return None if any(s.entry_point in spellings for s in ids) else found


def arguments_text(*layers: Any, setting: str = "env_kwargs") -> str:
    """An environment's arguments as JSON, from dicts or JSON texts. Later ones override earlier."""
    merged: dict[str, Any] = {}
    for kwargs in layers:
        try:
            given = {**(json.loads(kwargs) if isinstance(kwargs, str) else kwargs)}
        except (TypeError, ValueError) as error:
            expected = """must be a JSON object such as '{"g": 9.8}'"""
            raise DDPGError(f"{setting} {expected}, not {kwargs!r}: {error}") from None
        try:
            merged |= given if isinstance(kwargs, str) else tagged(given)
        except TypeError as error:
            advice = "so pass a function that makes the environment"
            raise DDPGError(f"{setting} cannot be recorded: {error}, {advice}") from None
    return json.dumps(merged, ensure_ascii=False)


def imported_setting(what: str, name: str) -> Any:
    """What a setting names as module:attribute, with one clear line if that cannot be imported."""
    try:
        return imported(name.strip())
    except (ImportError, TypeError, ValueError) as error:
        if not raised_by_gymnasium(error):
            raise
        raise DDPGError(f"cannot import {what} {name}: {error}") from error
