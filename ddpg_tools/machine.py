"""Fit the process to the machine. Import this before NumPy, which reads its threads only once."""

import os

# A second BLAS thread helps only wide networks, and idle threads spin, so runs side by side
# would starve one another. OpenBLAS and MKL read this last, so any choice of the user's wins.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np

# Once glibc has freed one large block, it keeps smaller ones for reuse. Otherwise it returns
# each update's temporaries to the system, and wide networks fault them in again every step.
np.empty(30_000_000, np.uint8)
