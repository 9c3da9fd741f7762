"""A saved run, opened for looking at. It may still be training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ddpg_np import Policy, load
from ddpg_tools.config import FROM_PYTHON, Config
from ddpg_tools.environment import Environment, Step
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_config

Episode = list[Step]


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    config: Config
    policy: Policy
    task: str

    @classmethod
    def open(cls, name: str, task: str | None) -> "SavedRun":
        """`name` is a run folder, or one policy file in it. `task` replaces the saved id."""
        path = Path(name).expanduser()
        if not path.exists():
            raise DDPGError(f"there is no run at {name}")
        folder, file = (path, path / "policy.npz") if path.is_dir() else (path.parent, path)
        config = read_config(folder)
        if config.env == FROM_PYTHON and not task:
            raise DDPGError(f"{name} began in Python: register its environment, and pass --env")
        return cls(folder, config, load(file), task or config.env)

    def environment(self, **more: Any) -> Environment:
        env = Environment(self.task, self.config.kwargs | more, self.config.max_episode_steps)
        env.require_fit(self.policy)
        return env
