"""Train DDPG. `python train.py` learns Pendulum-v1, and `--help` lists the settings."""

from ddpg_np import interact
from ddpg_tools.cli import parse
from ddpg_tools.errors import report_errors
from ddpg_tools.launch import open_run


def main() -> None:
    with open_run(**parse()) as run:  # flags → an environment, an agent and a folder
        for step in interact(run.agent, run.env):  # act, store, learn
            # Your own code goes here. `step` has s, a, r, s2, terminated, truncated and info.
            run.record(step)  # evaluate, log and save, when they are due


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
