"""Without this penalty tanh can saturate. Its slope then vanishes, and Q cannot steer the actor."""

from collections.abc import Callable

from nn import Array, Network


def penalised_actor_gradient(
    actor: Network, s: Array, dq_da: Callable[[Array], Array], weight: float
) -> Array:
    """∇θ of the actor's loss plus (weight/m) Σ |u|², where μ = tanh u. `dq_da(a)` is ∇aQ."""
    m = s.shape[1]
    a, (*tape, u) = actor.forward(s)  # the last layer is Tanh, whose tape is its input
    du = actor.layers[-1].backward(u, -dq_da(a) / m)
    return actor.param_gradient(tape, du + 2 * weight / m * u)
