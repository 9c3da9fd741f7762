"""The core's plumbing: checks on input, the file format and its migrations. It needs only NumPy."""

from ddpg_io.disk import PathLike, replacing, reporting_os_errors
from ddpg_io.errors import DDPGError, Diverged, prefix_errors

__all__ = ["DDPGError", "Diverged", "PathLike", "prefix_errors", "replacing", "reporting_os_errors"]
