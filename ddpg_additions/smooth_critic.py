"""A smooth activation after the critic's first layer.

With ReLU alone, Q is piecewise linear, so ∇aQ is constant on each piece and jumps between them.
A peak in many action dimensions then takes more pieces than the critic has. ELU gives it curves.
"""

from nn import ELU, Network, ReLU


def with_smooth_first_layer(network: Network) -> Network:
    """The network with its first ReLU, if it has one, replaced by ELU."""
    layers = list(network.layers)
    if len(layers) > 1 and isinstance(layers[1], ReLU):
        layers[1] = ELU()
    return Network(layers)
