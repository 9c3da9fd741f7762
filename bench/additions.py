"""The pictures of docs/additions.md: a task with one addition, without it, and under plain DDPG."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bench import suite, wide
from bench.known import Case
from ddpg_np import Agent, Settings, interact
from ddpg_tools.cli import Parser, positive
from ddpg_tools.config import PRESETS
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.figures import BLUE, GREY, RED
from ddpg_tools.plots import draw_curve
from ddpg_tools.process import one_thread
from experiments import common
from nn import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POINTS = 10  # on each curve


class Lesson(NamedTuple):
    task: str
    without: dict[str, Any]  # the settings that turn the addition off


LESSONS = {
    "scaling": Lesson("oven", {"normalize": False}),
    "log-costs": Lesson("mass", {"log_costs": False}),
    "pink-noise": Lesson("goal", {"noise": "gaussian"}),
    "smooth-critic": Lesson("rooms-40", {"smooth_critic": False}),
    "reward-cap": Lesson("spike", {"cap_rewards": False}),
}


def curve(case: Case, steps: int, seed: int, settings: dict[str, Any]) -> list[float]:
    """The noise-free policy's shortfall after each tenth of a run."""
    env: Any = case.make()
    box = env.action_space
    chosen = Settings(steps=steps, seed=seed, **settings)
    agent = Agent(env.observation_space.shape[0], box.low, box.high, chosen)
    with one_thread():
        scored = (agent.steps % (steps // POINTS) == 0 for _ in interact(agent, env))
        return [case.score(agent.act) for due in scored if due]


def draw(title: str, steps: int, curves: dict[str, Array], figure: "Figure") -> None:
    axes = figure.subplots()
    x = steps // POINTS * np.arange(1, POINTS + 1)
    for (label, runs), colour in zip(curves.items(), [BLUE, RED, GREY], strict=True):
        draw_curve(axes, x, runs, colour, "o-")
        axes.lines[-1].set_label(label)
    axes.set_yscale("symlog", linthresh=1)
    axes.set(title=title, xlabel="environment steps", ylabel="shortfall (%), lower is better")
    figure.legend(loc="outside lower center", ncols=3)


def main() -> None:
    flags = Parser(prog="python -m bench.additions", description=__doc__)
    add = flags.add_argument
    add("addition", choices=LESSONS)
    add("--seeds", type=positive, default=3, help="(default: %(default)s)")
    add("--steps", type=positive, help="(default: the task's own)")
    add("--jobs", type=positive, default=1, help="runs at once (default: 1)")
    add("--plot", metavar="FILE", help="(default: runs/ADDITION.png)")
    args = flags.parse_args()
    lesson = LESSONS[args.addition]
    case = (suite.CASES | wide.CASES)[lesson.task]
    steps = POINTS * max((args.steps or case.steps) // POINTS, 1)
    variants = {
        "the defaults": {},
        f"without {args.addition.replace('-', ' ')}": lesson.without,
        "plain DDPG": PRESETS["plain"],
    }
    with ProcessPoolExecutor(args.jobs) as pool:
        jobs = {
            label: [pool.submit(curve, case, steps, seed, settings) for seed in range(args.seeds)]
            for label, settings in variants.items()
        }
        curves = {label: np.array([job.result() for job in jobs[label]]) for label in jobs}
    rows = [
        [label, f"{np.median(runs[:, -1]):.3g}", f"{runs[:, -1].max():.3g}"]
        for label, runs in curves.items()
    ]
    print_table([lesson.task, "median final shortfall", "worst"], rows)
    title = f"The {lesson.task} task: median and range of {args.seeds} seeds"
    common.plot(args.plot or f"runs/{args.addition}.png", 6.5, partial(draw, title, steps, curves))


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
