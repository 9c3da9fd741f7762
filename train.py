"""Train DDPG. `python train.py` learns Pendulum-v1, and `--help` lists the settings."""

from ddpg_np import Step
from ddpg_tools.cli import parse
from ddpg_tools.errors import report_errors
from ddpg_tools.launch import open_run


def main() -> None:
    with open_run(**parse()) as run:  # the flags give an agent, an environment and a folder
        agent, env = run.agent, run.env
        episode_over = True
        while agent.steps < agent.settings.steps:  # the numbers below are those of docs/math.md
            if episode_over:
                s, info = env.reset()  # 8. Start an episode.
            a = agent.explore(s)  # 1. Act, with noise.
            s2, r, terminated, truncated, info = env.step(a)
            agent.remember(s, a, r, s2, terminated, truncated)  # 2. Store what happened.
            agent.update()  # 3 to 7. Learn from a batch of stored transitions.
            # Score the policy, print and save, when each is due.
            run.record(Step(s, a, r, s2, terminated, truncated, info))
            s = s2
            episode_over = terminated or truncated


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
