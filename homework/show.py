"""Train your own DDPG. Then draw its learning curve, and a GIF of its pendulum."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np

from ddpg_tools import evaluate, movie
from ddpg_tools.cli import Parser, positive, whole
from ddpg_tools.environment import Environment
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.figures import BLUE, new_figure, require_plot_extra, save_figure
from ddpg_tools.process import one_thread
from experiments.plain import make_task, starting_states
from homework.loop import PENDULUM_STEPS, PENDULUM_WARMUP, torque
from homework.stages import mu, q

PRINT_EVERY = 1000  # steps


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """It notes each episode's return, and prints their mean now and then."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.steps = 0
        self.total = 0.0
        self.returns: dict[int, float] = {}  # by the step at which the episode ended

    def step(self, action: Any) -> Any:
        s2, r, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        self.total += float(r)
        if terminated or truncated:
            self.returns[self.steps] = self.total
            self.total = 0.0
        if self.steps % PRINT_EVERY == 0:
            recent = [x for step, x in self.returns.items() if step > self.steps - PRINT_EVERY]
            print(f"Step {self.steps}: mean return {fmean(recent):.1f}", flush=True)
        return s2, r, terminated, truncated, info


def draw_curve(returns: dict[int, float], path: Path) -> None:
    figure = new_figure(6.5, 3.8)
    axes = figure.subplots()
    axes.plot(list(returns), list(returns.values()), ".-", color=BLUE)
    axes.set(title="Your DDPG", xlabel="environment steps", ylabel="return of a training episode")
    save_figure(figure, path)
    print(f"Saved {path}")


def draw_pendulum(task: str, actor: Any, path: Path) -> None:
    require_plot_extra("PIL")
    require_plot_extra("pygame")
    movie.prepare_offscreen()
    with closing(Environment(lambda: make_task(task, "rgb_array")[0])) as env:
        movie.save_gif(partial(torque, actor), env, path)


def train_and_show(student: Any) -> None:
    flags = Parser(description=__doc__)
    add = flags.add_argument
    tasks = ["swing", "balance"]
    add("task", nargs="?", choices=tasks, default="swing", help="see docs/exercises.md")
    add("--steps", type=positive, default=PENDULUM_STEPS, help="(default: %(default)s)")
    add("--seed", type=whole, default=0, help="(default: %(default)s)")
    args = flags.parse_args()
    if args.seed < 0:
        flags.error("--seed must be 0 or more")

    env, gamma = make_task(args.task)
    env.reset(seed=args.seed)
    recorder = Recorder(env)
    rng = np.random.default_rng([args.seed, 1])
    try:
        agent = student.new_agent(3, 1, rng)
        agent.gamma = gamma
        with one_thread():
            student.train(recorder, agent, student.Replay(), args.steps, PENDULUM_WARMUP, rng)
    except NotImplementedError:
        raise DDPGError("the homework is not finished: run python -m homework.check") from None

    score = fmean(evaluate(partial(torque, agent.actor), env))
    starts = starting_states(env)
    value = q(agent.critic, starts, mu(agent.actor, starts)).mean()
    print(f"Without noise, the return is {score:.1f}. Q at the start is {value:.1f}.")
    try:
        draw_curve(recorder.returns, Path("runs", f"my_{args.task}.png"))
        draw_pendulum(args.task, agent.actor, Path("runs", f"my_{args.task}.gif"))
    except DDPGError as missing:
        print(f"No picture: {missing}")


def main() -> int:
    """Run the student's file, which is the script that Python was started with."""
    return report_errors(partial(train_and_show, sys.modules["__main__"]))
