"""Without layer norm, Q can grow without limit on actions that were never tried."""

from nn import LayerNorm, Network


def with_layer_norm(network: Network) -> Network:
    """The network with its hidden layers normalised."""
    *hidden, last = network.layers
    layers = [x for layer in hidden for x in ([layer, LayerNorm()] if layer.params else [layer])]
    return Network([*layers, last])
