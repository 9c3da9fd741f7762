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
EPISODE_COLUMNS = "train_return", "episode_length", "terminated"


@dataclass
class Journal:
    """Plain values, which a checkpoint holds."""

    rows: list[Row] = field(default_factory=list)
    episodes: list[list[float]] = field(default_factory=list)  # `EPISODE_COLUMNS`, since a row
    unscored_episodes: int = 0  # of training, since the last evaluation
    seconds: float = 0
    printed: int = 0  # the step of the last row that was printed
    scores: list[tuple[int, Score]] = field(default_factory=list)  # each evaluation, with its step
    best: list[float] = field(default_factory=list)  # the returns of the best evaluation
    baselines: dict[str, Score] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)  # why a baseline has no score
    replayed_inputs: list[int] = field(default_factory=list)  # in the final score
    finished: bool = False

    def __post_init__(self) -> None:
        self.started = time.monotonic() - self.seconds
        self.total = 0.0  # the return of the episode under way
        self.length = 0  # and its steps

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

    @property
    def start_is_better(self) -> bool:
        """Whether fine-tuning has ended with a lower score than it began with."""
        start = self.baselines.get("start")
        return bool(self.final and start and self.final.mean < start.mean)

    @property
    def handed_back(self) -> Score | None:
        """The score of the policy that the finished run hands back."""
        return self.baselines["start"] if self.start_is_better else self.final

    @property
    def rivals(self) -> dict[str, Score]:
        """The baselines that the policy which is handed back is compared with."""
        return {name: x for name, x in self.baselines.items() if x is not self.handed_back}

    def score_at(self, step: int) -> Score | None:
        return dict(self.scores).get(step)

    def add_step(self, step: Step) -> None:
        if self.finished:  # the run is being extended, so its verdict no longer holds
            self.finished = False
            self.baselines = {}
            self.failures = []
            self.replayed_inputs = []
        self.seconds = time.monotonic() - self.started
        self.total += step.r
        self.length += 1
        if step.terminated or step.truncated:
            self.episodes.append([self.total, self.length, step.terminated])
            self.unscored_episodes += 1
            self.total = 0.0
            self.length = 0

    def add_score(self, step: int, score: Score) -> bool:
        """Whether it is the best yet, on the starts that both of them played."""
        if self.score_at(step):  # the same policy again, which has had its chance to be the best
            self.scores[-1] = step, score
            return False
        self.scores.append((step, score))
        self.unscored_episodes = 0
        best = sum(new - old for new, old in zip(score.returns, self.best, strict=False)) >= 0
        self.best = score.returns if best else self.best
        return best

    def add_row(self, agent: Agent, score: float | None) -> Row:
        """A second row for the same step completes the first."""
        row = self.rows.pop() if self.rows and self.rows[-1]["step"] == agent.steps else {}
        if self.episodes:
            columns = zip(*self.episodes, strict=False)  # from format 2, only returns are known
            row |= zip(EPISODE_COLUMNS, map(fmean, columns), strict=False)
        self.episodes = []
        self.seconds = time.monotonic() - self.started
        row |= {"step": agent.steps, "seconds": self.seconds}
        if row.get("eval_return") is None:
            row["eval_return"] = score
        if agent.steps:
            row |= measurements(agent)
        self.rows.append(row)
        return row


@np.errstate(over="ignore", invalid="ignore")
def measurements(agent: Agent) -> Row:
    """How the networks do on a sample of mostly recent transitions."""
    rng = np.random.default_rng(agent.steps)  # not the agent's, so watching changes nothing
    batch = agent.batch(draw_recent(agent.replay, 256, agent.settings.recency, rng))
    # `Agent`'s own method, since that of a subclass might draw random numbers.
    y = Agent.target_values(agent, agent.target_actor, agent.target_critic, batch, agent.gamma)
    q = agent.value.q(agent.critic(join(batch.s, batch.a))).astype(float)
    return {
        "critic_loss": float(np.mean((batch.weights * (q - y)) ** 2)),
        "mean_q": float(q.mean()),
        "saturation": float(np.mean(np.abs(agent.actor(batch.s)) > SATURATED)),
    }
