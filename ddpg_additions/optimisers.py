"""Adam with a check for divergence, and with weight decay for the critic."""

import math

from ddpg_additions.settings import Settings
from ddpg_io import Diverged
from nn import Adam, Array, Network


class CheckedAdam(Adam):
    """Adam that refuses a gradient that is not finite."""

    def step(self, params: Array, grad: Array, lr: float) -> None:
        if not math.isfinite(grad.dot(grad)):
            raise Diverged("a loss is no longer finite: lower the learning rates")
        super().step(params, grad, lr)


class CriticAdam(CheckedAdam):
    """Adam that also pulls the weights toward zero, so that the critic's old errors fade.

    `weight_decay` shrinks the weights directly, as AdamW does (Loshchilov and Hutter, 2019). It
    spares the first layer, because decay there makes tasks with many action dimensions fail.
    `critic_l2` adds (l2/2) |w|² to the loss instead, as the DDPG paper does.
    """

    def __init__(self, critic: Network, settings: Settings) -> None:
        super().__init__(critic.params)
        self.settings = settings
        self.first_layer_size = critic.layers[0].params[0].size

    def step(self, params: Array, grad: Array, lr: float) -> None:
        if self.settings.critic_l2:
            grad = grad + self.settings.critic_l2 * params
        if self.settings.weight_decay:
            params[self.first_layer_size :] *= 1 - lr * self.settings.weight_decay
        super().step(params, grad, lr)
