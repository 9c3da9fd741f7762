"""The controllers that a policy is compared with: the user's own, or else two simple ones."""

import inspect
from typing import Any

import numpy as np

from ddpg_io import DDPGError
from ddpg_np import DDPG, Agent, Policy
from ddpg_tools.making import imported_setting
from ddpg_tools.scoring import Controller

NAMES = {"baseline": "your baseline", "mid-range": "mid-range actions", "random": "random actions"}


def simple_baselines(agent: Agent) -> dict[str, Controller]:
    rng, size = np.random.default_rng(0), agent.spaces.act_dim
    return {
        "mid-range": lambda _: agent.bounds.to_env(np.zeros(size)),
        "random": lambda _: agent.bounds.to_env(rng.uniform(-1, 1, size)),
    }


def own_baseline(given: Any) -> Controller:
    """It may be named as module:function. A class is instantiated."""
    named = isinstance(given, str) and ":" in given
    found = imported_setting("the baseline", given) if named else given
    found = found() if inspect.isclass(found) else found
    if not (callable(found) or isinstance(found, Policy | DDPG)):
        raise DDPGError(f"baseline must be a function, or module:function, not {given!r}")
    return found
