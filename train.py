"""Train DDPG. `python train.py` learns Pendulum-v1, and `--help` lists the settings."""

from typing import Any

import ddpg_tools.machine  # noqa: F401  (it must come before NumPy)
from ddpg_tools import cli
from ddpg_tools.environment import Source
from ddpg_tools.files import PathLike
from ddpg_tools.run import Result, Run


def interact(run: Run) -> None:
    """The algorithm's loop. `run` keeps the books: it evaluates, logs and saves."""
    agent, env, steps = run.agent, run.env, run.agent.settings.steps
    while agent.steps < steps:
        s, done = run.start_episode(), False
        while not done:
            a = agent.explore(s)  # 1. act, with noise
            s2, r, terminated, truncated = env.step(a)  # Gymnasium's step, checked and without info
            truncated = truncated or agent.steps + 1 == steps  # the run's end is a time limit too
            agent.remember(s, a, r, s2, terminated, truncated)  # 2. store
            agent.update()  # 3–7. sample, TD target, critic, actor, target networks
            s, done = s2, terminated or truncated  # 8. start again if the episode is over
            run.end_step(r, done)


def train(
    env: Source | None = None,
    *,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    **settings: Any,
) -> Result:
    """Train on a Gymnasium id, an environment, or a function that makes one.

    `settings` are the flags of the command line, as in `train(MyEnv, batch_size=256)`.
    """
    with Run.open(env, out, resume, settings) as run:
        interact(run)
        return run.finish()


def main() -> int:
    return cli.report_errors(lambda: train(**cli.parse()))


if __name__ == "__main__":
    raise SystemExit(main())
