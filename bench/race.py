"""Seconds until the noise-free policy first scores −150 on Pendulum-v1, beside installed peers.

Each library has its published Pendulum settings, its own process and one thread. The clock starts
at the first step, so imports do not count, and it stops while the policy is being scored.
"""

import importlib
import math
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np

from bench import finish, start
from ddpg_np import Agent, Settings, interact
from ddpg_tools.cli import Parser, positive
from ddpg_tools.config import PRESETS
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.scoring import FIRST_SEED
from nn import Array

GOAL, EVERY, STARTS = -150, 250, 100  # a score, the steps between scores, and their episodes
PEERS = [f"{module}:{name}" for module in ("stable_baselines3", "sbx") for name in ("DDPG", "SAC")]


class Arrived(Exception):
    pass


class Timed(gym.Wrapper[Any, Any, Any, Any]):
    """Pendulum, which ends training by raising `Arrived` once `act` scores the goal."""

    act: Callable[[Array], Any]  # from a row for each start to a row of actions
    warmup: int

    def __init__(self) -> None:
        super().__init__(gym.make("Pendulum-v1"))
        self.steps, self.started, self.seconds = 0, 0.0, math.inf

    def step(self, action: Any) -> Any:
        self.steps, self.started = self.steps + 1, self.started or time.perf_counter()
        if self.steps % EVERY == 0 and self.steps > self.warmup:
            paused = time.perf_counter()
            if self.score() >= GOAL:
                self.seconds = paused - self.started
                raise Arrived
            self.started += time.perf_counter() - paused
        return self.env.step(action)

    def score(self) -> float:
        envs, total = gym.make_vec("Pendulum-v1", STARTS, "sync"), 0.0
        s, _ = envs.reset(seed=FIRST_SEED)
        for _ in range(200):
            s, r, *_ = envs.step(self.act(s))
            total += r.mean()
        return total


def train_ours(env: Timed, seed: int) -> None:
    agent = Agent(3, [-2], [2], Settings(steps=PRESETS["Pendulum-v1"]["steps"], seed=seed))
    env.act, env.warmup = lambda states: [agent.act(s) for s in states], agent.warmup
    for _ in interact(agent, env):
        pass


def train_peer(env: Timed, seed: int, module: str, name: str) -> None:
    """With the settings in RL Baselines3 Zoo's hyperparams/ddpg.yml and sac.yml."""
    options: dict[str, Any] = {"learning_rate": 1e-3, "seed": seed, "device": "cpu"}
    if name == "DDPG":
        noises = importlib.import_module("stable_baselines3.common.noise")
        options |= {"action_noise": noises.NormalActionNoise(np.zeros(1), np.full(1, 0.1))}
        options |= {"gamma": 0.98, "buffer_size": 200_000, "learning_starts": 10_000}
        options |= {"policy_kwargs": {"net_arch": [400, 300]}}
    model = getattr(importlib.import_module(module), name)("MlpPolicy", env, **options)
    env.act, env.warmup = lambda s: model.predict(s, deterministic=True)[0], model.learning_starts
    model.learn(20_000)


def race(library: str, seed: int) -> None:
    env = Timed()
    with suppress(Arrived):
        if library in PEERS:
            train_peer(env, seed, *library.split(":"))
        else:
            train_ours(env, seed)
    print(env.seconds, env.steps)


def main() -> None:
    flags = Parser(prog="python -m bench.race", description=__doc__)
    flags.add_argument("--seeds", type=positive, default=3, help="(default: %(default)s)")
    libraries = ["ddpg-np", *(name for name in PEERS if find_spec(name.split(":")[0]))]
    runs: dict[str, list[list[float]]] = {name: [] for name in libraries}
    for seed in range(flags.parse_args().seeds):
        for name in libraries:
            code = f"from bench.race import race; race({name!r}, {seed})"
            runs[name].append([float(x) for x in finish(start(["-c", code], threads=1)).split()])
    rows = []
    for name, results in runs.items():
        seconds, steps = zip(*results, strict=True)
        spread = f"{min(seconds):.1f} to {max(seconds):.1f}"
        rows.append([name, f"{median(seconds):.1f}", spread, f"{median(steps):.0f}"])
    print_table(["library", "median seconds", "range", "median steps"], rows)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
