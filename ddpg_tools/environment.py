"""An environment that the agent can use: its spaces, its time limit and flat observations."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from ddpg_io import DDPGError
from ddpg_io.checks import Spaces, as_array
from ddpg_tools.display import warn
from ddpg_tools.making import GymEnv, Source, make


class Environment(gym.Wrapper[Any, Any, Any, Any]):
    """Made from an id, an environment, or a class or function. `kwargs` is JSON text."""

    def __init__(self, source: Source, kwargs: str = "{}", limit: int = 0) -> None:
        self.kwargs, self.owned = kwargs, not isinstance(source, gym.Env)
        self.name, self.task, env = make(source, kwargs, limit)
        if not isinstance(env, gym.Env):
            hint = ": vector environments are not supported" * hasattr(env, "num_envs")
            raise DDPGError(f"expected one gymnasium.Env, not a {type(env).__name__}{hint}")
        super().__init__(env)
        timers = [x for x in _wrappers(env) if isinstance(x, wrappers.TimeLimit)]
        own = min((timer._max_episode_steps for timer in timers), default=0)  # `spec` may be None
        try:
            if limit > own > 0:
                raise DDPGError(f"max_episode_steps cannot lift this env's own TimeLimit, {own}")
            self.limit, self.spaces = limit or own, _spaces(env)
        except DDPGError:
            self.close()
            raise
        if limit:
            self.env = wrappers.TimeLimit(env, limit)
        # A wrapper around a time limit may take several inner steps for each of the agent's.
        self.inner_limit = own if timers and timers != [env] else 0
        self.outer_limit = limit or (0 if self.inner_limit else own)
        self.space = env.observation_space

    @property
    def known_limit(self) -> int:
        """The agent's steps in a whole episode, or 0 if that cannot be told from outside."""
        return 0 if self.inner_limit else self.limit

    def __str__(self) -> str:
        kwargs = "" if self.kwargs == "{}" else f" {self.kwargs}"
        limits = [f"limit {self.outer_limit}"] if self.outer_limit else []
        if self.inner_limit:
            limits.append(f"limit {self.inner_limit} inside its wrappers")
        return self.name + kwargs + (f" ({', '.join(limits)})" if limits else "")

    def flat_observation(self, observation: Any) -> Any:
        space = self.space
        if isinstance(space, spaces.Box) and space.low.ndim < 2 and space.low.dtype.kind == "f":
            return observation  # `CheckedEnv` checks its size
        try:
            return spaces.flatten(space, _as_arrays(space, observation))
        except (LookupError, TypeError, ValueError) as error:
            raise DDPGError(f"the observation does not fit {space}: {error!r}") from error

    def close(self) -> None:
        try:
            if self.owned:
                self.env.close()
        except Exception as error:  # the work is done, so its result must not be lost
            warn(f"closing the environment failed: {error!r}")


def _as_arrays(space: gym.Space[Any], x: Any) -> Any:
    """`x`, if it fits. `flatten` checks nothing, and `contains` minds dtypes and float bounds."""
    if isinstance(space, spaces.Dict):
        return {key: _as_arrays(part, x[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_as_arrays(part, item) for part, item in zip(space, x, strict=True))
    if isinstance(space, spaces.OneOf):
        return _as_arrays(spaces.Discrete(len(space)), x[0]), _as_arrays(space[x[0]], x[1])
    if space.shape is None or space.dtype is None:
        return x
    x = (given := as_array(x).squeeze()).reshape(space.shape)
    if not np.iscomplexobj(x) and (given.ndim < 2 or given.shape == x.squeeze().shape):
        if space.dtype.kind == "f":
            return x
        if (
            np.isfinite(x).all()
            and space.contains(cast := x.astype(space.dtype))
            and np.array_equal(cast, x)
        ):
            return cast
    raise ValueError(f"{given} is not in {space}: its shape is {given.shape}")


def input_names(space: gym.Space[Any], name: str = "") -> list[str]:
    """A name for each number of a flat observation, such as s[0], or position[1] in a Dict."""
    if isinstance(space, spaces.Dict):
        parts = [input_names(part, f"{name}{name and '.'}{key}") for key, part in space.items()]
        return [x for part in parts for x in part]
    size = spaces.flatdim(space)
    return [name] if name and size == 1 else [f"{name or 's'}[{i}]" for i in range(size)]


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
    if _has_text(space):  # before Gymnasium 1.4, each process numbers the characters differently
        raise DDPGError("a Text observation has no numeric meaning: encode it as numbers")
    try:
        size = spaces.flatdim(space)
    except (NotImplementedError, ValueError):
        raise DDPGError(f"observations from {space} cannot be flattened to a fixed size") from None
    result = Spaces(size, actions.low, actions.high)
    result.layout = _layout(space) if isinstance(space, spaces.Dict | spaces.Tuple) else ""
    return result


def _has_text(space: gym.Space[Any]) -> bool:
    parts = getattr(space, "spaces", ())  # of a Dict, a Tuple or a OneOf
    parts = parts.values() if isinstance(parts, dict) else parts
    return isinstance(space, spaces.Text) or any(map(_has_text, parts))


def _wrappers(env: GymEnv) -> Iterator[GymEnv]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
