"""Saved runs, opened for looking at. They may still be training."""

import json
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import gymnasium as gym

from ddpg_io import DDPGError, PathLike
from ddpg_np import Agent, Step, load
from ddpg_tools.config import FREE_ON_RESUME, PRESETS, agent_class_of
from ddpg_tools.environment import Environment
from ddpg_tools.folder import read_config
from ddpg_tools.making import Source, arguments_text, name_of
from ddpg_tools.scoring import Controller, Score, play, policy_file


class SavedRun:
    """It plays where the run was scored. Another `env` has its own arguments and time limit."""

    def __init__(
        self, path: PathLike, env: Source | None, kwargs: str = "{}", limit: int = 0
    ) -> None:
        file = policy_file(path)
        if not Path(path).expanduser().exists():
            raise DDPGError(f"there is no run at {path}")
        self.name, self.folder, self.file_name = str(path), file.parent, file.name
        self.config = read_config(file.parent)
        self.agent_class = Agent  # it opens the policy of any subclass that has the usual layers
        with suppress(DDPGError):
            self.agent_class = agent_class_of(self.config.agent_class)
        self.policy = load(file, self.agent_class)
        self.source = (self.config.eval_env or self.config.env) if env is None else env
        # Later entries win, so an environment that has both names is played as it was scored.
        known = {self.config.env: self.config.env_kwargs}
        known[self.config.eval_env or self.config.env] = self.config.scoring_kwargs
        self.kwargs = arguments_text(kwargs)
        self.limit = limit
        if (name := name_of(self.source)) in known:
            self.limit = limit or self.config.max_episode_steps
            if not isinstance(env, gym.Env):
                self.kwargs = arguments_text(known[name], kwargs)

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

    def play_baseline(self, controller: Controller, first: int) -> Score:
        """Score another controller on the episodes that `play` has just used."""
        with closing(self.environment()) as env:
            return play(controller, env, len(self.score.returns), first)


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
