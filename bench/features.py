"""The time of each feature, through the interface that users call, beside its floor.

A floor is the work that no implementation could avoid: the matrix products, the environment's own
steps, the bytes written or read, or Python's start. The GIF needs the plot extra.
"""

import io
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from copy import copy
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from bench import ROOT, finish, start
from ddpg_io import files
from ddpg_np import Agent, Settings, interact, load
from ddpg_tools import evaluate, train
from ddpg_tools.cli import Parser, positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.launch import open_run
from ddpg_tools.replayed import replayed_inputs
from nn import Network

SIZES = {"small": (5, 2), "large": (348, 17)}  # inputs and actions
STEPS, LENGTH = 2000, 200  # of a timed run, and of an episode
Timing = tuple[str, float, float]  # a feature, its seconds, and its floor's


class Cheap(gym.Env[Any, Any]):
    """An environment that takes next to no time, so that ours shows."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, inputs: int, actions: int, render_mode: str | None = None) -> None:
        self.observation_space = gym.spaces.Box(-9, 9, (inputs,))
        self.action_space, self.render_mode = gym.spaces.Box(-1, 1, (actions,)), render_mode
        self.states = np.random.default_rng(0).normal(size=(LENGTH + 1, inputs)).astype("f4")

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.t = 0
        return self.states[0], {}

    def step(self, action: Any) -> Any:
        reward, self.t = float(action[0] * self.states[self.t, 0]), self.t + 1
        return self.states[self.t], reward, False, self.t == LENGTH, {}

    def render(self) -> Any:
        return np.tri(400, 600, self.t, np.uint8)[..., None].repeat(3, axis=2) * 255


def seconds(work: Callable[[], object], calls: int = 1, rounds: int = 3) -> float:
    """The time of one call, in the fastest round."""
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        for _ in range(calls):
            work()
        times.append((time.perf_counter() - started) / calls)
    return min(times)


def products(network: Network, m: int) -> float:
    """The matrix products of one forward pass on a batch of m. A backward pass has as many."""
    pairs = [(W, np.ones((W.shape[1], m), "f4")) for x in network.layers for W in x.params]
    return seconds(lambda: [W.dot(x) for W, x in pairs], 1000)


def episode_seconds(env: Cheap) -> float:
    """The environment's own time for one episode."""
    a = env.action_space.sample()
    return seconds(lambda: [env.reset(), *(env.step(a) for _ in range(LENGTH))])


def command(*arguments: object) -> float:
    return seconds(lambda: finish(start(arguments, threads=1)))


def stepping(env: Cheap, agent: Agent, out: Path) -> Iterator[Timing]:
    s, a, m = env.states[0], env.action_space.sample(), agent.batch_size
    env_step = episode_seconds(env) / LENGTH
    act, policy = products(agent.actor, 1), agent.policy
    yield "act", seconds(lambda: policy.act(s), 1000), act
    yield "q", seconds(lambda: policy.q(s, a), 1000), products(agent.critic, 1)
    # Each update has 4 passes of the critic and 1 of the actor, and every second one 2 and 3 more.
    step = env_step + act + 5 * products(agent.critic, m) + 2.5 * products(agent.actor, m)

    def own_loop() -> None:
        s, _ = env.reset()
        for _ in range(LENGTH):
            s2, r, terminated, truncated, _ = env.step(a := agent.explore(s))
            agent.remember(s, a, r, s2, terminated, truncated)
            agent.update()
            s = s2

    yield "a step of an own loop", seconds(own_loop, 3) / LENGTH, step
    in_loop = seconds(lambda: list(islice(interact(agent, env), LENGTH)), 3)
    yield "a step of interact", in_loop / LENGTH, step
    options: dict[str, Any] = {"steps": STEPS, "warmup": 0, "eval_every": 0, "quiet": True}
    one = seconds(lambda: train(env, out=out / "1", **options), 1, 1)
    yield "a step of train", one / STEPS, step
    four = seconds(lambda: train(env, out=out / "4", updates_per_step=4, **options), 1, 1)
    yield "a step of train, with 4 updates", four / STEPS, 4 * step
    tuning = seconds(lambda: train(env, out=out / "tuned", init=policy, **options), 1, 1)
    yield "a step of fine-tuning, with its 2 updates", tuning / STEPS, 2 * step
    yield "a step of evaluate", seconds(lambda: evaluate(policy, env)) / 10 / LENGTH, env_step + act


def storing(agent: Agent, run: Path) -> Iterator[Timing]:
    def write(content: bytes) -> None:
        with (run / "floor").open("wb", buffering=0) as file:
            file.write(content)
            os.fsync(file.fileno())

    def resume() -> None:
        with open_run(resume=run, quiet=True):
            pass

    policy, checkpoint, rows = run / "policy.npz", run / "checkpoint.npz", len(agent.replay)
    small, large = policy.read_bytes(), checkpoint.read_bytes()
    writing, reading = seconds(lambda: write(large)), seconds(checkpoint.read_bytes)
    yield "saving a policy", seconds(lambda: agent.save(policy)), seconds(lambda: write(small))
    yield "loading a policy", seconds(lambda: load(policy)), seconds(policy.read_bytes)
    yield "a checkpoint", seconds(lambda: files.write(run / "copy.npz", agent)), writing
    yield "resuming, which also checkpoints", seconds(resume), reading + writing
    yield "fitting the scales", seconds(agent.fit), seconds(agent.replay.s[:rows].sum)


def judging(env: Cheap, agent: Agent, out: Path) -> Iterator[Timing]:
    """A score's floor is the environment's steps and the actor's matrix products."""
    episode = episode_seconds(env)
    score = 10 * (episode + LENGTH * products(agent.actor, 1))

    def verdict(name: str, **options: Any) -> float:
        """A run of one episode, with a single update, so that nearly all its time is scoring."""
        options |= {"steps": LENGTH, "warmup": LENGTH - 1, "out": out / name, "quiet": True}
        with redirect_stderr(io.StringIO()):  # such a run ends with warnings
            return seconds(lambda: train(env, **options), 1, 1)

    yield "a verdict", verdict("own"), score + 20 * episode
    yield "a verdict in eval_env", verdict("held-out", eval_env=copy(env)), score + 20 * episode
    yield "a verdict on fine-tuning", verdict("start", init=agent), 2 * score + 20 * episode
    states = agent.replay.s[: len(agent.replay)]
    searching = seconds(lambda: replayed_inputs(states[:2000], agent.replay))
    yield "looking for replayed data", searching, seconds(states.sum)


def commands(run: Path) -> Iterator[Timing]:
    python, show = command("-c", "import gymnasium"), ("-m", "ddpg_tools.show")
    yield "--help", command(ROOT / "train.py", "--help"), python
    yield "ddpg-show, 1 run", command(*show, run), python
    yield "ddpg-show, 50 runs", command(*show, *[run] * 50), python
    yield "ddpg-show --baseline", command(*show, run, "--baseline", run), python
    yield "a GIF of 200 frames", command(*show, run, "--gif", run / "episode.gif"), python


def measure(inputs: int, actions: int, transitions: int, scratch: Path) -> list[Timing]:
    env, run = Cheap(inputs, actions), scratch / "run"
    options: dict[str, Any] = {"steps": transitions, "warmup": transitions - 100, "eval_every": 0}
    kwargs = {"inputs": inputs, "actions": actions}
    full = train("bench.features:Cheap", env_kwargs=kwargs, out=run, quiet=True, **options).policy
    new = Agent(inputs, -np.ones(actions, "f4"), np.ones(actions, "f4"), Settings(warmup=0))
    return [
        *stepping(env, new, scratch / "timed"),
        *storing(full, run),
        *judging(env, full, scratch / "judged"),
        *commands(run),
    ]


def in_units(x: float) -> str:
    return f"{x:.3g} s" if x >= 1 else f"{x * 1e3:.3g} ms" if x >= 1e-3 else f"{x * 1e6:.3g} µs"


def main() -> None:
    flags = Parser(prog="python -m bench.features", description=__doc__)
    flags.add_argument("--transitions", type=positive, default=100_000, help="in a saved replay")
    transitions, columns = max(flags.parse_args().transitions, 200), []
    for size in SIZES.values():
        with threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
            columns.append(measure(*size, transitions, Path(scratch)))
    rows = [[x[0], *map(in_units, x[1:] + y[1:])] for x, y in zip(*columns, strict=True)]
    print_table(["feature", *(x for size in SIZES for x in (size, "its floor"))], rows)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
