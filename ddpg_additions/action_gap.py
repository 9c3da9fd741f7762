"""Without a wider gap, one action changes Q so little that the critic's errors hide the change.

This is advantage learning (Baird, 1999). V = Q(s, μ(s)) and the best action stay the same.
"""

from nn import Array


def widen(q: Array, v: Array, factor: float) -> Array:
    """q, moved `factor` times as far from v. Widening by 1 / factor undoes it."""
    return v + factor * (q - v)
