"""The gradient checker: a handwritten gradient against central differences, in float64."""

from unittest.mock import patch

import numpy as np

from nn import ReLU

H = 1e-6
TOLERANCE = 1e-6
WORST = {}  # name → (cases, worst relative error), for the table that pytest prints at the end


class Unmeasurable(Exception):
    """Finite differences cannot judge this point. Draw another; never loosen the tolerance."""


def central_differences(loss, x):
    """∂loss/∂x ≈ (loss(x + h) − loss(x − h)) / 2h. `loss()` must read x, which is nudged in place.

    If a nudge switches any ReLU on or off, the difference straddles a kink and means nothing.
    """
    assert x.dtype == np.float64, "float32 is too coarse for finite differences"
    forward, switches = ReLU.forward, []

    def watched(self, z):
        switches.append((z > 0).tobytes())
        return forward(self, z)

    def measure():
        switches.clear()
        return loss(), switches.copy()

    slopes = np.zeros_like(x)
    with patch.object(ReLU, "forward", watched):
        for i in np.ndindex(x.shape):
            centre = x[i]
            x[i] = centre + H
            above, switches_above = measure()
            x[i] = centre - H
            below, switches_below = measure()
            x[i] = centre
            if switches_above != switches_below:
                raise Unmeasurable("a ReLU's kink is within h")
            slopes[i] = (above - below) / (2 * H)
    return slopes


def check_gradient(name, claimed, loss, x):
    """Fail unless `claimed` is ∂loss/∂x, to a millionth of its largest element."""
    assert claimed.shape == x.shape, f"{name} has shape {claimed.shape}, not {x.shape}"
    assert np.isfinite(claimed).all(), f"{name} is not finite"
    measured = central_differences(loss, x)
    size = max(np.abs(claimed).max(), np.abs(measured).max())
    rounding = np.finfo(np.float64).eps * max(abs(loss()), 1) / H
    if size * TOLERANCE < 10 * rounding:  # both are next to zero, as behind dead or saturated units
        raise Unmeasurable("the slope is lost in rounding")
    error = np.abs(claimed - measured).max() / size
    assert error < TOLERANCE, f"{name} is wrong: relative error {error:.1e}"
    cases, worst = WORST.get(name, (0, 0))
    WORST[name] = cases + 1, max(worst, error)


def check_layer(layer, x, dy):
    """Check a layer's dx and parameter gradients. L = Σ y·dy is the loss for which ∂L/∂y = dy."""
    name, (_, tape) = type(layer).__name__, layer.forward(x)
    dx, grads = layer.backward(tape, dy), layer.param_gradients(tape, dy)

    def loss():
        return np.sum(layer.forward(x)[0] * dy)

    check_gradient(f"{name}: input", dx, loss, x)
    for grad, param in zip(grads, layer.params, strict=True):
        check_gradient(f"{name}: parameters", grad, loss, param)
