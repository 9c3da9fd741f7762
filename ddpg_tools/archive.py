"""The policies and the checkpoint in a run's folder, and when to write them again."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_io import DDPGError, files, replacing
from ddpg_io.tagged import is_data
from ddpg_np import Agent, Policy, load
from ddpg_tools.display import warn

CHECKPOINT_SECONDS, LONGEST_CHECKPOINT_SECONDS = 5, 45  # the range of the default interval
CHECKPOINT_SHARE = 0.02  # within that range, writing takes this share of the time
PATIENCE_SECONDS = 15  # how long a checkpoint that is due waits for the episode to end


class Archive:
    def __init__(self, folder: Path, agent: Agent, every: int) -> None:
        self.folder = folder
        self.agent = agent
        self.every = every  # the steps between checkpoints, or 0 to go by the clock
        self.own_attributes = set(vars(agent))  # those that no callback has added
        self.saved_step = agent.steps
        self.due_at = time.monotonic() + CHECKPOINT_SECONDS
        self.unsaved: dict[str, Policy] = {}  # by file name, until a write succeeds
        self.policy_step = 0  # policy.npz is from this step, and no older policy may replace it
        with suppress(DDPGError):  # a missing or damaged policy is simply written again
            self.policy_step = self.open("policy.npz").steps

    def open(self, name: str) -> Policy:
        return load(self.folder / name, type(self.agent))

    def is_due(self, between_episodes: bool) -> bool:
        overdue = time.monotonic() - self.due_at
        if self.every:
            due = self.agent.steps // self.every > self.saved_step // self.every
        else:
            due = overdue > 0
        return due and (between_episodes or overdue > PATIENCE_SECONDS)

    def keep(self, name: str) -> None:
        """Save the policy as it is now. If that fails, it is tried again with each checkpoint."""
        self.unsaved[name] = self.agent.policy
        with warning_if_a_write_fails():
            self.save_kept_policies()

    def save_kept_policies(self) -> None:
        for name in list(self.unsaved):
            self.unsaved[name].save(self.folder / name)
            del self.unsaved[name]

    def copy_policy_to(self, name: str) -> None:
        with replacing(self.folder / name) as new, (self.folder / "policy.npz").open("rb") as file:
            shutil.copyfileobj(file, new)

    def save_policy(self, agent: Agent) -> None:
        if agent.steps >= self.policy_step:
            agent.save(self.folder / "policy.npz")

    def save_checkpoint(self, run_state: dict[str, Any]) -> None:
        agent = copy(self.agent)
        for name in vars(agent).keys() - self.own_attributes:
            value = vars(agent)[name]
            if isinstance(value, np.ndarray) or not is_data(value):  # resuming could not restore it
                delattr(agent, name)
        files.write(self.folder / "checkpoint.npz", agent, run=run_state)

    def save(self, handed_back: Agent, run_state: dict[str, Any]) -> None:
        """The policy first: it is smaller, and worth more."""
        started = time.monotonic()
        self.saved_step = self.agent.steps
        try:
            self.save_policy(handed_back)
            with warning_if_a_write_fails():
                self.save_kept_policies()
            self.save_checkpoint(run_state)
        finally:
            now = time.monotonic()
            interval = min((now - started) / CHECKPOINT_SHARE, LONGEST_CHECKPOINT_SECONDS)
            self.due_at = now + max(CHECKPOINT_SECONDS, interval)


@contextmanager
def warning_if_a_write_fails(collected: list[str] | None = None) -> Iterator[None]:
    """A failed write does not end the run. Its warning is printed now, or else `collected`."""
    try:
        yield
    except DDPGError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        if collected is None:
            warn(str(error))
        else:
            collected.append(str(error))
