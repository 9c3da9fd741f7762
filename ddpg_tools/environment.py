"""Any Gymnasium environment, as flat, checked observations and float rewards."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym

from ddpg_np import Policy
from ddpg_tools.checks import vector
from ddpg_tools.errors import DDPGError
from nn import Array

GymEnv = gym.Env[Any, Any]
Source = str | GymEnv | Callable[..., GymEnv]
Act = Callable[[Array], Array]
LONGEST_EPISODE = 10_000  # steps, for an environment with no time limit
FIRST_EVALUATION_SEED = 10_000
OLD_API = (
    "the environment follows the old Gym API: reset(seed=None, options=None) must return "
    "(observation, info), and step must return five values, with terminated and truncated"
)


class Step(NamedTuple):
    s: Array
    a: Array
    r: float
    terminated: bool


class Environment:
    """Built from an id, an environment or a function that returns one."""

    def __init__(self, source: Source, kwargs: dict[str, Any], max_episode_steps: int) -> None:
        self.owned = isinstance(source, str) or callable(source)
        if isinstance(source, str):
            env = _make(source, kwargs, max_episode_steps)
        else:
            if kwargs and not callable(source):
                raise DDPGError("env_kwargs cannot change an environment that is already built")
            env = source(**kwargs) if callable(source) else source
            if not isinstance(env, gym.Env):
                raise DDPGError(f"expected one gymnasium.Env, not a {type(env).__name__}")
            if max_episode_steps:
                if max_episode_steps > (limit := _time_limit(env) or max_episode_steps):
                    raise DDPGError(f"max_episode_steps cannot lift this env's own limit, {limit}")
                env = gym.wrappers.TimeLimit(env, max_episode_steps)
        self.gym = env
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise DDPGError(f"the environment needs a gymnasium.spaces {name}")
        if not isinstance(env.action_space, gym.spaces.Box):
            raise DDPGError(f"DDPG needs continuous actions in a Box, not {env.action_space}")
        self.low, self.high = env.action_space.low, env.action_space.high
        self.space = env.observation_space
        try:
            flattenable = self.space.is_np_flattenable
        except NotImplementedError:  # a custom space need not say
            flattenable = False
        if not flattenable:
            raise DDPGError(f"observations from {self.space} cannot be flattened to a fixed size")
        self.obs_dim = gym.spaces.flatdim(self.space)
        self.limited = bool(_time_limit(env))
        self.steps = self.episode_steps = 0
        self.ended = False
        self.label = "step"  # how errors say where they happened
        self.on_step: Callable[[], None] | None = None

    def reset(self, seed: int | None = None) -> Array:
        self.episode_steps = 0
        try:
            result: Any = self.gym.reset(seed=seed)
        except (TypeError, ValueError) as error:
            if _from_gymnasium(error) and ("keyword" in str(error) or "unpack" in str(error)):
                raise DDPGError(OLD_API) from error
            raise
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise DDPGError(OLD_API)
        return self._checked(self._flat(result[0]), self.obs_dim, "observation from reset")

    def step(self, action: Array) -> tuple[Array, float, bool, bool]:
        self.steps += 1
        self.episode_steps += 1
        self._checked(action, self.low.size, "policy's action")
        try:  # the action is copied because an environment may change it in place
            observation, reward, terminated, truncated, _ = self.gym.step(action.copy())
        except ValueError as error:
            if _from_gymnasium(error) and "expected 5, got 4" in str(error):
                raise DDPGError(OLD_API) from error
            raise
        if self.episode_steps > LONGEST_EPISODE and not self.limited:
            raise DDPGError(
                f"an episode passed {LONGEST_EPISODE:,} steps and the environment has no "
                "time limit: set one with --max-episode-steps"
            )
        if self.on_step:
            self.on_step()
        self.ended = bool(terminated or truncated)
        s2 = self._checked(self._flat(observation), self.obs_dim, "observation")
        return s2, self._checked(reward, 1, "reward").item(), bool(terminated), bool(truncated)

    def _flat(self, observation: Any) -> Any:
        if isinstance(self.space, gym.spaces.Box):
            return observation
        try:
            return gym.spaces.flatten(self.space, observation)
        except (LookupError, TypeError, ValueError) as error:
            raise DDPGError(
                f"{self.label} {self.steps}: the observation does not fit {self.space}: {error!r}"
            ) from error

    def _checked(self, value: Any, size: int, name: str) -> Array:
        try:
            return vector(value, size, name)
        except DDPGError as error:
            raise DDPGError(f"{self.label} {self.steps}: {error}") from None

    @property
    def random_state(self) -> Any:
        """The state of `np_random`: all that a well-behaved environment carries past a reset."""
        generator = getattr(self.gym.unwrapped.np_random, "bit_generator", None)
        return generator.state if generator else None

    @random_state.setter
    def random_state(self, state: Any) -> None:
        if state:
            self.gym.unwrapped.np_random.bit_generator.state = state

    def require_fit(self, policy: Policy) -> None:
        theirs = policy.obs_dim, policy.box.low.tolist(), policy.box.high.tolist()
        ours = self.obs_dim, self.low.tolist(), self.high.tolist()
        if theirs != ours:
            raise DDPGError(
                f"the saved observation size and action bounds are {theirs}, "
                f"but the environment's are {ours}"
            )

    def close(self) -> None:
        if self.owned:
            self.gym.close()


def play(act: Act, env: Environment, episode: int) -> Iterator[Step]:
    """One episode from a fixed start."""
    done = False
    s = env.reset(FIRST_EVALUATION_SEED + episode)
    while not done:
        a = act(s)
        s2, r, terminated, truncated = env.step(a)
        yield Step(s, a, r, terminated)
        s, done = s2, terminated or truncated


def evaluate(act: Act, env: Environment, episodes: int) -> list[float]:
    """The return of each of the first `episodes` evaluation starts."""
    return [sum(step.r for step in play(act, env, i)) for i in range(episodes)]


def _make(name: str, kwargs: dict[str, Any], max_episode_steps: int) -> GymEnv:
    if ":" in name and os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())  # an installed command does not look there by itself
    # Gymnasium's checker only warns, and only about the first steps; `Environment` checks all.
    options: dict[str, Any] = {"disable_env_checker": True, **kwargs}
    if max_episode_steps:
        options["max_episode_steps"] = max_episode_steps
    try:
        return gym.make(name, **options)
    except Exception as error:
        if not (_from_gymnasium(error) or isinstance(error, gym.error.DependencyNotInstalled)):
            raise
        hint = " (write module:Id, with no .py or folder)" if ".py:" in name or "/" in name else ""
        raise DDPGError(f"cannot make the environment {name}{hint}: {error}") from error


def _from_gymnasium(error: BaseException) -> bool:
    """Whether Gymnasium raised this itself. What users' own code raises keeps its traceback."""
    while error.__cause__:
        error = error.__cause__
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    return packages <= {"gymnasium", "importlib", "ddpg_tools"}


def _time_limit(env: GymEnv) -> int | None:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            return env._max_episode_steps  # `spec` is None unless `gym.make` built the environment
        env = env.env
    return None
