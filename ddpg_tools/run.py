"""The books of one run: starting or resuming it, and when to evaluate, log and save."""

import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ddpg_np import Agent, Policy, load
from ddpg_tools import archive, folder
from ddpg_tools.config import FROM_PYTHON, Config, new_config, resumed_config
from ddpg_tools.display import Display
from ddpg_tools.environment import Environment, Source, evaluate
from ddpg_tools.errors import DDPGError
from ddpg_tools.files import PathLike
from ddpg_tools.journal import ROW_EVERY, Journal
from ddpg_tools.memory import check_memory
from ddpg_tools.stopping import StopRequest
from nn import Array

CHECKPOINT_SECONDS = 5  # the shortest default interval
CHECKPOINT_SHARE = 0.02  # the interval grows so that writing takes at most this share of the time


@dataclass(frozen=True)
class Result:
    policy: Policy
    score: float | None  # the last evaluation's mean return, or None with evaluation off
    folder: Path


class Run:
    def __init__(
        self,
        config: Config,
        agent: Agent,
        env: Environment,
        eval_env: Environment,
        path: Path,
        saved: dict[str, Any],
    ) -> None:
        self.config, self.agent, self.path = config, agent, path
        self.env, self.eval_env = env, eval_env
        self.journal, self.display = Journal(path, saved), Display(agent.steps, config.steps)
        self.request = StopRequest()
        self.evaluation_due = False
        self.episode_return = 0.0
        self.saved_step, self.save_at = agent.steps, time.monotonic() + CHECKPOINT_SECONDS
        env.steps = agent.steps
        if agent.steps:  # seed whatever the environment seeds, then rewind its generator
            env.reset(config.seed + agent.steps)
            env.random_state = saved["env_rng"]

    @classmethod
    @contextmanager
    def open(
        cls,
        source: Source | None,
        out: PathLike | None,
        resume: PathLike | None,
        chosen: dict[str, Any],
    ) -> Iterator["Run"]:
        """Start or resume a run. Every check that can come before the first write does."""
        if source is not None:
            chosen = chosen | {"env": source if isinstance(source, str) else FROM_PYTHON}
        with ExitStack() as stack:
            saved: dict[str, Any] = {}
            if resume is None:
                config = new_config(chosen)
            else:
                path = Path(resume).expanduser()
                if out is not None and Path(out).expanduser().resolve() != path.resolve():
                    raise DDPGError("a run resumes in its own folder: drop --out")
                if not (path / "checkpoint.npz").is_file():
                    raise DDPGError(f"{path} is not a run folder with a checkpoint.npz")
                stack.enter_context(folder.locked(path))
                with archive.read(path / "checkpoint.npz") as (meta, _):
                    saved = meta["run"]
                    config = resumed_config(saved["config"], chosen, meta["agent"]["steps"])
            env, eval_env = _environments(source, config, stack)
            check_memory(config, env.obs_dim, env.low.size)
            agent = Agent(env.obs_dim, env.low, env.high, config.agent)
            if resume is None:
                path = folder.create(out, config)
                stack.enter_context(folder.locked(path))
                folder.require_empty(path)  # again, now that no other run can be filling it
            else:
                _restore(agent, env, path / "checkpoint.npz")
            run = cls(config, agent, env, eval_env, path, saved)
            with closing(run.display), run.request.listening():
                run.begin()
                try:
                    yield run
                except (KeyboardInterrupt, SystemExit):
                    run.interrupted()
                    raise
                except Exception:
                    if resume is None and not (run.saved_step or agent.updates):
                        folder.clear(path)  # nothing was learned, so let the command be repeated
                    raise

    def begin(self) -> None:
        config, step = self.config, self.agent.steps
        self.save()
        folder.write_config(self.path, config)
        name = config.preset_name
        origin = f"measured settings for {name}" if name == config.env else f"{name} settings"
        how = f"resuming from step {step}" if step else f"starting from the {origin}"
        self.display.say(f"{config.env}, {config.steps} steps, seed {config.seed}: {how}")

    def start_episode(self) -> Array:
        self.episode_return = 0.0
        return self.env.reset(None if self.agent.steps else self.config.seed)

    def end_step(self, reward: float, done: bool) -> None:
        config, step = self.config, self.agent.steps
        last = step == config.steps
        self.episode_return += reward
        if done and self.env.ended:  # not merely cut short by the end of the run
            self.journal.returns.append(self.episode_return)
        if config.eval_every and (last or step % config.eval_every == 0):
            self.evaluation_due = True
        # An environment that also serves for evaluation must first finish its episode.
        if self.evaluation_due and (done or self.eval_env is not self.env):
            self.display.row(self.journal.add_row(self.agent, self.evaluate()))
        elif last or step % ROW_EVERY == 0:
            row = self.journal.add_row(self.agent, None)
            if not config.eval_every and (last or step % (5 * ROW_EVERY) == 0):
                self.display.row(row)
        self.display.tick(step)
        if done and (last or self.request.signal or self.checkpoint_due()):
            self.save()
            if self.request.signal:
                self.request.stop()
        elif self.request.signal:
            self.request.stop_if_overdue()

    def evaluate(self) -> float:
        env = self.eval_env
        state, steps = env.random_state, env.steps
        env.label, env.steps = f"after step {self.agent.steps}, evaluation step", 0
        env.on_step = self.request.stop_if_overdue
        try:
            score = fmean(evaluate(self.agent.act, env, self.config.eval_episodes))
        finally:
            env.random_state, env.steps, env.label, env.on_step = state, steps, "step", None
        if score >= max(self.journal.scores, default=score):
            self.agent.save(self.path / "best.npz")
        self.evaluation_due = False
        return score

    def checkpoint_due(self) -> bool:
        if every := self.config.checkpoint_every:
            return self.agent.steps // every > self.saved_step // every
        return time.monotonic() > self.save_at

    def save(self) -> None:
        started = time.monotonic()
        state = {
            "config": asdict(self.config),
            "env_rng": self.env.random_state if self.agent.steps else None,
        }
        archive.save_checkpoint(
            self.path / "checkpoint.npz", self.agent, state | self.journal.state()
        )
        self.saved_step = self.agent.steps
        self.agent.save(self.path / "policy.npz")
        cost = time.monotonic() - started
        self.save_at = started + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)

    def interrupted(self) -> None:
        self.agent.save(self.path / "policy.npz")
        if self.config.env == FROM_PYTHON:
            command = f"ddpg_tools.train(env, resume={str(self.path)!r})"
        else:
            script = Path(sys.argv[0]).resolve()
            ours = script == Path(__file__).resolve().parent.parent / "train.py"
            program = ["python", sys.argv[0]] if ours else ["ddpg-train"]
            command = shlex.join([*program, "--resume", str(self.path.absolute())])
        self.display.say(
            f"Stopped at step {self.agent.steps}. To go on from step {self.saved_step}:"
        )
        self.display.say(f"  {command}")

    def finish(self) -> Result:
        scores = self.journal.scores
        score = scores[-1] if scores else None
        if score is not None:
            episodes = self.config.eval_episodes
            self.display.say(f"Final noise-free score: {score:.5g} (mean of {episodes} episodes)")
        self.display.say(f"The run is in {self.path}")
        return Result(self.agent, score, self.path)


def _environments(
    source: Source | None, config: Config, stack: ExitStack
) -> tuple[Environment, Environment]:
    """One to train in and one to evaluate in. They are the same if a second cannot be built."""
    if source is None or isinstance(source, str):
        source = config.env
        if source == FROM_PYTHON:
            raise DDPGError("this run began in Python: resume it with train(env, resume=folder)")
    arguments = source, config.kwargs, config.max_episode_steps
    env = stack.enter_context(closing(Environment(*arguments)))
    if not (config.eval_every and env.owned):
        return env, env
    second = Environment(*arguments)
    if second.gym.unwrapped is env.gym.unwrapped:  # as from `lambda: env`
        env.owned = False
        return env, env
    return env, stack.enter_context(closing(second))


def _restore(agent: Agent, env: Environment, path: Path) -> None:
    env.require_fit(load(path))
    with archive.read(path) as (meta, saved):
        archive.fill_agent(agent, meta, saved)
