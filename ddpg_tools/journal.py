"""How a run is going: the rows of progress.csv, and the scores so far."""

import time
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from ddpg_additions.recency import draw_recent
from ddpg_np import Agent, Step, join
from ddpg_tools.folder import Row
from ddpg_tools.scoring import Score

SATURATED = 0.99  # here tanh′ has fallen to 2%, so little gradient reaches the actor
RECENT_EPISODES = 20
EPISODE_COLUMNS = "train_return", "episode_length", "terminated"


@dataclass
class Journal:
    """Plain values, which a checkpoint holds."""

    rows: list[Row] = field(default_factory=list)
    episodes: list[list[float]] = field(default_factory=list)  # `EPISODE_COLUMNS`, since a row
    recent_returns: list[float] = field(default_factory=list)  # of training
    unscored_episodes: int = 0  # of training, since the last evaluation
    seconds: float = 0
    printed: int = 0  # the step of the last row that was printed
    scores: list[tuple[int, Score]] = field(default_factory=list)  # each evaluation, with its step
    best: list[float] = field(default_factory=list)  # the returns of the best evaluation
    baselines: dict[str, Score] = field(default_factory=dict)
    finished: bool = False

    def __post_init__(self) -> None:
        self.started, self.total, self.length = time.monotonic() - self.seconds, 0.0, 0

    @staticmethod
    def from_saved(state: dict[str, Any]) -> "Journal":
        journal = Journal(**{name: x for name, x in state.items() if name != "config"})
        journal.scores = [(step, Score(**x)) for step, x in state["scores"]]
        journal.baselines = {name: Score(**x) for name, x in state["baselines"].items()}
        return journal

    @property
    def evaluated(self) -> int:
        return self.scores[-1][0] if self.scores else 0

    @property
    def final(self) -> Score | None:
        scored = self.finished and self.evaluated == self.rows[-1]["step"]
        return self.scores[-1][1] if scored else None

    def add_step(self, step: Step) -> None:
        self.finished, self.seconds = False, time.monotonic() - self.started
        self.total, self.length = self.total + step.r, self.length + 1
        if step.terminated or step.truncated:
            self.episodes.append([self.total, self.length, step.terminated])
            self.recent_returns = [*self.recent_returns, self.total][-RECENT_EPISODES:]
            self.total, self.length, self.unscored_episodes = 0.0, 0, self.unscored_episodes + 1

    def add_score(self, step: int, score: Score) -> bool:
        """Whether it is the best yet, on the starts that both of them played."""
        self.scores.append((step, score))
        self.unscored_episodes = 0
        best = sum(new - old for new, old in zip(score.returns, self.best, strict=False)) >= 0
        self.best = score.returns if best else self.best
        return best

    @np.errstate(over="ignore", invalid="ignore")
    def add_row(self, agent: Agent, score: float | None) -> Row:
        """A second row for the same step completes the first."""
        row = self.rows.pop() if self.rows and self.rows[-1]["step"] == agent.steps else {}
        if self.episodes:
            columns = zip(*self.episodes, strict=False)  # from format 2, only returns are known
            row |= zip(EPISODE_COLUMNS, map(fmean, columns), strict=False)
        rng = np.random.default_rng(agent.steps)  # not the agent's, so watching changes nothing
        rows = draw_recent(agent.replay, 256, agent.settings.recency, rng)
        batch = agent.batch(rows)
        # `Agent`'s own method, since that of a subclass might draw random numbers.
        y = Agent.target_values(agent, agent.target_actor, agent.target_critic, batch, agent.gamma)
        q = agent.value.q(agent.critic(join(batch.s, batch.a))).astype(float)
        self.seconds, self.episodes = time.monotonic() - self.started, []
        row |= {"step": agent.steps, "eval_return": score, "seconds": self.seconds}
        row["critic_loss"] = float(np.mean((batch.weights * (q - y)) ** 2))
        row["mean_q"] = float(q.mean())
        row["saturation"] = float(np.mean(np.abs(agent.actor(batch.s)) > SATURATED))
        self.rows.append(row)
        return row
