"""Everything that is not mathematics, one job a file. `train` is the entry from Python."""

import runpy
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from train import main, train

__all__ = ["main", "train"]


def __getattr__(name: str) -> Any:
    """Load the project's train.py by its path, since `import train` may find the user's own."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = runpy.run_path(str(Path(__file__).parent.parent / "train.py"))
    globals().update({key: module[key] for key in __all__})
    return module[name]
