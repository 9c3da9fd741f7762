"""The course of one run: when to score, log and save, and how it ends."""

import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ddpg_additions.training_env import TrainingEnv
from ddpg_io import DDPGError, Diverged, prefix_errors
from ddpg_np import Agent, Step, interact
from ddpg_tools import findings, folder, schedule, verdict
from ddpg_tools.archive import Archive, warning_if_a_write_fails
from ddpg_tools.config import Config
from ddpg_tools.display import Display, warn
from ddpg_tools.journal import Journal
from ddpg_tools.judge import Judge
from ddpg_tools.making import FROM_PYTHON
from ddpg_tools.process import StopRequest
from ddpg_tools.scoring import EPISODES, Score

ROW_EVERY = 500  # steps between rows of progress.csv


@dataclass(frozen=True)
class Result:
    policy: Agent
    folder: Path
    evaluation: Score | None  # of `policy`, or None with scoring off
    baselines: dict[str, Score]  # "mid-range" and "constant", or "baseline"; and any "start"
    warnings: list[str]  # those that the run ended with

    @property
    def score(self) -> float | None:
        return self.evaluation.mean if self.evaluation else None


@dataclass
class Run:
    config: Config
    agent: Agent
    env: TrainingEnv
    judge: Judge
    path: Path
    journal: Journal
    display: Display
    from_python: bool = False  # and not from a command
    baseline_was_passed: bool = False  # in this call, and not just recorded by an earlier one
    evaluating: bool = False
    request: StopRequest = field(default_factory=StopRequest)

    def __post_init__(self) -> None:
        self.archive = Archive(self.path, self.agent, self.config.checkpoint_every)
        self.first_step = self.agent.steps
        self.recorded_step = self.agent.steps
        self.plan_is_complete = True  # false while it waits for an episode's length
        self.judge.after_each_step = self.request.stop_if_asked

    @contextmanager
    def saved_however_it_ends(self) -> Iterator[None]:
        try:
            self.request.set_handlers()
            self.begin()
            yield
            self.finish()
        except BaseException as error:
            self.request.saving = True
            self.display.erase()
            self.rescue(error)
            raise
        finally:
            self.request.restore_handlers()

    def learn(self, callback: Callable[[Agent, Step], object] | None = None) -> None:
        for step in interact(self.agent, self.env):
            answer = callback and callback(self.agent, step)
            self.record(step)
            if answer is True or answer is np.True_:
                break

    # The beginning

    def begin(self) -> None:
        config, journal, step = self.config, self.journal, self.agent.steps
        fine_tuning = self.agent.fine_tuning.active
        if fine_tuning:
            self.find_the_starting_policy()
        if not (self.path / "best.npz").exists():  # its write failed, so take the next best
            journal.best = []
        self.introduce()
        if journal.finished and self.archive.policy_step == step < config.steps:
            self.archive.copy_policy_to(f"policy-{step}.npz")
            self.display.say(f"The finished policy is kept as policy-{step}.npz")
        elif self.agent.episode_steps and step < config.steps:
            self.display.say("That was in mid-episode. A new one starts, so this is not bit-exact.")
        with warning_if_a_write_fails():
            self.archive.save_checkpoint(self.state())
        with warning_if_a_write_fails():
            folder.write_config(self.path, config)
            folder.write_progress(self.path, journal.rows)  # later rows will be repeated
        self.archive.save_policy(self.handed_back())
        if fine_tuning and step == 0:
            self.archive.keep("start.npz")
            if config.scores_at_the_end and not journal.scores:
                self.add_row(self.for_a_row(self.evaluate(final=True)), printing=True)
        if step and not journal.finished:  # the stop may have broken off an evaluation
            self.report(between_episodes=True)

    def find_the_starting_policy(self) -> None:
        if self.agent.steps == 0:
            self.judge.start = self.agent.policy
            return
        # If the run has handed it back, there are two copies. Before format 5, there were none.
        for name in ["policy.npz"] * self.journal.start_is_better + ["start.npz"]:
            with suppress(DDPGError):
                self.judge.start = self.archive.open(name)

    def introduce(self) -> None:
        config, env, step = self.config, self.env.env, self.agent.steps
        how = f"resuming from step {step}" if step else f"{config.preset} settings"
        self.display.say(f"{env}, {config.steps} steps, seed {config.seed}: {how}")
        if self.judge.env is not env and config.has_eval_env:
            self.display.say(f"It is scored in {self.judge.env}")
        if step < config.steps:
            self.say_plan(env.known_limit)

    def say_plan(self, length: int) -> None:
        """`length` is that of a training episode, or 0 if it is not yet known."""
        scored_length = self.judge.env.known_limit or length
        controllers = self.judge.controllers_at_the_end(self.first_step)
        self.display.say(
            schedule.plan(self.config, self.first_step, length, scored_length, controllers)
        )
        self.plan_is_complete = length > 0 or not self.config.scores_at_all

    # The middle

    def record(self, step: Step) -> None:
        """Call after each training step."""
        between_episodes = step.terminated or step.truncated
        if self.journal.length == 0:  # the episode's `reset` may have set handlers of its own
            self.request.set_handlers()
        if between_episodes and not self.plan_is_complete:
            self.say_plan(self.journal.length + 1)
        self.journal.add_step(step)
        self.recorded_step = self.agent.steps
        if between_episodes or time.monotonic() > self.request.deadline:
            self.request.stop_if_asked()
        if between_episodes or self.agent.steps % ROW_EVERY == 0:
            self.report(between_episodes)
        self.display.tick(self.agent.steps)
        if self.archive.is_due(between_episodes):
            with warning_if_a_write_fails():
                self.save()

    def report(self, between_episodes: bool) -> None:
        """Scoring waits for the episode to end, since two instances may be one simulator."""
        journal, step = self.journal, self.agent.steps
        if step == self.config.steps:  # `finish` adds the last row
            return
        tenths = schedule.tenths(self.config, journal.printed, step)
        scoring = between_episodes and self.score_is_due(new_tenth=tenths > 0)
        logging = step % ROW_EVERY == 0 and not (journal.rows and journal.rows[-1]["step"] == step)
        # A row is printed when an episode ends, unless the episodes are very long.
        printing = (scoring or tenths > 0) if between_episodes else (logging and tenths > 1)
        if logging or printing:
            self.add_row(self.evaluate(final=False).mean if scoring else None, printing)

    def score_is_due(self, new_tenth: bool) -> bool:
        journal, step, every = self.journal, self.agent.steps, self.config.eval_every
        if every is not None:
            return every > 0 and step // every > journal.evaluated // every
        episodes = journal.unscored_episodes
        return new_tenth and schedule.due_by_default(self.config, step, journal.evaluated, episodes)

    def add_row(self, score: float | None, printing: bool) -> None:
        row = self.journal.add_row(self.agent, score)
        with warning_if_a_write_fails():
            folder.append_progress(self.path, row)
        if printing:
            self.journal.printed = self.agent.steps
            self.display.row(row)

    def evaluate(self, final: bool) -> Score:
        episodes = (final and self.config.final_episodes) or self.config.eval_episodes
        self.evaluating = True  # an error leaves this true, for `rescue` to see
        with prefix_errors(lambda: f"after step {self.agent.steps}"):
            score = self.judge.score(self.agent, episodes, final)
        self.evaluating = False
        self.env.just_evaluated = True
        if self.journal.add_score(self.agent.steps, score):
            self.archive.keep("best.npz")
        return score

    def for_a_row(self, final_score: Score) -> float:
        """Its mean on the starts that every row uses."""
        return fmean(final_score.returns[: self.config.eval_episodes or EPISODES])

    def handed_back(self) -> Agent:
        return self.judge.to_hand_back(self.agent, self.journal)

    def state(self) -> dict[str, Any]:
        return {"config": asdict(self.config), **asdict(self.journal)}

    def save(self) -> None:
        self.archive.save(self.handed_back(), self.state())

    # The end

    def finish(self) -> None:
        journal, config, say = self.journal, self.config, self.display.say
        failed_writes: list[str] = []
        if not journal.finished or self.needs_another_score():
            self.add_final_row()
            self.save_at_the_end(failed_writes)
        self.request.stop_if_asked()
        warnings = [*failed_writes, *findings.warnings(self.agent, self.env.env, journal)]
        baselines = journal.baselines if journal.final else {}
        self.result = Result(
            self.handed_back(), self.path, journal.handed_back, baselines, warnings
        )
        for line in verdict.summary(journal):
            say(line)
        for warning in warnings:
            warn(warning)
        say(f"The run is in {self.path}")
        if self.agent.steps == config.steps and verdict.still_rising(journal):
            say(f"The score is still rising. To go on: {self.command(steps=2 * config.steps)}")

    def needs_another_score(self) -> bool:
        """Whether the run, which has finished, lacks the score that it should now give."""
        config, score = self.config, self.journal.final
        if not (config.scores_at_the_end and score):
            return config.scores_at_the_end
        episodes = config.final_episodes or config.eval_episodes
        other_episodes = episodes not in (None, len(score.returns))
        start_is_lost = self.judge.start is None and "start" in self.journal.baselines
        return other_episodes or self.baseline_was_passed or start_is_lost

    def add_final_row(self) -> None:
        """If the scoring is broken off, the journal stays as it was."""
        self.archive.policy_step = 0
        with suppress(DDPGError):  # it is written again afterwards, but scoring may take long
            self.archive.save_policy(self.handed_back())
        row_score = None
        if self.config.scores_at_the_end:
            before = deepcopy(self.journal)
            try:
                score = self.evaluate(final=True)
                self.judge.compare(self.agent, score, self.journal)
            except BaseException:
                self.journal = before
                raise
            row_score = self.for_a_row(score)
        self.display.row(self.journal.add_row(self.agent, row_score))
        self.journal.finished = True

    def save_at_the_end(self, failed_writes: list[str]) -> None:
        # A command has no other way to hand over its policy, so there a failure is an error.
        with warning_if_a_write_fails(failed_writes) if self.from_python else nullcontext():
            self.archive.save_policy(self.handed_back())
        with warning_if_a_write_fails(failed_writes):
            self.archive.save_kept_policies()
        with warning_if_a_write_fails(failed_writes):
            self.archive.save_checkpoint(self.state())
        with warning_if_a_write_fails(failed_writes):
            folder.write_progress(self.path, self.journal.rows)

    def rescue(self, error: BaseException) -> None:
        worth_keeping = self.first_step or self.agent.steps > self.agent.warmup
        if isinstance(error, Exception) and not (worth_keeping or self.journal.seconds > 5):
            folder.clear(self.path)  # there is nothing to lose, so let the command be repeated
            return
        note = f"Stopped at step {self.agent.steps}."
        advice = f"To go on:\n  {self.command()}"
        if self.evaluating and isinstance(error, Exception):  # resuming would repeat the fault
            unscored = self.command(eval_every=0, final_episodes=0)
            advice = f"To go on without evaluation:\n  {unscored}"
        if isinstance(error, Diverged) and not self.evaluating:
            sound = shlex.quote(str(self.path))
            advice = f"To go on at lower rates from the last sound policy, pass --init {sound}"
        elif self.request.forced and self.agent.steps != self.recorded_step:
            saved_step = self.archive.saved_step
            note = f"Stopped in mid-update, so the checkpoint of step {saved_step} stands."
        else:
            try:
                self.save()
            except DDPGError as failure:
                note += f" The last checkpoint stands, as this failed: {failure}."
        if isinstance(error, Exception) and sys.version_info >= (3, 11):
            error.add_note(f"{note} {advice}")  # it then follows the traceback
        else:
            print(note, advice, file=sys.stderr)

    def command(self, **changes: int) -> str:
        """What resumes this run, in the way that it was started."""
        if self.from_python:
            more = "".join(f", {name}={value}" for name, value in changes.items())
            for name in "eval_env", "agent_class":
                if getattr(self.config, name) == FROM_PYTHON:
                    more += f", {name}={name}"
            return f"ddpg_tools.train(env, resume={str(self.path)!r}{more})"
        program = ["python", sys.argv[0]] if sys.argv[0].endswith(".py") else ["ddpg-train"]
        more = "".join(f" --{name.replace('_', '-')} {value}" for name, value in changes.items())
        return shlex.join([*program, "--resume", str(self.path)]) + more
