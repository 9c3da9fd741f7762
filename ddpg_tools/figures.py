"""What every figure shares. matplotlib is optional, so it is imported only on demand."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_io import DDPGError, PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"
COLOURS = [BLUE, ORANGE, GREEN, RED, "#CC79A7", "#56B4E9", "#000000"]


def require_plot_extra(module: str) -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        importlib.import_module(module)
    except ImportError:
        raise DDPGError(
            f'pictures need {module}: in the ddpg-np folder, run pip install -e ".[plot]"'
        ) from None


def new_figure(width: float, height: float) -> "Figure":
    """A figure that needs no display."""
    require_plot_extra("matplotlib")
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def save_figure(figure: "Figure", path: PathLike) -> None:
    kind = Path(path).suffix[1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise DDPGError(f"a figure's name must end in .png, .svg or .pdf, unlike {path}")
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=90)
