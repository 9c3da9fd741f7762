"""Write DDPG yourself in my_ddpg.py, and check it with `python -m homework.check`."""
