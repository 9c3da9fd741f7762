"""A run's settings: the agent's, the run's own, and the presets that supply defaults for both."""

import json
import os
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from ddpg_io import DDPGError
from ddpg_io.settings import automatic, checked_settings, setting
from ddpg_np import Agent, Policy, Settings
from ddpg_tools.making import FROM_PYTHON, UNNAMED, arguments_text, imported_setting

PRESETS: dict[str, dict[str, Any]] = json.loads(
    Path(__file__).with_name("presets.json").read_text(encoding="utf-8")
)
EVALUATION = "eval_every", "eval_episodes", "final_episodes", "baseline"
JSON_SETTINGS = "env_kwargs", "eval_env_kwargs"
FREE_ON_RESUME = "steps", "checkpoint_every", *EVALUATION
MAY_MOVE = "agent_class", "eval_env"  # a resumed run may be given them again under other names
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
    eval_env: str = setting("", "", "a held-out environment to do all scoring in, named as env is")
    eval_env_kwargs: str = setting("{}", "", "its arguments; without eval_env, changes to env's")
    eval_every: int | None = automatic(int, "[0, inf)", "steps between evaluations; 0 for none")
    eval_episodes: int | None = automatic(int, "[1, inf)", "noise-free episodes in a score: 10")
    final_episodes: int | None = automatic(int, "[0, inf)", "and in the final score; 0 for none")
    baseline: str = setting("", "", "a controller to compare with: module:function or a policy")
    checkpoint_every: int = setting(
        0, "[0, inf)", "steps between checkpoints; 0 goes by the clock, every 5 s or more"
    )

    @property
    def agent(self) -> Settings:
        return Settings(**{spec.name: getattr(self, spec.name) for spec in fields(Settings)})

    @property
    def scores_at_the_end(self) -> bool:
        return self.eval_every != 0 if self.final_episodes is None else self.final_episodes > 0

    @property
    def scores_at_all(self) -> bool:
        return self.eval_every != 0 or self.scores_at_the_end

    @property
    def has_eval_env(self) -> bool:
        return bool(self.eval_env) or self.eval_env_kwargs != "{}"

    @property
    def scoring_kwargs(self) -> str:
        """The arguments of the environment that is scored in, as JSON."""
        return arguments_text("{}" if self.eval_env else self.env_kwargs, self.eval_env_kwargs)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {name: json.loads(getattr(self, name)) for name in JSON_SETTINGS}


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
    if not old.eval_env and chosen.get("eval_env") == old.env:  # which is how that was recorded
        chosen = chosen | {"eval_env": ""}
    for name, value in chosen.items():
        given = json.loads(value) if name in JSON_SETTINGS else value  # in any order
        if name in MAY_MOVE and getattr(old, name):
            continue
        if name not in FREE_ON_RESUME and given != old.as_dict()[name]:
            raise DDPGError(
                f"{name} is {getattr(old, name)} in the saved run, so it cannot resume with {value}"
            )
    if (steps := chosen.get("steps", old.steps)) < steps_done:
        raise DDPGError(
            f"steps is the run's total, so it must be at least the {steps_done} that are done, "
            f"not {steps}"
        )
    changes = {x: chosen[x] for x in (*FREE_ON_RESUME, *MAY_MOVE) if x in chosen}
    return replace(old, warmup=min(old.warmup, steps - 1), **changes)


def checked_choices(chosen: dict[str, Any]) -> dict[str, Any]:
    """The user's choices, each checked and in the form that a `Config` holds."""
    plain = dict(chosen)
    for name in plain.keys() & JSON_SETTINGS:
        plain[name] = arguments_text(plain[name], setting=name)
    if plain.get("init", "") is None or isinstance(plain.get("init"), os.PathLike):
        plain["init"] = os.fspath(plain["init"] or "")
    return checked_settings(Config, plain)


def agent_class_of(given: Any) -> type[Agent]:
    """`Agent`, or a subclass that is given as itself or by its name."""
    found = given or Agent
    if isinstance(given, str) and given:
        found = None if given == FROM_PYTHON else imported_setting("agent_class", given)
        if found is None and given.startswith(UNNAMED):
            raise DDPGError("this run's agent_class cannot be imported: pass it again")
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise DDPGError(f"agent_class must be a subclass of Agent, or module:Class, not {given!r}")
    return found
