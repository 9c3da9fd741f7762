"""The plain DDPG class in a loop of Gymnasium's own calls. docs/exercises.md changes it.

`swing` is Pendulum-v1, which never terminates. `balance` starts near the top, pays 1 a step,
terminates when the pendulum falls, and is truncated after 20 steps. Its γ is 0.9.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from ddpg_np import DDPG, join
from ddpg_tools import evaluate
from ddpg_tools.cli import Parser, positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.scoring import FIRST_SEED
from nn import Array


class Balance(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(gym.make("Pendulum-v1", max_episode_steps=20, render_mode=render_mode))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed, options={"x_init": 0.2, "y_init": 0.2})

    def step(self, action: Any) -> Any:
        s, _, _, truncated, info = self.env.step(action)
        return s, 1.0, bool(s[0] < np.cos(0.4)), truncated, info


def make_task(task: str, render_mode: str | None = None) -> tuple[gym.Env[Any, Any], float]:
    """The environment, and its γ."""
    if task == "balance":
        return Balance(render_mode), 0.9
    return gym.make("Pendulum-v1", render_mode=render_mode), 0.99


def starting_states(env: gym.Env[Any, Any]) -> Array:
    return np.array([env.reset(seed=FIRST_SEED + i)[0] for i in range(100)]).T


def learn(task: str, steps: int, seed: int) -> tuple[float, float]:
    """The final noise-free return, and the critic's Q(s, μ(s)) averaged over 100 starts."""
    env, gamma = make_task(task)
    agent = DDPG(obs_dim=3, low=[-2], high=[2], gamma=gamma, seed=seed)
    s, _ = env.reset(seed=seed)
    for _ in range(steps):
        a = agent.explore(s)
        s2, r, terminated, truncated, _ = env.step(a)
        agent.remember(s, a, float(r), s2, terminated, truncated)
        agent.update()
        s = env.reset()[0] if terminated or truncated else s2
    starts = starting_states(env)
    q = agent.critic(join(starts, agent.actor(starts)))
    return float(np.mean(evaluate(agent, env, episodes=10))), float(q.mean())


def main() -> None:
    flags = Parser(prog="python -m experiments.plain", description=__doc__)
    flags.add_argument("task", choices=["swing", "balance"])
    flags.add_argument("--steps", type=positive, default=10_000, help="(default: %(default)s)")
    flags.add_argument("--seeds", type=positive, default=3, help="(default: %(default)s)")
    args = flags.parse_args()
    with threadpool_limits(1):
        results = [learn(args.task, args.steps, seed) for seed in range(args.seeds)]
    rows = [[seed, f"{score:.1f}", f"{q:.1f}"] for seed, (score, q) in enumerate(results)]
    print_table(["seed", "return", "Q at the start"], rows)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
