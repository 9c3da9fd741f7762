"""The rows of progress.csv: what is measured, and when."""

import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ddpg_np import Agent, join, td_target
from ddpg_tools.folder import Row, append_progress, write_progress

ROW_EVERY = 500  # steps
SATURATED = 0.99  # here tanh′ has fallen to 2%, so little gradient reaches the actor


class Journal:
    def __init__(self, folder: Path, saved: dict[str, Any]) -> None:
        self.folder = folder
        self.rows: list[Row] = saved.get("rows", [])
        self.returns: list[float] = saved.get("returns", [])  # of the episodes since the last row
        self.started = time.monotonic() - saved.get("seconds", 0)
        write_progress(folder, self.rows)  # a resumed run will repeat whatever came after these

    @property
    def scores(self) -> list[float]:
        """Every evaluation's mean return so far."""
        return [score for row in self.rows if (score := row["eval_return"]) is not None]

    def state(self) -> dict[str, Any]:
        seconds = time.monotonic() - self.started
        return {"rows": self.rows, "returns": self.returns, "seconds": seconds}

    def add_row(self, agent: Agent, score: float | None) -> Row:
        row: Row = {
            "step": agent.steps,
            "train_return": fmean(self.returns) if self.returns else None,
            "eval_return": score,
            **diagnose(agent),
            "seconds": time.monotonic() - self.started,
        }
        self.rows.append(row)
        self.returns = []
        append_progress(self.folder, row)
        return row


@np.errstate(over="ignore", invalid="ignore")
def diagnose(agent: Agent) -> dict[str, float]:
    """Measure on one batch, with a generator of its own, so that watching changes nothing."""
    batch = agent.scale.batch(agent.replay.sample(256, np.random.default_rng(agent.steps)))
    y = td_target(agent.target_actor, agent.target_critic, batch, agent.settings.gamma)
    q, unit = agent.critic(join(batch.s, batch.a)), agent.scale.reward
    return {
        "critic_loss": float(np.mean((q - y) ** 2)) * unit**2,
        "mean_q": float(q.mean()) * unit,
        "saturation": float(np.mean(np.abs(agent.actor(batch.s)) > SATURATED)),
    }
