"""Training on tasks that have a reference controller: the plants, the suite and the unseen ones."""

import importlib
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from ddpg_tools import evaluate, train
from ddpg_tools.cli import Parser, parse, positive, whole
from ddpg_tools.display import print_table
from ddpg_tools.making import GymEnv
from nn import Array

Act = Callable[[Array], Any]
STARTS = 30  # episodes in a shortfall


class Case(NamedTuple):
    make: Callable[[], GymEnv]
    steps: int
    score: Callable[[Act], float]  # lower is better


def mean_return(make: Callable[[], GymEnv], controller: Any) -> float:
    return fmean(evaluate(controller, make, STARTS))


def reference_and_gain(make: Callable[[], GymEnv], reference: Any) -> tuple[float, float]:
    """The reference's mean return, and how far that is above the best constant action's."""
    box: Any = make().action_space
    levels = box.low + np.c_[[0.5, 0, 0.05, 0.1, 0.2, 0.35, 0.65, 0.8, 1]] * (box.high - box.low)
    best = mean_return(make, reference)
    gains = [best - mean_return(make, partial(lambda a, s: a, a)) for a in levels]
    return best, min(gains) if min(gains) > 0 else gains[0]  # a constant may itself be the best


def shortfall(make: Callable[[], GymEnv], act: Act, best: float, unit: float) -> float:
    """How far the mean return of `act` is below `best`, in percent of `unit`."""
    return 100 * (best - mean_return(make, act)) / unit


def trial(
    case: Case, seed: int, share: float, peer: str | None, options: dict[str, Any]
) -> tuple[float, float]:
    """The score of one run, and the processor seconds that its training took."""
    options = {"steps": round(share * case.steps), "eval_every": 0} | options
    env = case.make()
    started = time.process_time()
    if peer:
        act = train_peer(peer, env, seed, options["steps"])
    else:
        with tempfile.TemporaryDirectory() as out:
            act = train(env, out=out, seed=seed, quiet=True, **options).policy.act
    seconds = time.process_time() - started
    return case.score(act), seconds


def train_peer(name: str, env: Any, seed: int, steps: int) -> Act:
    """Stable-Baselines3 on its defaults. Its DDPG has no noise by default, so it gets 0.1."""
    sb3, shape = importlib.import_module("stable_baselines3"), env.action_space.shape
    noise = sb3.common.noise.NormalActionNoise(np.zeros(shape), np.full(shape, 0.1))
    options = {"action_noise": noise} if name == "DDPG" else {}
    model = getattr(sb3, name)("MlpPolicy", env, seed=seed, device="cpu", **options).learn(steps)
    return lambda s: model.predict(s, deterministic=True)[0]


def training_parser(name: str, description: str | None) -> Parser:
    """The flags of any benchmark that trains several seeds of several tasks."""
    epilog = "Any other flag goes to the training."
    flags = Parser(f"python -m bench.{name}", None, description, epilog, allow_abbrev=False)
    add = flags.add_argument
    add("--tasks", nargs="+", metavar="NAME", help="(default: all)")
    add("--seeds", type=positive, default=5, help="(default: %(default)s)")
    add("--first-seed", type=whole, default=0, help="0 to report; 100 and up to tune (default: 0)")
    add("--share", type=float, default=1, help="of each task's usual steps (default: 1)")
    add("--jobs", type=positive, default=1, help="runs at once (default: 1)")
    return flags


def parser(name: str, description: str | None) -> Parser:
    flags = training_parser(name, description)
    flags.add_argument("--peer", choices=["DDPG", "SAC"], help="train Stable-Baselines3 instead")
    return flags


def run(cases: dict[str, Case], flags: Parser) -> list[float]:
    """Train on the chosen cases, print a row for each, and return every run's score."""
    args, passed_on = flags.parse_known_args()
    if unknown := set(args.tasks or ()) - cases.keys():
        flags.error(f"there is no task {min(unknown)}: choose from {', '.join(cases)}")
    seeds, options = range(args.first_seed, args.first_seed + args.seeds), parse(passed_on)
    with ProcessPoolExecutor(args.jobs) as pool:
        jobs = {
            name: [
                pool.submit(trial, cases[name], s, args.share, args.peer, options) for s in seeds
            ]
            for name in args.tasks or cases
        }
        results = {name: [job.result() for job in jobs[name]] for name in jobs}
    rows = []
    all_scores: list[float] = []
    for name, runs in results.items():
        scores, seconds = zip(*runs, strict=True)
        each = " ".join(f"{score:.3g}" for score in scores)
        figures = f"{median(scores):.3g}", f"{max(scores):.3g}", each, f"{median(seconds):.1f}"
        rows.append([name, *figures])
        all_scores += scores
    print_table(["task", "median", "worst", "each seed", "seconds a run"], rows)
    return all_scores


def report_shortfalls(cases: dict[str, Case], flags: Parser) -> None:
    shortfalls = run(cases, flags)
    print(
        f"Mean, with each run counted as at most 100: {fmean(min(x, 100) for x in shortfalls):.1f}"
    )
