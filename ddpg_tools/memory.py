"""Refuse, before anything is allocated, a run that cannot fit in memory."""

import os
from itertools import pairwise

from ddpg_np import Settings
from ddpg_tools.errors import DDPGError


def check_memory(settings: Settings, obs_dim: int, act_dim: int) -> None:
    """NumPy reserves pages lazily, so without this an oversized run would die hours in."""
    row = 2 * obs_dim + act_dim + 3
    widths = [obs_dim + act_dim, *settings.hidden, act_dim]
    weights = sum((n_in + 1) * n_out for n_in, n_out in pairwise(widths))
    floats = {
        "the replay buffer (--buffer-size)": min(settings.buffer_size, settings.steps) * row,
        "the networks (--hidden)": 12 * weights,  # 4 networks, 4 Adam moments, 4 temporaries
        "a batch (--batch-size)": settings.batch_size * (2 * row + 6 * sum(widths)),
    }
    needed, total = 4 * sum(floats.values()), physical_memory()
    if needed > total:
        largest = max(floats, key=floats.__getitem__)
        raise DDPGError(
            f"this run needs {needed // 10**9 + 1:,} GB, mostly for {largest}, "
            f"and the machine has {total / 1e9:.1f} GB"
        )


def physical_memory() -> float:
    if not hasattr(os, "sysconf"):  # Windows, which refuses at the allocation itself
        return float("inf")
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
