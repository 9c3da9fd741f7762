"""What a run needs beyond the algorithm, one job a file."""

from ddpg_tools.cli import main
from ddpg_tools.launch import train
from ddpg_tools.plots import plot
from ddpg_tools.run import Result
from ddpg_tools.scoring import evaluate

__all__ = ["Result", "evaluate", "main", "plot", "train"]
