"""The books of one run: when to evaluate, log and save, and how it ends."""

import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from ddpg_io import files
from ddpg_io.disk import replacing
from ddpg_io.errors import DDPGError, Diverged, prefix_errors
from ddpg_np import Agent, Step
from ddpg_tools import folder
from ddpg_tools.config import Config
from ddpg_tools.display import Display
from ddpg_tools.environment import Environment
from ddpg_tools.journal import ROW_EVERY, Journal, episodes, unusable_inputs
from ddpg_tools.process import StopRequest
from ddpg_tools.scoring import CUT_SHORT

CHECKPOINT_SECONDS = 5  # the shortest default interval
CHECKPOINT_SHARE = 0.02  # the interval grows so that writing takes at most this share of the time
PATIENCE_SECONDS = 45  # how long a checkpoint that is due waits for the episode to end


@dataclass(frozen=True)
class Result:
    policy: Agent
    score: float | None  # the last evaluation's mean return, or None with evaluation off
    folder: Path


@dataclass
class Run:
    config: Config
    agent: Agent
    env: Environment
    eval_env: Environment  # `env` itself, if a second instance cannot be built
    path: Path
    journal: Journal
    display: Display
    from_python: bool  # whether only Python can supply the environment again
    policy_step: int = 0  # policy.npz is from this step, and no older policy may replace it

    def __post_init__(self) -> None:
        self.request, self.first_step = StopRequest(), self.agent.steps
        self.saved_step, self.save_at = self.agent.steps, time.monotonic() + CHECKPOINT_SECONDS

    @contextmanager
    def saved_however_it_ends(self) -> Iterator[None]:
        """However the block ends, the newest sound policy and a checkpoint are on disk."""
        with self.request.listening():
            try:
                self.begin()
                yield
                self.finish()
            except BaseException as error:
                self.request.saving = True
                self.rescue(error)
                raise
            finally:
                self.display.close()

    def begin(self) -> None:
        config, step, say = self.config, self.agent.steps, self.display.say
        how = f"resuming from step {step}" if step else f"{config.preset} settings"
        say(f"{self.env}, {config.steps} steps, seed {config.seed}: {how}")
        if self.journal.final is not None and step < config.steps and self.policy_step == step:
            kept = self.path / f"policy-{step}.npz"
            with replacing(kept) as copy, (self.path / "policy.npz").open("rb") as file:
                shutil.copyfileobj(file, copy)
            say(f"The finished policy is kept as {kept.name}")
        elif self.agent.episode_steps and step < config.steps:
            say("That was in mid-episode. A new one starts, so this is not bit-exact.")
        with self.warning_if_a_write_fails():
            self.save_checkpoint()
        folder.write_config(self.path, config)
        folder.write_progress(self.path, self.journal.rows)  # later rows will be repeated
        self.save_policy()
        if step and self.journal.final is None:  # the stop may have broken off an evaluation
            self.report(between_episodes=True)

    def record(self, step: Step) -> None:
        """Call after each training step."""
        between_episodes = bool(step.terminated or step.truncated)
        self.journal.add_step(step)
        self.report(between_episodes)
        self.display.tick(self.agent.steps)
        if between_episodes:
            self.request.answer()
        overdue, every = time.monotonic() - self.save_at, self.config.checkpoint_every
        due = self.agent.steps // every > self.saved_step // every if every else overdue > 0
        if due and (between_episodes or overdue > PATIENCE_SECONDS):
            with self.warning_if_a_write_fails():
                self.save()

    def report(self, between_episodes: bool) -> None:
        journal, step = self.journal, self.agent.steps
        # An environment that also serves for evaluation must first finish its episode.
        free = between_episodes or self.eval_env is not self.env
        evaluating = free and journal.evaluation_due(self.config, step)
        if evaluating or (step % ROW_EVERY == 0 and step > self.first_step):
            row = journal.add_row(self.agent, fmean(self.evaluate()) if evaluating else None)
            with self.warning_if_a_write_fails():
                folder.append_progress(self.path, row)
            every = ROW_EVERY * max(5, self.config.steps // 10 // ROW_EVERY)
            filler = not self.config.eval_every and step % every == 0 and step < self.config.steps
            if evaluating or filler:
                self.display.row(row)

    def evaluate(self, last: bool = False) -> list[float]:
        with prefix_errors(lambda: f"after step {self.agent.steps}"):
            score, best = self.journal.evaluate(self.agent, self.eval_env, self.config, last)
        if best:
            with self.warning_if_a_write_fails():
                self.agent.save(self.path / "best.npz")
        if score.cut_short and last:
            self.display.say(f"Note: {CUT_SHORT}")
        return score.returns

    @contextmanager
    def warning_if_a_write_fails(self) -> Iterator[None]:
        """A failed write in mid-run does not end the run: the next one may succeed."""
        try:
            yield
        except DDPGError as error:
            if not isinstance(error.__cause__, OSError):
                raise
            self.display.say(f"Warning: {error}")

    def save_policy(self) -> None:
        if self.agent.steps >= self.policy_step:
            self.agent.save(self.path / "policy.npz")

    def save_checkpoint(self) -> None:
        state = {"config": asdict(self.config), **asdict(self.journal)}
        files.write(self.path / "checkpoint.npz", self.agent, run=state)

    def save(self) -> None:
        """The policy first: it is smaller, and worth more."""
        started, self.saved_step = time.monotonic(), self.agent.steps
        try:
            self.save_policy()
            self.save_checkpoint()
        finally:
            cost = time.monotonic() - started
            self.save_at = started + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)

    def finish(self) -> None:
        journal, say = self.journal, self.display.say
        if journal.final is None:
            self.policy_step = 0
            self.save_policy()  # the last evaluation may be long
            returns = self.evaluate(last=True) if self.config.eval_every != 0 else []
            usual = returns[: episodes(self.config, self.eval_env)]
            self.display.row(journal.add_row(self.agent, fmean(usual) if usual else None))
            journal.final = returns
            self.save_checkpoint()
            with self.warning_if_a_write_fails():
                folder.write_progress(self.path, journal.rows)
        self.request.answer()
        for line in unusable_inputs(self.agent):
            say(line)
        if final := journal.final:
            say(f"Final noise-free score: {fmean(final):.5g} (mean of {len(final)} episodes)")
        say(f"The run is in {self.path}")
        if self.agent.steps == self.config.steps and journal.still_rising():
            say(f"The score is still rising. To go on: {self.command(2 * self.config.steps)}")

    @property
    def result(self) -> Result:
        final = self.journal.final
        return Result(self.agent, fmean(final) if final else None, self.path)

    def rescue(self, error: BaseException) -> None:
        learning = self.agent.steps > self.agent.warmup
        brief = not (self.first_step or learning or self.journal.seconds > 5)
        if brief and isinstance(error, Exception):
            folder.clear(self.path)  # there is nothing to lose, so let the command be repeated
            return
        note, advice = f"Stopped at step {self.agent.steps}.", f"To go on:\n  {self.command()}"
        if isinstance(error, Diverged):
            sound = shlex.quote(str(self.path))
            advice = f"To go on at lower rates from the last sound policy, pass --init {sound}"
        else:
            try:
                self.save()
            except DDPGError as failure:
                note += f" The last checkpoint stands, as this failed: {failure}."
        note += f" {advice}"
        if isinstance(error, Exception) and sys.version_info >= (3, 11):
            error.add_note(note)  # it then follows the traceback
        else:
            self.display.say(note)

    def command(self, steps: int = 0) -> str:
        """What resumes this run, with a new total if one is given."""
        if self.from_python:
            total = f", steps={steps}" if steps else ""
            return f"ddpg_tools.train(env, resume={str(self.path)!r}{total})"
        script = Path(getattr(sys.modules["__main__"], "__file__", "")).resolve()
        ours = script == Path(__file__).resolve().parent.with_name("train.py")
        words = ["python", sys.argv[0]] if ours else ["ddpg-train"]
        words += ["--resume", str(self.path)]
        if steps:
            words += ["--steps", str(steps)]
        return shlex.join(words)
