"""A run's settings: the agent's, the run's own, and the presets that supply defaults for both."""

import json
import os
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from ddpg_io import DDPGError
from ddpg_io.settings import automatic, checked_settings, setting
from ddpg_np import Agent, Policy, Settings
from ddpg_tools.making import FROM_PYTHON, UNNAMED, arguments_text, imported, imported_setting

PRESETS: dict[str, dict[str, Any]] = json.loads(
    Path(__file__).with_name("presets.json").read_text(encoding="utf-8")
)
EVALUATION = "eval_every", "eval_episodes", "final_episodes", "baseline"
FREE_ON_RESUME = "steps", "checkpoint_every", *EVALUATION
# What --init takes from the policy that it fine-tunes.
INHERITED = "hidden", "critic_hidden", "smooth_critic", "layer_norm", "normalize", "gamma"


@dataclass(frozen=True)
class Config(Settings):
    env: str = setting("Pendulum-v1", "", "a Gymnasium id, module:Id or module:Class")
    env_kwargs: str = setting("{}", "", "the environment's arguments, as a JSON object")
    max_episode_steps: int = setting(0, "[0, inf)", "time limit; 0 keeps the environment's own")
    preset: str = setting(
        "general",
        "general|plain|paper",
        "general is the defaults shown here, "
        "plain turns off every addition, paper follows the 2015 paper and needs long runs",
    )
    agent_class: str = setting("", "", "a subclass of Agent to train, as module:Class")
    init: str = setting("", "", "a saved policy to fine-tune")
    eval_every: int | None = automatic(int, "[0, inf)", "steps between evaluations; 0 for none")
    eval_episodes: int | None = automatic(int, "[1, inf)", "noise-free episodes in a score: 10")
    final_episodes: int | None = automatic(int, "[0, inf)", "and in the final score; 0 for none")
    baseline: str = setting("", "", "your own controller to compare with, as module:function")
    checkpoint_every: int = setting(
        0, "[0, inf)", "steps between checkpoints; 0 goes by the clock, every 5 s or more"
    )

    @property
    def agent(self) -> Settings:
        return Settings(**{spec.name: getattr(self, spec.name) for spec in fields(Settings)})

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"env_kwargs": json.loads(self.env_kwargs)}


def new_config(chosen: dict[str, Any], task: str, start: Policy | None) -> Config:
    """The user's choices, over a fine-tuned policy's, the preset's, the task's and the defaults."""
    values = PRESETS.get(task, {}) | (PRESETS["fine-tuning"] if start else {})
    values |= PRESETS.get(chosen.get("preset", ""), {})
    if start:
        values |= {name: getattr(start.settings, name) for name in INHERITED}
    if values.get("warmup", 0) >= (values | chosen).get("steps", Settings.steps):
        values["warmup"] = None  # a short trial run
    return Config(**values | chosen)


def resumed_config(saved: dict[str, Any], chosen: dict[str, Any], steps_done: int) -> Config:
    """The saved settings. A choice may repeat one, or set a new total, but not change another."""
    old = Config(**checked_choices(saved))
    for name, value in chosen.items():
        given = json.loads(value) if name == "env_kwargs" else value  # in any order
        if name == "agent_class" and old.agent_class.startswith(UNNAMED):
            continue  # there is no name to compare with
        if name not in FREE_ON_RESUME and given != old.as_dict()[name]:
            raise DDPGError(
                f"{name} is {getattr(old, name)} in the saved run, so it cannot resume with {value}"
            )
    if (steps := chosen.get("steps", old.steps)) < steps_done:
        raise DDPGError(
            f"steps is the run's total, so it must be at least the {steps_done} that are done, "
            f"not {steps}"
        )
    changes = {name: chosen[name] for name in FREE_ON_RESUME if name in chosen}
    return replace(old, warmup=min(old.warmup, steps - 1), **changes)


def checked_choices(chosen: dict[str, Any]) -> dict[str, Any]:
    """The user's choices, each checked and in the form that a `Config` holds."""
    plain = dict(chosen)
    if "env_kwargs" in plain:
        plain["env_kwargs"] = arguments_text(plain["env_kwargs"])
    if plain.get("init", "") is None or isinstance(plain.get("init"), os.PathLike):
        plain["init"] = os.fspath(plain["init"] or "")
    return checked_settings(Config, plain)


def agent_class_named(name: str) -> type[Agent]:
    """The class that `Config.agent_class` names."""
    if not name:
        return Agent
    if name == FROM_PYTHON or (name.startswith(UNNAMED) and not imported(name)):
        raise DDPGError("this run has an agent_class that cannot be imported: pass it again")
    return checked_agent_class(imported_setting("agent_class", name) or name)


def checked_agent_class(given: Any) -> type[Agent]:
    if not (isinstance(given, type) and issubclass(given, Agent)):
        raise DDPGError(f"agent_class must be a subclass of Agent, or module:Class, not {given!r}")
    return given
