"""Saved runs, opened for looking at. They may still be training."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym

from ddpg_io.disk import PathLike
from ddpg_io.errors import DDPGError
from ddpg_np import Step, load
from ddpg_tools.config import PRESETS, arguments
from ddpg_tools.environment import Environment, Source, name_of
from ddpg_tools.folder import read_config
from ddpg_tools.scoring import Score, isolated_from_training, play, policy_file


class SavedRun:
    """`env` replaces the run's environment, and then the run's arguments and limit do not apply."""

    def __init__(
        self, path: PathLike, env: Source | None, kwargs: str = "{}", limit: int = 0
    ) -> None:
        file = policy_file(path)
        if not Path(path).expanduser().exists():
            raise DDPGError(f"there is no run at {path}")
        self.name, self.folder = str(path), file.parent
        self.config, self.policy = read_config(file.parent), load(file)
        self.source = self.config.env if env is None else env
        self.kwargs, self.limit = arguments(kwargs), limit
        if name_of(self.source) == self.config.env:
            self.limit = limit or self.config.max_episode_steps
            if not isinstance(env, gym.Env):
                self.kwargs = arguments(self.config.env_kwargs) | self.kwargs
        self.score = Score()
        self.episodes: list[list[Step]] = []

    def environment(self, **more: Any) -> Environment:
        return Environment(self.source, self.kwargs | more, self.limit)

    def play(self, numbers: range, keep: int) -> None:
        """Score these episodes, and keep the steps of the first few."""
        with isolated_from_training(), closing(self.environment()) as env:
            self.played_in = env
            for number in numbers:
                episode = list(play(self.policy, env, number))
                self.score.add(episode)
                if len(self.episodes) < keep:
                    self.episodes.append(episode)


def groups(runs: Sequence[SavedRun]) -> dict[str, list[SavedRun]]:
    """The runs that differ only in their seed, under a label that says what sets them apart."""
    configs = [run.config.as_dict() for run in runs]

    def kinds(*names: str) -> int:
        return len({json.dumps([c[name] for name in names], sort_keys=True) for c in configs})

    preset = {name for c in configs for name in PRESETS.get(c["preset"], {})}
    implied = {name for name in preset if kinds("preset", name) == kinds("preset")}
    unlabelled = {"seed", "checkpoint_every", *implied}
    differing = [name for name in configs[0] if name not in unlabelled and kinds(name) > 1]
    found: dict[str, list[SavedRun]] = {}
    for run, config in zip(runs, configs, strict=True):
        label = ", ".join(f"{name}={config[name]}" for name in differing)
        found.setdefault(label, []).append(run)
    return found
