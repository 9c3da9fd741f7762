"""One timing of one peer, in this process. bench.speed runs it and reads the steps a second."""

import importlib
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np

WARMUP, UNTIMED = 500, 1000  # steps; the untimed ones cover the warm-up and any compilation


class Stopwatch(gym.Wrapper[Any, Any, Any, Any]):
    """Pendulum, noting the time of every step, so that all peers are timed alike."""

    def __init__(self, times: list[float]) -> None:
        super().__init__(gym.make("Pendulum-v1", disable_env_checker=True))
        self.times = times

    def step(self, action: Any) -> Any:
        self.times.append(time.perf_counter())
        return self.env.step(action)


def baselines(module: str, env: Callable[[], Stopwatch], width: int, m: int, steps: int) -> None:
    """Stable-Baselines3 and SBX share one interface."""
    noises = importlib.import_module("stable_baselines3.common.noise")
    importlib.import_module(module).DDPG(
        "MlpPolicy",
        env(),
        learning_starts=WARMUP,
        buffer_size=steps,
        batch_size=m,
        train_freq=1,
        gradient_steps=1,
        action_noise=noises.NormalActionNoise(np.zeros(1), np.full(1, 0.1)),
        policy_kwargs={"net_arch": [width, width]},
        device="cpu",
        seed=0,
    ).learn(steps)


def rltools(env: Callable[[], Stopwatch], width: int, m: int, steps: int) -> None:
    """RLtools has no DDPG. Its TD3 trains two critics, and the actor at every second step."""
    unit = np.array([[-1], [1]], np.float32)
    loop = importlib.import_module("rltools").TD3(
        lambda: gym.wrappers.RescaleAction(env(), *unit),
        interface_name=f"w{width}_m{m}_n{steps}",
        enable_evaluation=False,
        ACTOR_HIDDEN_DIM=width,
        CRITIC_HIDDEN_DIM=width,
        ACTOR_BATCH_SIZE=m,
        CRITIC_BATCH_SIZE=m,
        N_WARMUP_STEPS=WARMUP,
        STEP_LIMIT=steps,
    )
    state = loop.State(0)
    while not state.step():
        pass


def matrix_products(width: int, m: int, steps: int) -> float:
    """The floor: the products that one DDPG update needs, and nothing else."""
    products = []
    for sizes, forwards in ([3, width, width, 1], 2), ([4, width, width, 1], 3):
        for layer, (n_in, n_out) in enumerate(pairwise(sizes)):
            x, dy = np.ones((n_in, m), np.float32), np.ones((n_out, m), np.float32)
            w = np.ones((n_out, n_in), np.float32)
            backwards = (layer > 0) + (sizes[0] == 4)  # the critic has a second pass, for ∇aQ
            products += forwards * [(w, x, dy.copy())] + [(dy, x.T.copy(), w.copy())]
            products += backwards * [(w.T.copy(), dy, x.copy())]
    started = time.perf_counter()
    for _ in range(steps):
        for left, right, out in products:
            left.dot(right, out)
    return steps / (time.perf_counter() - started)


def measure(module: str, width: int, m: int, steps: int) -> float:
    if module == "numpy":
        return matrix_products(width, m, steps - UNTIMED)
    times: list[float] = []
    if module == "rltools":
        rltools(lambda: Stopwatch(times), width, m, steps)
    else:
        baselines(module, lambda: Stopwatch(times), width, m, steps)
    return (len(times) - 1 - UNTIMED) / (times[-1] - times[UNTIMED])


if __name__ == "__main__":
    print(measure(sys.argv[1], *map(int, sys.argv[2:])))
