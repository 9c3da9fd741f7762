"""`Agent`, and what it adds to plain DDPG. Start with agent.py."""

from ddpg_additions.agent import Agent
from ddpg_additions.loading import load
from ddpg_additions.loop import Step, interact
from ddpg_additions.policy import Policy
from ddpg_additions.settings import Settings

__all__ = ["Agent", "Policy", "Settings", "Step", "interact", "load"]
