"""The flag and the figure of the experiments that draw one."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ddpg_tools.cli import Parser
from ddpg_tools.errors import DDPGError
from ddpg_tools.figures import new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def parser(name: str, description: str | None) -> Parser:
    flags = Parser(prog=f"python -m experiments.{name}", description=description)
    flags.add_argument(
        "--plot", default=f"runs/{name}.png", metavar="FILE", help="figure (default: %(default)s)"
    )
    return flags


def plot(path: str, width: float, draw: Callable[["Figure"], None]) -> None:
    """Draw the figure if matplotlib is there. The table is the result either way."""
    try:
        figure = new_figure(width, 3.8)
    except DDPGError as missing:
        print(f"No figure: {missing}")
        return
    draw(figure)
    save_figure(figure, path)
