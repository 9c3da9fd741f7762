"""Neural networks with handwritten backpropagation. Nothing here knows about RL.

A batch is a matrix with m columns, one for each example. For a scalar loss L, `dx` means ∂L/∂x and
has the shape of x. A forward pass returns its output and a tape: whatever its backward pass
will need. Layers remember nothing about a call, so one call cannot spoil another's gradient.
"""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class Layer:
    """One differentiable step from x to z."""

    params: Sequence[Array] = ()

    def forward(self, x: Array) -> tuple[Array, Any]:
        """Return z and the tape."""
        raise NotImplementedError

    def backward(self, tape: Any, dz: Array) -> Array:
        """Return dx."""
        raise NotImplementedError

    def param_gradients(self, tape: Any, dz: Array) -> Sequence[Array]:
        """Return ∂L/∂p for each p in `params`."""
        return ()

    def __repr__(self) -> str:
        return type(self).__name__ + "".join(str(list(p.shape)) for p in self.params)


class Dense(Layer):
    """z = Wx, where x gains a last row of ones, so that W's last column is the bias.

    From zᵢₖ = Σⱼ Wᵢⱼ xⱼₖ come dx = Wᵀ dz and dW = dz xᵀ, which sums over the batch.
    """

    def __init__(
        self, n_in: int, n_out: int, rng: np.random.Generator, limit: float | None = None
    ) -> None:
        if limit is None:
            limit = 1 / math.sqrt(n_in)
        self.params = [rng.uniform(-limit, limit, (n_out, n_in + 1))]

    def forward(self, x: Array) -> tuple[Array, Array]:
        (W,) = self.params
        x = np.concatenate((x, constant(1, (1, x.shape[1]), x.dtype)))
        return W.dot(x), x  # `dot`, because `@` is several times slower on thin matrices

    def backward(self, x: Array, dz: Array) -> Array:
        (W,) = self.params
        return W.T.dot(dz)[:-1]  # without the row of ones

    def param_gradients(self, x: Array, dz: Array) -> Sequence[Array]:
        return [dz.dot(x.T)]


class ReLU(Layer):
    """z = max(x, 0), so dx = dz where z > 0, and 0 elsewhere."""

    def forward(self, x: Array) -> tuple[Array, Array]:
        z = np.maximum(x, constant(0, x.shape, x.dtype))
        return z, z

    def backward(self, z: Array, dz: Array) -> Array:
        dx = (z > 0).astype(dz.dtype)  # multiplying by booleans is slower
        dx *= dz
        return dx


class Tanh(Layer):
    """z = tanh(x), so dx = dz (1 − z²)."""

    def forward(self, x: Array) -> tuple[Array, Array]:
        return np.tanh(x), x

    def backward(self, x: Array, dz: Array) -> Array:
        return dz * (1 - np.tanh(x) ** 2)


class ELU(Layer):
    """z = x where x > 0, and eˣ − 1 elsewhere (Clevert et al., 2016). Plain DDPG does not use it.

    The two slopes are 1 and eˣ, which meet at x = 0. So dx = dz exp(min(x, 0)), with no jump.
    """

    def forward(self, x: Array) -> tuple[Array, Array]:
        slope = np.exp(np.minimum(x, constant(0, x.shape, x.dtype)))
        return np.maximum(x, slope - 1), slope  # below 0, eˣ − 1 is the larger of the two

    def backward(self, slope: Array, dz: Array) -> Array:
        return dz * slope


class LayerNorm(Layer):
    """z = (x − mean x) / σ within each example, for that example's standard deviation σ.

    z depends on x in three ways: directly, through the mean, and through σ. Adding those up gives
    dx = (dz − mean dz − z mean(dz z)) / σ.
    """

    def forward(self, x: Array) -> tuple[Array, tuple[Array, Array]]:
        mean = averager(len(x), x.dtype)
        z = x - mean(x)
        sigma = np.sqrt(mean(z * z) + 1e-5)
        z /= sigma
        return z, (z, sigma)

    def backward(self, tape: tuple[Array, Array], dz: Array) -> Array:
        z, sigma = tape
        mean = averager(len(z), z.dtype)
        dx = dz - mean(dz)
        dx -= z * mean(dz * z)
        dx /= sigma
        return dx


class Network:
    """Copies of the given layers, in sequence. Their parameters are views of one flat vector."""

    def __init__(self, layers: Sequence[Layer], dtype: DTypeLike = np.float32) -> None:
        self.layers = [deepcopy(layer) for layer in layers]
        self.params = flatten([p for layer in layers for p in layer.params]).astype(dtype)
        end = 0
        for layer in self.layers:
            views = []
            for p in layer.params:
                start, end = end, end + p.size
                views.append(self.params[start:end].reshape(p.shape))
            layer.params = views

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.layers, self.params.dtype)  # a copy must rebuild the views

    def __repr__(self) -> str:
        return " → ".join(map(repr, self.layers))

    def __call__(self, x: Array) -> Array:
        for layer in self.layers:
            x, _ = layer.forward(x)
        return x

    def forward(self, x: Array) -> tuple[Array, list[Any]]:
        tapes = []
        for layer in self.layers:
            x, tape = layer.forward(x)
            tapes.append(tape)
        return x, tapes

    def input_gradient(self, tapes: list[Any], dz: Array, first_row: int = 0) -> Array:
        """∂L/∂x, from row `first_row` on: the chain rule, from the last layer back to the first."""
        for i in reversed(range(1, len(tapes))):
            dz = self.layers[i].backward(tapes[i], dz)
        first = self.layers[0]
        if type(first) is Dense:  # for speed: its dx = Wᵀ dz, in the wanted rows alone
            return first.params[0][:, first_row:-1].T.dot(dz)
        return first.backward(tapes[0], dz)[first_row:]

    def param_gradient(self, tapes: list[Any], dz: Array) -> Array:
        """∂L/∂params: the same walk, collecting each layer's share on the way."""
        grads: list[Array] = []
        for i in reversed(range(len(tapes))):
            grads[:0] = self.layers[i].param_gradients(tapes[i], dz)
            if i > 0:  # nobody needs the first layer's dx
                dz = self.layers[i].backward(tapes[i], dz)
        return flatten(grads)


def flatten(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])


def mlp(
    sizes: Sequence[int], rng: np.random.Generator, last_limit: float | None = None
) -> list[Layer]:
    """The layers of a multilayer perceptron: Dense, ReLU, Dense, ReLU, …, Dense."""
    layers: list[Layer] = []
    for n_in, n_out in pairwise(sizes[:-1]):
        layers += [Dense(n_in, n_out, rng), ReLU()]
    return [*layers, Dense(sizes[-2], sizes[-1], rng, last_limit)]


class Adam:
    """Gradient descent that scales each parameter's step (Kingma and Ba, 2015)."""

    def __init__(self, params: Array) -> None:
        self.m = np.zeros_like(params)  # a fading average of the gradient
        self.v = np.zeros_like(params)  # and of its square
        self.t = 0

    def step(self, params: Array, grad: Array, lr: float) -> None:
        beta1, beta2, epsilon = 0.9, 0.999, 1e-8
        self.t += 1
        self.m += (1 - beta1) * (grad - self.m)
        self.v += (1 - beta2) * (grad * grad - self.v)
        # Both averages began at 0. Dividing m by `m_weight` and v by `v_weight` undoes that bias.
        m_weight, v_weight = 1 - beta1**self.t, 1 - beta2**self.t
        root = math.sqrt(v_weight)  # the paper's m̂ / (√v̂ + ε), with the scalars collected
        params -= lr * root / m_weight * self.m / (np.sqrt(self.v) + epsilon * root)
        if self.t % 100 == 0:
            avoid_subnormals(self.m, self.v, params)


def polyak(target: Array, online: Array, tau: float) -> None:
    """target ← τ online + (1 − τ) target."""
    target += tau * (online - target)


# The rest is for speed alone.


@lru_cache(maxsize=64)
def constant(value: float, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array of one value. `np.maximum` is three times faster with it than with a scalar."""
    array = np.full(shape, value, dtype)
    array.flags.writeable = False
    return array


@lru_cache(maxsize=64)
def averager(rows: int, dtype: DTypeLike) -> Callable[[Array], Array]:
    """The mean of each column, as a product: several times faster than `x.mean`."""
    return np.full(rows, 1 / rows, dtype).dot


def avoid_subnormals(m: Array, v: Array, params: Array) -> None:
    """Replace tiny values before they become subnormal floats, which are slow.

    If a unit always outputs 0, its weights and Adam's m and v for them keep shrinking.
    """
    m[np.abs(m) < 1e-25] = v[v < 1e-25] = 0
    params[np.abs(params) < 1e-15] = 1e-15  # at 0, the target network's copies would shrink
