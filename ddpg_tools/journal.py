"""How a run is going: when to evaluate, and the rows of progress.csv."""

import time
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from ddpg_np import Agent, Step, join
from ddpg_tools.config import Config
from ddpg_tools.environment import Environment
from ddpg_tools.folder import Row
from ddpg_tools.scoring import Score, isolated_from_training, play

ROW_EVERY = 500  # steps
SATURATED = 0.99  # here tanh′ has fallen to 2%, so little gradient reaches the actor


@dataclass
class Journal:
    """Plain values, which a checkpoint holds."""

    rows: list[Row] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)  # of the episodes since the last row
    seconds: float = 0
    evaluated: int = 0  # the step of the last evaluation
    spent: int = 0  # the environment steps of all evaluations
    best: list[float] = field(default_factory=list)  # the returns of the best evaluation
    final: list[float] | None = None  # the last evaluation's returns, once the run has finished

    def __post_init__(self) -> None:
        self.started, self.episode_return = time.monotonic() - self.seconds, 0.0

    def add_step(self, step: Step) -> None:
        self.final, self.seconds = None, time.monotonic() - self.started
        self.episode_return += step.r
        if step.terminated or step.truncated:
            self.returns.append(self.episode_return)
            self.episode_return = 0.0

    def add_row(self, agent: Agent, score: float | None) -> Row:
        """A second row for the same step completes the first."""
        first = self.rows.pop() if self.rows and self.rows[-1]["step"] == agent.steps else {}
        self.seconds = time.monotonic() - self.started
        row: Row = {
            "step": agent.steps,
            "train_return": fmean(self.returns) if self.returns else first.get("train_return"),
            "eval_return": score,
            **diagnose(agent),
            "seconds": self.seconds,
        }
        self.rows.append(row)
        self.returns = []
        return row

    def evaluation_due(self, config: Config, step: int) -> bool:
        """By default at each tenth of the run, unless evaluation has had a tenth of the steps."""
        every = config.eval_every
        if every is None and self.spent <= step / 10:
            every = max(1, config.steps // 10)
        return bool(every and self.evaluated // every < step // every and step < config.steps)

    def evaluate(
        self, agent: Agent, env: Environment, config: Config, last: bool
    ) -> tuple[Score, bool]:
        """The score, and whether it is the best yet on the starts that both of them played."""
        most = episodes(config, env)
        least = most if config.eval_episodes or env.limit else 1  # an episode may be very long
        if last:  # by default, more episodes for as long as evaluation stays within its share
            least, most = config.final_episodes or least, config.final_episodes or 100
        score, allowance = Score(), agent.steps / 5 - self.spent
        with isolated_from_training():
            while (n := len(score.returns)) < least or (n < most and score.steps < allowance):
                score.add(play(agent, env, n))
        self.evaluated, self.spent = agent.steps, self.spent + score.steps
        best = sum(new - old for new, old in zip(score.returns, self.best, strict=False)) >= 0
        if best:
            self.best = score.returns
        return score, best

    def still_rising(self) -> bool:
        """Whether the last fifth of the returns beats the one before, by more than their noise."""
        for column in "train_return", "eval_return":
            returns = np.array([row[column] for row in self.rows if row[column] is not None])
            if len(returns) >= 5:
                *_, before, last = fifths = np.array_split(returns, 5)
                gained = last.mean() - min(fifth.mean() for fifth in fifths)
                noise = np.sqrt(before.var() / len(before) + last.var() / len(last))
                return bool(last.mean() - before.mean() > max(0.03 * gained, 2 * noise))
        return False


def episodes(config: Config, env: Environment) -> int:
    """How many episodes a row's score has. Every row uses the same starts, so that they compare."""
    return config.eval_episodes or min(max(config.steps // 50 // (env.limit or 1000), 2), 10)


@np.errstate(over="ignore", invalid="ignore")
def diagnose(agent: Agent) -> dict[str, float]:
    """Measure on one batch, with a generator of its own, so that watching changes nothing."""
    s, a, y = agent.examples(agent.replay.draw(256, np.random.default_rng(agent.steps)))
    q, unit = agent.critic(join(s, a)), agent.scale.reward
    return {
        "critic_loss": float(np.mean((q - y) ** 2)) * unit**2,
        "mean_q": float(q.mean()) * unit,
        "saturation": float(np.mean(np.abs(agent.actor(s)) > SATURATED)),
    }


def unusable_inputs(agent: Agent) -> list[str]:
    """Lines that name the inputs which the policy ignores, or sees only coarsely."""
    shift, gain, lines = agent.scale.shift[:, 0], agent.scale.gain[:, 0], []
    for which, problem in [
        (gain == 0, "are ignored, as they did not vary (to 7 digits) in the run's first half"),
        (np.abs(shift) * gain > 1e6, "vary only in their 7th digit: subtract the offset"),
    ]:
        if names := [f"{i} (at {shift[i]:.7g})" for i in np.flatnonzero(which)]:
            more = f" and {len(names) - 20} more" if len(names) > 20 else ""
            lines.append(f"These inputs {problem}: {', '.join(names[:20])}{more}")
    return lines
