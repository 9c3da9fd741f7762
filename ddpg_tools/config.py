"""A run's settings: the agent's, the run's own, and the presets that supply defaults for both."""

import difflib
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from ddpg_np import Settings
from ddpg_tools.checks import setting
from ddpg_tools.errors import DDPGError

PRESETS: dict[str, dict[str, Any]] = json.loads(
    Path(__file__).with_name("presets.json").read_text(encoding="utf-8")
)
FROM_PYTHON = "<python>"  # stands for an environment that was passed as an object or a function
FREE_ON_RESUME = ("steps", "checkpoint_every")


@dataclass(frozen=True)
class Config(Settings):
    env: str = setting("Pendulum-v1", "", "a Gymnasium id, or module:Id to import module first")
    env_kwargs: str = setting("{}", "", "the environment's arguments, as a JSON object")
    max_episode_steps: int = setting(0, "[0, inf)", "time limit; 0 keeps the environment's own")
    preset: str = setting(
        "auto",
        "auto|general|plain|paper",
        "where the other defaults come from: auto has measured settings for some tasks, general "
        "is the defaults shown here, plain turns off every addition, paper follows the 2015 paper",
    )
    eval_every: int = setting(2500, "[0, inf)", "steps between evaluations; 0 turns them all off")
    eval_episodes: int = setting(10, "[1, inf)", "noise-free episodes in each evaluation")
    checkpoint_every: int = setting(
        0, "[0, inf)", "steps between checkpoints; 0 goes by the clock, every 5 s or more"
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "env_kwargs", _canonical(self.env_kwargs))
        super().__post_init__()
        object.__setattr__(self, "env", self.env.strip())

    @property
    def agent(self) -> Settings:
        return Settings(**{spec.name: getattr(self, spec.name) for spec in fields(Settings)})

    @property
    def kwargs(self) -> dict[str, Any]:
        return json.loads(self.env_kwargs)

    @property
    def preset_name(self) -> str:
        """The entry of presets.json that this run starts from."""
        name = self.env if self.preset == "auto" else self.preset
        return name if name in PRESETS else "general"


def new_config(chosen: dict[str, Any]) -> Config:
    """The user's choices, over the preset, over the general defaults."""
    config = _build(PRESETS[_build(chosen).preset_name] | chosen)
    if config.warmup >= config.steps and "warmup" not in chosen:
        config = _build(asdict(config) | {"warmup": config.steps // 10})  # a short trial run
    if config.warmup >= config.steps:
        raise DDPGError(f"warmup ({config.warmup}) must be less than steps ({config.steps})")
    return config


def resumed_config(saved: dict[str, Any], chosen: dict[str, Any], steps_done: int) -> Config:
    """The saved settings. A choice may repeat one, or lengthen the run, but not change it."""
    old, new = _build(saved), _build(saved | chosen)
    for name in chosen:
        was, now = getattr(old, name), getattr(new, name)
        if name not in FREE_ON_RESUME and was != now:
            raise DDPGError(f"{name} is {was} in the saved run, so it cannot resume with {now}")
    if new.steps < old.steps:
        raise DDPGError(
            f"steps is the run's total, so it must be at least the saved {old.steps} "
            f"({steps_done} are done), not {new.steps}"
        )
    return new


def _build(values: dict[str, Any]) -> Config:
    names = [spec.name for spec in fields(Config)]
    for name in values.keys() - names:
        hint = "".join(f": try {near}" for near in difflib.get_close_matches(name, names, 1))
        raise DDPGError(f"there is no setting called {name}{hint}")
    return Config(**values)


def _canonical(kwargs: Any) -> str:
    """JSON text or a dict as one spelling of JSON, so that equal arguments compare equal."""
    try:
        value = json.loads(kwargs) if isinstance(kwargs, str) else kwargs
        if not isinstance(value, dict):
            raise TypeError("it is not an object")
        text = json.dumps(value, sort_keys=True)
        if not isinstance(kwargs, str) and json.loads(text) != value:
            raise TypeError("JSON would change it, so pass a function that makes the environment")
        return text
    except (TypeError, ValueError) as error:
        raise DDPGError(
            f"""env_kwargs must be a JSON object such as '{{"g": 9.8}}', not {kwargs!r}: {error}"""
        ) from None
