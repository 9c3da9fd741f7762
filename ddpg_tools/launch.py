"""Starting a run, or resuming one. Every check that can come before the first write does."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ddpg_additions.training_env import TrainingEnv
from ddpg_io import DDPGError, PathLike, files, prefix_errors
from ddpg_io.settings import checked
from ddpg_np import Agent, Policy, Step, load
from ddpg_tools import folder
from ddpg_tools.baselines import baseline_name, check_baseline, own_baseline
from ddpg_tools.config import (
    Config,
    agent_class_of,
    checked_choices,
    new_config,
    resumed_config,
)
from ddpg_tools.display import Display, warn
from ddpg_tools.environment import Environment
from ddpg_tools.journal import Journal
from ddpg_tools.judge import Judge
from ddpg_tools.making import FROM_PYTHON, UNNAMED, Source, name_of
from ddpg_tools.process import check_memory, locked, one_thread
from ddpg_tools.run import Result, Run
from ddpg_tools.scoring import Controller, policy_file

Opened = tuple[Config, Agent, Environment, Journal]


def train(
    env: Source | None = None,
    *,
    callback: Callable[[Agent, Step], object] | None = None,
    **options: Any,
) -> Result:
    """Train on a Gymnasium id, an environment, or a class or function that makes one.

    `options` are the flags of the command line, as in `train(MyEnv, batch_size=256)`.
    `callback(agent, step)` follows each training step, and ends the run by returning `True`.
    """
    if not (callback is None or callable(callback)):
        raise DDPGError(f"callback must be a function of (agent, step), not {callback!r}")
    with open_run(env, from_python=True, **options) as run:
        run.learn(callback)
    if run.agent.steps < run.config.steps:
        run.display.say(f"The callback stopped it at step {run.agent.steps} of {run.config.steps}")
    return run.result


@contextmanager
def open_run(
    env: Source | None = None,
    *,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    quiet: bool = False,
    from_python: bool = False,  # whether advice names a function call, or a command
    eval_env: Source | None = None,
    baseline: Controller | PathLike | None = None,
    agent_class: type[Agent] | str | None = None,
    **chosen: Any,
) -> Iterator[Run]:
    """A run that is finished when the block ends, and saved however it ends."""
    quiet = checked("quiet", quiet, bool)
    # Paths are fixed first, because an environment may change the working directory.
    target, saved = (None if x is None else Path(x).expanduser().resolve() for x in (out, resume))
    if saved and target not in (None, saved):
        raise DDPGError("a run resumes in its own folder: drop --out")
    runs = Path("runs").resolve()

    # The config records each of these objects by its name.
    kind = None if agent_class is None else agent_class_of(agent_class)
    if agent_class is not None:
        chosen["agent_class"] = "" if kind is Agent else name_of(agent_class)
    if baseline is not None:
        chosen["baseline"] = baseline_name(baseline)
    if eval_env is not None:
        same = eval_env is env or name_of(eval_env) == name_of(env) != FROM_PYTHON
        chosen["eval_env"] = "" if same else name_of(eval_env)
    own = own_baseline(baseline, kind or Agent) if chosen.get("baseline") else None

    with ExitStack() as stack:
        if saved:
            config, agent, made, journal = _resume(env, saved, kind, chosen, stack)
        else:
            config, agent, made, journal = _start(env, kind or Agent, chosen, stack)
        judge = Judge(config, _scoring_env(env, eval_env, made, config, stack), own)
        stack.enter_context(one_thread())  # now that the environments have loaded their libraries
        if config.scores_at_the_end and config.baseline:
            _prepare_baseline(judge, type(agent))
        path = saved or _claim_folder(target, runs, config, stack)
        display = Display(agent.steps, config.steps, quiet)
        run = Run(
            config, agent, TrainingEnv(made, agent), judge, path, journal, display, from_python
        )
        run.baseline_was_passed = baseline is not None
        with run.saved_however_it_ends():
            yield run


def _start(source: Source | None, kind: type[Agent], chosen: Any, stack: ExitStack) -> Opened:
    start = chosen.get("init")
    if isinstance(start, Policy | Agent):
        chosen["init"] = FROM_PYTHON
        start = Policy.sharing(start)
    elif start:
        start = load(policy_file(start), kind)
    chosen = checked_choices(chosen)
    options = chosen.get("env_kwargs", "{}"), chosen.get("max_episode_steps", 0)
    env = stack.enter_context(
        closing(Environment(Config.env if source is None else source, *options))
    )
    config = new_config(chosen | {"env": env.name}, env.task, start).sized_for(env.spaces)
    agent = _agent(kind, config, env.spaces.obs_dim, env.spaces.low, env.spaces.high)
    agent.spaces.layout = env.spaces.layout
    if start:
        agent.fine_tune_from(start)
    return config, agent, env, Journal()


def _claim_folder(out: Path | None, runs: Path, config: Config, stack: ExitStack) -> Path:
    path = folder.create(out, runs, config)
    stack.enter_context(locked(path))
    folder.require_empty(path)  # again, now that no other run can be filling it
    return path


def _resume(
    source: Source | None, path: Path, kind: type[Agent] | None, chosen: Any, stack: ExitStack
) -> Opened:
    chosen, checkpoint = checked_choices(chosen), path / "checkpoint.npz"
    if not checkpoint.is_file():
        raise DDPGError(f"{path} is not a run folder with a checkpoint.npz")
    stack.enter_context(locked(path))
    with files.read(checkpoint) as (meta, arrays):
        config = resumed_config(meta["run"]["config"], chosen, meta["values"]["steps"])
        kind = kind or agent_class_of(config.agent_class)
        agent = _agent(kind, config, meta["obs_dim"], arrays["action_low"], arrays["action_high"])
        files.fill(agent, (meta, arrays))
        journal = Journal.from_saved(meta["run"])
    source = config.env if source is None else source
    env = stack.enter_context(
        closing(Environment(source, config.env_kwargs, config.max_episode_steps))
    )
    named = not any(name.startswith(UNNAMED) for name in (config.env, env.name))
    if named and config.env not in (source, env.name):
        raise DDPGError(f"env is {config.env} in the run, so it cannot resume with {env.name}")
    agent.spaces.require_same(env.spaces)
    return replace(config, env=env.name), agent, env, journal


def _scoring_env(
    source: Source | None, held_out: Source | None, env: Environment, c: Config, stack: ExitStack
) -> Environment:
    source = c.env if source is None else source
    if not c.has_eval_env or not c.scores_at_all:
        return _second_instance(source, env, c, stack)
    if held_out is None and c.eval_env == FROM_PYTHON:
        raise DDPGError("this run's eval_env was a Python object: pass it again")
    with prefix_errors(lambda: "eval_env"):
        if c.eval_env:
            source = c.eval_env if held_out is None else held_out
        made = Environment(source, c.scoring_kwargs, c.max_episode_steps)
        stack.enter_context(closing(made))
        env.spaces.require_same(made.spaces, "the training environment's")
    return made


def _prepare_baseline(judge: Judge, kind: type[Agent]) -> None:
    """Check the baseline that was given, or else find the one that a resumed run recorded."""
    if judge.baseline is not None:
        check_baseline(judge.baseline, judge.env)
        return
    try:
        if judge.config.baseline.startswith(UNNAMED):
            raise DDPGError("it was a Python object")
        judge.baseline = own_baseline(judge.config.baseline, kind)
    except Exception as error:  # its module may have moved, or may fail to import
        judge.missing_baseline = (
            f"your baseline is missing ({error}), so the default ones stand in. Pass it again"
        )
        warn(judge.missing_baseline)


def _second_instance(source: Source, env: Environment, c: Config, stack: ExitStack) -> Environment:
    """The instance to evaluate in: `env` itself, if another is not needed or cannot be built."""
    if c.eval_every == 0 or not env.owned:
        return env
    try:
        second = Environment(source, c.env_kwargs, c.max_episode_steps)
    except Exception as error:
        warn(f"evaluation will share the training environment, as a second failed: {error!r}")
        return env
    if second.unwrapped is env.unwrapped:  # as from `lambda: env`
        env.owned = False
        return env
    return stack.enter_context(closing(second))


def _agent(kind: type[Agent], config: Config, obs_dim: int, low: Any, high: Any) -> Agent:
    check_memory(config, obs_dim, low.size)
    return kind(obs_dim, low, high, config.agent)
