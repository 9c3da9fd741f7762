"""The controllers that a policy is compared with: the user's own, or else two constant actions."""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_io import DDPGError, prefix_errors
from ddpg_np import DDPG, Agent, Policy, load
from ddpg_tools.environment import Environment
from ddpg_tools.making import imported_setting, name_of
from ddpg_tools.scoring import Controller, Score, policy_file, try_one_action

DESCRIPTIONS = {
    "baseline": "your baseline",
    "constant": "its own mean action held constant",
    "start": "the starting policy",
}


def described(name: str) -> str:
    return DESCRIPTIONS.get(name, f"{name} actions")


def default_baselines(agent: Agent, score: Score) -> dict[str, Controller]:
    """The middle of the action's range, and the mean of the actions that earned `score`."""
    middle = agent.bounds.to_env(np.zeros(agent.spaces.act_dim))
    return {"mid-range": lambda _: middle, "constant": lambda _: score.mean_action}


def is_saved_policy(given: Any) -> bool:
    if not isinstance(given, str | Path) or given == "":
        return False
    return ":" not in str(given) or Path(given).expanduser().exists()


def baseline_name(given: Any) -> str:
    """What a run records, so that it can find the baseline again when it resumes."""
    return str(policy_file(given)) if is_saved_policy(given) else name_of(given)


def own_baseline(given: Any, agent_class: type[Agent] = Agent) -> Controller:
    """A controller, its class, its name as module:function, or the path of a saved policy."""
    if is_saved_policy(given):
        with suppress(DDPGError):  # its layers may be this class's, or the usual ones
            return load(policy_file(given), agent_class)
        with prefix_errors(lambda: "baseline must be module:function or a saved policy"):
            return load(policy_file(given))
    found = imported_setting("the baseline", given) if isinstance(given, str) else given
    if inspect.isclass(found):
        found = found()
    if not (callable(found) or isinstance(found, Policy | DDPG)):
        raise DDPGError(f"baseline must be a function, or module:function, not {given!r}")
    return found


def check_baseline(controller: Controller, env: Environment) -> None:
    """Find a broken controller now, and not after all the training."""
    with prefix_errors(lambda: "the baseline"):
        try_one_action(controller, env)
