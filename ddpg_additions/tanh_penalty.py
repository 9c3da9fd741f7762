"""A penalty on the input of the actor's tanh.

Without it, tanh can saturate. Its slope then vanishes, and Q can no longer steer the actor.
"""

from typing import Any

from nn import Array, Network


class PenalisedActor(Network):
    """The actor, with (weight/m) Σ |u|² added to its loss, where μ = tanh u."""

    def __init__(self, actor: Network, weight: float) -> None:
        self.layers = actor.layers  # shared with the actor, and not copied
        self.params = actor.params
        self.weight = weight

    def param_gradient(self, tapes: list[Any], dz: Array) -> Array:
        *earlier_tapes, u = tapes  # the last layer is Tanh, whose tape is its input
        m = u.shape[1]
        du = self.layers[-1].backward(u, dz) + 2 * self.weight / m * u
        return super().param_gradient(earlier_tapes, du)
