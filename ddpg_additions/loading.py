"""Opening a saved policy."""

from dataclasses import replace

from ddpg_additions.agent import Agent
from ddpg_additions.policy import Policy
from ddpg_additions.settings import Settings
from ddpg_io import PathLike, files
from ddpg_io.settings import checked_settings


def load(path: PathLike, agent_class: type[Agent] = Agent) -> Policy:
    """Open a saved policy or checkpoint. Nothing that the file names is imported or run.

    If a subclass of `Agent` with other layers trained it, give that class to build the networks.
    """
    with files.read(path) as (meta, arrays):
        settings = Settings(**checked_settings(Settings, meta["settings"]))
        spaces = meta["obs_dim"], arrays["action_low"], arrays["action_high"]
        without_replay = agent_class(*spaces, replace(settings, buffer_size=1))
        policy = replace(Policy.sharing(without_replay), settings=settings)
        files.fill(policy, (meta, arrays))
    return policy
