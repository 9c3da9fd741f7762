"""A trained policy, which acts and gives Q in the environment's units."""

from dataclasses import dataclass, fields
from typing import Any

from numpy.typing import ArrayLike

from ddpg_additions.input_scale import InputScale
from ddpg_additions.settings import Settings
from ddpg_additions.value_scale import ValueScale
from ddpg_io import PathLike, checks, files
from ddpg_np import Bounds, join
from nn import Array, Network


@dataclass(eq=False)
class Policy:
    """An agent's actor, critic and scales, without its replay or optimisers. `load` returns one."""

    settings: Settings
    spaces: checks.Spaces
    bounds: Bounds
    scale: InputScale
    value: ValueScale
    actor: Network
    critic: Network
    steps: int

    @staticmethod
    def sharing(agent: Any) -> "Policy":
        """A policy made of the agent's own parts, which go on changing if the agent trains."""
        return Policy(*[getattr(agent, spec.name) for spec in fields(Policy)])

    def act(self, s: ArrayLike) -> Array:
        """μ(s) with no noise, ready for `env.step`."""
        x = self.scale.features(self.spaces.observation(s))
        return self.bounds.to_env(self.actor(x)[:, 0])

    def q(self, s: ArrayLike, action: ArrayLike) -> float:
        """Q(s, a): the discounted return that the critic expects, in the environment's units."""
        x = self.scale.features(self.spaces.observation(s))
        a = self.bounds.from_env(self.spaces.action(action))[:, None]
        return self.value.q(self.critic(join(x, a))).item()

    def save(self, path: PathLike) -> None:
        files.write(path, self)
