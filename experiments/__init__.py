"""The theorems behind DDPG as experiments. Run one with `python -m experiments.NAME`."""
