"""Layer normalisation in the critic, which bounds Q on actions that were never tried."""

from nn import Layer, LayerNorm, Network


def with_layer_norm(network: Network) -> Network:
    """The network with a `LayerNorm` after each dense layer but the last."""
    *hidden, last = network.layers
    layers: list[Layer] = []
    for layer in hidden:
        layers += [layer, LayerNorm()] if layer.params else [layer]
    return Network([*layers, last])
