"""The books of one run: when to evaluate, log and save, and how it ends."""

import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np

from ddpg_additions.training_env import TrainingEnv
from ddpg_io import DDPGError, Diverged, files, prefix_errors, replacing
from ddpg_io.tagged import is_data
from ddpg_np import Agent, Step, interact
from ddpg_tools import folder, verdict
from ddpg_tools.baselines import NAMES, simple_baselines
from ddpg_tools.config import Config
from ddpg_tools.display import Display, warn
from ddpg_tools.environment import Environment
from ddpg_tools.journal import Journal
from ddpg_tools.process import StopRequest
from ddpg_tools.scoring import EPISODES, Controller, Score, play

ROW_EVERY = 500  # steps
EPISODES_BETWEEN_SCORES = 40  # of training, at least, on the default schedule
CHECKPOINT_SECONDS, LONGEST_CHECKPOINT_SECONDS = 5, 45  # the range of the default interval
CHECKPOINT_SHARE = 0.02  # within it, writing takes this share of the time
PATIENCE_SECONDS = 15  # how long a checkpoint that is due waits for the episode to end


@dataclass(frozen=True)
class Result:
    policy: Agent
    folder: Path
    evaluation: Score | None  # of the final policy, or None with evaluation off
    baselines: dict[str, Score]  # of "baseline", or else of "mid-range" and "random" actions
    warnings: list[str]  # those that the run ended with

    @property
    def score(self) -> float | None:
        return self.evaluation.mean if self.evaluation else None


@dataclass
class Run:
    config: Config
    agent: Agent
    env: TrainingEnv
    eval_env: Environment  # the training environment itself, if there is no second instance
    path: Path
    journal: Journal
    display: Display
    baseline: Controller | None
    policy_step: int = 0  # policy.npz is from this step, and no older policy may replace it
    from_python: bool = False  # and not from a command
    evaluating: bool = False
    request: StopRequest = field(default_factory=StopRequest)

    @contextmanager
    def saved_however_it_ends(self) -> Iterator[None]:
        self.first_step = self.saved_step = self.recorded_step = self.agent.steps
        self.save_at = time.monotonic() + CHECKPOINT_SECONDS
        self.attributes = set(vars(self.agent))  # those that no callback has added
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

    def begin(self) -> None:
        config, step, say = self.config, self.agent.steps, self.display.say
        how = f"resuming from step {step}" if step else f"{config.preset} settings"
        say(f"{self.env.env}, {config.steps} steps, seed {config.seed}: {how}")
        if self.journal.finished and step < config.steps and self.policy_step == step:
            kept = self.path / f"policy-{step}.npz"
            with replacing(kept) as new, (self.path / "policy.npz").open("rb") as file:
                shutil.copyfileobj(file, new)
            say(f"The finished policy is kept as {kept.name}")
        elif self.agent.episode_steps and step < config.steps:
            say("That was in mid-episode. A new one starts, so this is not bit-exact.")
        with warning_if_a_write_fails():
            self.save_checkpoint()
        with warning_if_a_write_fails():
            folder.write_config(self.path, config)
            folder.write_progress(self.path, self.journal.rows)  # later rows will be repeated
        self.save_policy()
        if step and not self.journal.finished:  # the stop may have broken off an evaluation
            self.report(between_episodes=True)

    def record(self, step: Step) -> None:
        """Call after each training step."""
        between_episodes = step.terminated or step.truncated
        if self.journal.length == 0:  # the episode's `reset` may have set handlers of its own
            self.request.set_handlers()
        self.journal.add_step(step)
        self.recorded_step = self.agent.steps
        if between_episodes or time.monotonic() > self.request.deadline:
            self.request.stop_if_asked()
        self.report(between_episodes)
        self.display.tick(self.agent.steps)
        overdue, every = time.monotonic() - self.save_at, self.config.checkpoint_every
        due = self.agent.steps // every > self.saved_step // every if every else overdue > 0
        if due and (between_episodes or overdue > PATIENCE_SECONDS):
            with warning_if_a_write_fails():
                self.save()

    def report(self, between_episodes: bool) -> None:
        """Evaluation waits for the episode to end, since two instances may be one simulator."""
        journal, step, config = self.journal, self.agent.steps, self.config
        tenth, every = max(1, config.steps // 10), config.eval_every
        tenths = step // tenth - journal.printed // tenth  # since the last printed row
        if every is None:
            due = tenths > 0 and journal.unscored_episodes >= EPISODES_BETWEEN_SCORES
        else:
            due = every > 0 and step // every > journal.evaluated // every
        logging = step % ROW_EVERY == 0 and not (journal.rows and journal.rows[-1]["step"] == step)
        printing = (due or tenths > 0) if between_episodes else (logging and tenths > 1)
        if step < config.steps and (logging or printing):
            score = self.evaluate(config.eval_episodes).mean if due and between_episodes else None
            row = journal.add_row(self.agent, score)
            with warning_if_a_write_fails():
                folder.append_progress(self.path, row)
            if printing:
                journal.printed = step
                self.display.row(row)

    def evaluate(self, episodes: int | None) -> Score:
        self.evaluating = True  # and left so by an error, for `rescue` to see
        with prefix_errors(lambda: f"after step {self.agent.steps}"):
            score = self.play(self.agent, episodes)
        self.evaluating = False
        if self.journal.add_score(self.agent.steps, score):
            with warning_if_a_write_fails():
                self.agent.save(self.path / "best.npz")
        return score

    def play(self, controller: Controller, episodes: int | None) -> Score:
        return play(controller, self.eval_env, episodes, 0, lambda *_: self.request.stop_if_asked())

    def score_baselines(self, episodes: int) -> Iterator[tuple[str, Score]]:
        """The user's controller replaces ours, which could harm a real rig."""
        controllers = {} if self.config.baseline else simple_baselines(self.agent)
        if self.baseline is not None:
            controllers["baseline"] = self.baseline
        elif self.config.baseline:
            warn("there is no score for the baseline: pass it again, as it cannot be imported")
        for name, controller in controllers.items():
            try:
                yield name, self.play(controller, episodes)
            except Exception as error:  # a simulator may not survive actions that no policy takes
                warn(f"there is no score for {NAMES[name]}, which failed: {error!r}")

    def save_policy(self) -> None:
        if self.agent.steps >= self.policy_step:
            self.agent.save(self.path / "policy.npz")

    def save_checkpoint(self) -> None:
        state = {"config": asdict(self.config), **asdict(self.journal)}
        agent = copy(self.agent)  # of what a callback has added, only data can be restored
        for name in vars(agent).keys() - self.attributes:
            if isinstance(value := vars(agent)[name], np.ndarray) or not is_data(value):
                delattr(agent, name)
        files.write(self.path / "checkpoint.npz", agent, run=state)

    def save(self) -> None:
        """The policy first: it is smaller, and worth more."""
        started, self.saved_step = time.monotonic(), self.agent.steps
        try:
            self.save_policy()
            self.save_checkpoint()
        finally:
            now = time.monotonic()
            interval = min((now - started) / CHECKPOINT_SHARE, LONGEST_CHECKPOINT_SECONDS)
            self.save_at = now + max(CHECKPOINT_SECONDS, interval)

    def finish(self) -> None:
        agent, journal, config, say = self.agent, self.journal, self.config, self.display.say
        wanted = config.eval_every != 0 if config.final_episodes is None else config.final_episodes
        if not journal.finished or (wanted and not journal.final):
            self.policy_step, usual = 0, None
            self.save_policy()  # the last evaluation may be long
            if wanted:
                score = self.evaluate(config.final_episodes or config.eval_episodes)
                usual = fmean(score.returns[: config.eval_episodes or EPISODES])  # as in other rows
                journal.baselines = dict(self.score_baselines(len(score.returns)))
            self.display.row(journal.add_row(agent, usual))
            journal.finished = True
            self.save_checkpoint()
            with warning_if_a_write_fails():
                folder.write_progress(self.path, journal.rows)
        self.request.stop_if_asked()
        final, problems = journal.final, list(verdict.problems(agent, self.env.env, journal))
        baselines = journal.baselines if final else {}
        self.result = Result(agent, self.path, final, baselines, problems)
        for line in verdict.summary(agent, final, baselines) if final else []:
            say(line)
        for problem in problems:
            warn(problem)
        say(f"The run is in {self.path}")
        if agent.steps == config.steps and verdict.still_rising(journal):
            say(f"The score is still rising. To go on: {self.command(steps=2 * config.steps)}")

    def rescue(self, error: BaseException) -> None:
        worth_keeping = self.first_step or self.agent.steps > self.agent.warmup
        if isinstance(error, Exception) and not (worth_keeping or self.journal.seconds > 5):
            folder.clear(self.path)  # there is nothing to lose, so let the command be repeated
            return
        note, advice = f"Stopped at step {self.agent.steps}.", f"To go on:\n  {self.command()}"
        if self.evaluating and isinstance(error, Exception):  # resuming would repeat the fault
            advice = (
                f"To go on without evaluation:\n  {self.command(eval_every=0, final_episodes=0)}"
            )
        if isinstance(error, Diverged) and not self.evaluating:
            sound = shlex.quote(str(self.path))
            advice = f"To go on at lower rates from the last sound policy, pass --init {sound}"
        elif self.request.forced and self.agent.steps != self.recorded_step:
            note = f"Stopped in mid-update, so the checkpoint of step {self.saved_step} stands."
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
            return f"ddpg_tools.train(env, resume={str(self.path)!r}{more})"
        program = ["python", sys.argv[0]] if sys.argv[0].endswith(".py") else ["ddpg-train"]
        more = "".join(f" --{name.replace('_', '-')} {value}" for name, value in changes.items())
        return shlex.join([*program, "--resume", str(self.path)]) + more


@contextmanager
def warning_if_a_write_fails() -> Iterator[None]:
    """A failed write in mid-run does not end the run: the next one may succeed."""
    try:
        yield
    except DDPGError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        warn(str(error))
