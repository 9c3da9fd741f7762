"""Saved runs, opened for looking at. They may still be training."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import gymnasium as gym

from ddpg_io import DDPGError, PathLike
from ddpg_np import Agent, Step, load
from ddpg_tools.config import FREE_ON_RESUME, PRESETS, agent_class_named
from ddpg_tools.environment import Environment
from ddpg_tools.folder import read_config
from ddpg_tools.making import UNNAMED, Source, arguments_text, name_of
from ddpg_tools.scoring import play, policy_file


class SavedRun:
    """`env` replaces the run's environment, and then the run's arguments and limit do not apply."""

    def __init__(
        self, path: PathLike, env: Source | None, kwargs: str = "{}", limit: int = 0
    ) -> None:
        file = policy_file(path)
        if not Path(path).expanduser().exists():
            raise DDPGError(f"there is no run at {path}")
        self.name, self.folder, self.file_name = str(path), file.parent, file.name
        self.config = read_config(file.parent)
        # `Agent` opens the policy of any subclass that has not changed the layers.
        unnamed = self.config.agent_class.startswith(UNNAMED)
        self.policy = load(file, Agent if unnamed else agent_class_named(self.config.agent_class))
        self.source = self.config.env if env is None else env
        self.kwargs, self.limit = arguments_text(kwargs), limit
        if name_of(self.source) == self.config.env:
            self.limit = limit or self.config.max_episode_steps
            if not isinstance(env, gym.Env):
                self.kwargs = arguments_text(self.config.env_kwargs, kwargs)

    def environment(self, **more: str) -> Environment:
        return Environment(self.source, arguments_text(self.kwargs, more), self.limit)

    def play(self, episodes: int | None = None, first: int = 0, keep: int = 0) -> None:
        """Score the policy, by default as its run did, and keep the steps of `keep` episodes."""
        self.episodes: dict[int, list[Step]] = {}

        def note(episode: int, step: Step) -> None:
            if episode < first + keep:
                self.episodes.setdefault(episode - first, []).append(step)

        episodes = episodes or self.config.final_episodes or self.config.eval_episodes
        with closing(self.environment()) as env:
            self.played_in, self.score = env, play(self.policy, env, episodes, first, note)


def groups(runs: Sequence[SavedRun]) -> dict[str, list[SavedRun]]:
    """The runs that differ only in their seed, under a label that says what sets them apart."""
    configs = [run.config.as_dict() | {"file": run.file_name} for run in runs]

    def kinds(*names: str) -> int:
        return len({json.dumps([c[name] for name in names], sort_keys=True) for c in configs})

    preset = {name for c in configs for name in PRESETS.get(c["preset"], {})}
    implied = {name for name in preset if kinds("preset", name) == kinds("preset")}
    unlabelled = {"seed", *FREE_ON_RESUME, *implied} - {"steps"}
    differing = [name for name in configs[0] if name not in unlabelled and kinds(name) > 1]
    found: dict[str, list[SavedRun]] = {}
    for run, config in zip(runs, configs, strict=True):
        label = ", ".join(f"{name}={config[name]}" for name in differing)
        found.setdefault(label.encode(errors="replace").decode(), []).append(run)  # paths are bytes
    return found
