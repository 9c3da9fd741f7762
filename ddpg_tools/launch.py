"""Starting a run, or resuming one. Every check that can come before the first write does."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ddpg_io import files
from ddpg_io.disk import PathLike
from ddpg_io.errors import DDPGError
from ddpg_io.settings import checked
from ddpg_np import Agent, Policy, Step, interact, load
from ddpg_tools import folder
from ddpg_tools.config import Config, arguments, checked_choices, new_config, resumed_config
from ddpg_tools.display import Display
from ddpg_tools.environment import UNNAMED, Environment, Source
from ddpg_tools.journal import Journal
from ddpg_tools.process import check_memory, locked, one_thread
from ddpg_tools.run import Result, Run
from ddpg_tools.scoring import policy_file


def train(
    env: Source | None = None,
    *,
    callback: Callable[[Agent, Step], object] | None = None,
    **options: Any,
) -> Result:
    """Train on a Gymnasium id, an environment, or a class or function that makes one.

    `options` are the flags of the command line, as in `train(MyEnv, batch_size=256)`.
    `callback(agent, step)` follows each training step, and ends the run by returning true.
    """
    if not (callback is None or callable(callback)):
        raise DDPGError(f"callback must be a function of (agent, step), not {callback!r}")
    with open_run(env, **options) as run:
        for step in interact(run.agent, run.env):
            stop = callback and callback(run.agent, step)
            run.record(step)
            if stop:
                break
    return run.result


@contextmanager
def open_run(
    env: Source | None = None,
    *,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    quiet: bool = False,
    **chosen: Any,
) -> Iterator[Run]:
    """A run that is finished when the block ends, and saved however it ends."""
    quiet, chosen = checked("quiet", quiet, bool), checked_choices(chosen)
    # Paths are fixed first, because an environment may change the working directory.
    target, saved = (None if x is None else Path(x).expanduser().resolve() for x in (out, resume))
    with ExitStack() as stack:
        stack.enter_context(one_thread())
        if not saved:
            run = _start(env, target, chosen, quiet, stack)
        elif target in (None, saved):
            run = _resume(env, saved, chosen, quiet, stack)
        else:
            raise DDPGError("a run resumes in its own folder: drop --out")
        with run.saved_however_it_ends():
            yield run


def _start(
    source: Source | None, out: Path | None, chosen: dict[str, Any], quiet: bool, stack: ExitStack
) -> Run:
    runs, source = Path("runs").resolve(), Config.env if source is None else source
    start = load(policy_file(chosen["init"])) if chosen.get("init") else None
    kwargs, limit = chosen.get("env_kwargs", "{}"), chosen.get("max_episode_steps", 0)
    env = _environment(source, kwargs, limit, stack)
    config = new_config(chosen | {"env": env.name}, env.task, env.limit, start)
    agent = _agent(env, config)
    if start:
        _take_over(agent, start)
    eval_env = _second(source, env, config, stack)
    path = folder.create(out, runs, config)
    stack.enter_context(locked(path))
    folder.require_empty(path)  # again, now that no other run can be filling it
    display = Display(0, config.steps, quiet)
    return Run(config, agent, env, eval_env, path, Journal(), display, not isinstance(source, str))


def _resume(
    source: Source | None, path: Path, chosen: dict[str, Any], quiet: bool, stack: ExitStack
) -> Run:
    checkpoint = path / "checkpoint.npz"
    if not checkpoint.is_file():
        raise DDPGError(f"{path} is not a run folder with a checkpoint.npz")
    stack.enter_context(locked(path))
    with files.read(checkpoint) as (meta, _):
        state, steps = meta["run"], meta["values"]["steps"]
        saved = state["config"]
        journal = Journal(**{f.name: state[f.name] for f in fields(Journal)})
    config = resumed_config(saved, chosen, steps)
    source = config.env if source is None else source
    env = _environment(source, config.env_kwargs, config.max_episode_steps, stack)
    named = not any(name.startswith(UNNAMED) for name in (config.env, env.name))
    if named and config.env not in (source, env.name):
        raise DDPGError(
            f"env is {config.env} in the saved run, so it cannot resume with {env.name}"
        )
    config = replace(config, env=env.name)
    load(checkpoint).spaces.require_same(env.spaces)
    agent = _agent(env, config)
    with files.read(checkpoint) as contents:
        files.fill(agent, contents)
    eval_env, display = _second(source, env, config, stack), Display(steps, config.steps, quiet)
    run = Run(config, agent, env, eval_env, path, journal, display, not isinstance(source, str))
    with suppress(DDPGError):  # a missing or damaged policy is simply written again
        run.policy_step = load(path / "policy.npz").steps
    return run


def _environment(source: Source, kwargs: str, limit: int, stack: ExitStack) -> Environment:
    env = Environment(source, arguments(kwargs), limit)
    return stack.enter_context(closing(env))


def _second(source: Source, env: Environment, config: Config, stack: ExitStack) -> Environment:
    """The instance to evaluate in: `env` itself, if another cannot be built."""
    if config.eval_every == 0 or not env.owned:
        return env
    second = _environment(source, config.env_kwargs, config.max_episode_steps, stack)
    if second.gym.unwrapped is env.gym.unwrapped:  # as from `lambda: env`
        env.owned = second.owned = False
        return env
    return second


def _agent(env: Environment, config: Config) -> Agent:
    spaces = env.spaces
    check_memory(config, spaces.obs_dim, spaces.act_dim)
    agent = Agent(spaces.obs_dim, spaces.low, spaces.high, config.agent)
    agent.spaces.layout = spaces.layout
    return agent


def _take_over(agent: Agent, start: Policy) -> None:
    """Fine-tuning: the saved networks, and the scale on which they learned."""
    start.spaces.require_same(agent.spaces)
    if agent.settings.normalize != start.settings.normalize:
        raise DDPGError(f"normalize is {start.settings.normalize} in the policy to fine-tune")
    for name in "actor", "critic":
        ours, theirs = getattr(agent, name), getattr(start, name)
        if repr(ours) != repr(theirs):
            raise DDPGError(f"the {name} to fine-tune is {theirs}, but these settings give {ours}")
        ours.params[:] = getattr(agent, f"target_{name}").params[:] = theirs.params
    agent.scale = start.scale
    agent.scale.keep_for_fine_tuning()
