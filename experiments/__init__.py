"""The theorems behind DDPG as experiments. Run one with `python -m experiments.NAME`."""

import ddpg_tools.machine  # noqa: F401  (it must come before NumPy)
