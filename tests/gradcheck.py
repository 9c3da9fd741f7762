"""The gradient checker: a handwritten gradient against central differences, in float64."""

from copy import copy, deepcopy
from unittest.mock import patch

import numpy as np

from ddpg_additions.agent import WeightedBatch
from ddpg_io.files import parts
from ddpg_np import Agent, action_gradient, actor_gradient, critic_gradient, join
from nn import Adam, Network, ReLU

H = 1e-6
TOLERANCE = 1e-6
MOST = 600  # elements to nudge; a larger array gets its first and last 100, and an even spread
WORST = {}  # name → (cases, worst relative error), for the table that pytest prints at the end


class Unmeasurable(Exception):
    """Finite differences cannot judge this point. Draw another; never loosen the tolerance."""


def central_differences(loss, x, elements=None):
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
        for i in elements or np.ndindex(x.shape):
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
    chosen = np.arange(x.size)
    if x.size > MOST:
        chosen = np.r_[:100, np.linspace(100, x.size - 101, MOST - 200, dtype=int), chosen[-100:]]
    where = np.unravel_index(chosen, x.shape)
    claimed = claimed[where]
    measured = central_differences(loss, x, list(zip(*where, strict=True)))[where]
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


def check_agent(agent):
    """Check a live agent: every network that it holds, and DDPG's three gradients.

    This works on float64 copies, so the agent is unharmed. Their weights are shaken, because near
    the tiny initial values a missing tanh′ would pass.
    """
    for attempt in range(10):
        try:
            return _check_copies(agent, np.random.default_rng(attempt))
        except Unmeasurable:
            if attempt == 9:
                raise


def _check_copies(agent, rng):
    s, a = rng.normal(size=(agent.spaces.obs_dim, 3)), rng.normal(size=(agent.spaces.act_dim, 3))
    copies = {}
    for name, holder, key in parts(agent):
        if isinstance(holder[key], Network) and "target" not in name:
            copies[name] = network = Network(holder[key].layers, np.float64)
            for p in (p for layer in network.layers for p in layer.params):
                p += rng.normal(0, 1 / np.sqrt(p.shape[-1] + 1), p.shape)
    actor, y = copies.pop("actor"), rng.normal(size=(1, 3))
    for name, network in copies.items():
        if "critic" in name:
            twin = copy(agent)
            twin.actor, twin.critic = actor, network
            check_action_gradient(network, s, a)
            check_the_agents_gradients(twin, s, a, y)
        else:
            check_network(
                network, rng.normal(size=(network.layers[0].params[0].shape[1] - 1, 3)), rng
            )


def check_network(network, x, rng):
    y, tape = network.forward(x)
    dy = rng.normal(size=y.shape)

    def loss():
        return np.sum(network(x) * dy)

    check_gradient("Network: parameters", network.param_gradient(tape, dy), loss, network.params)
    check_gradient("Network: input", network.input_gradient(tape, dy), loss, x)


# DDPG's losses, each stated whole. If you change one in ddpg_np.py, change it here too.


def check_critic_gradient(critic, s, a, y):
    def loss():
        return np.mean((y - critic(join(s, a))) ** 2)

    check_gradient("DDPG: critic loss", critic_gradient(critic, s, a, y), loss, critic.params)


def check_action_gradient(critic, s, a):
    check_gradient("DDPG: ∇aQ", action_gradient(critic, s, a), lambda: critic(join(s, a)).sum(), a)


def check_actor_gradient(actor, critic, s):
    def loss():
        return -np.mean(critic(join(s, actor(s))))

    check_gradient("DDPG: actor, ∇θμ·∇aQ", actor_gradient(actor, critic, s), loss, actor.params)


def check_the_agents_gradients(agent, s, a, y):
    """The two losses with every term that `Agent` adds."""
    actor, critic, value, c = agent.actor, agent.critic, agent.value, agent.settings
    z, y = critic(join(s, a)), value.q(y)
    divisor = (value.q(z + 1e-4) - value.q(z - 1e-4)) / 2e-4  # dQ/dz, which the loss holds constant

    weights = np.linspace(0.2, 1, y.size) if c.skip_runaways else 1  # below 1 for a runaway

    def critic_loss():
        error = (value.q(critic(join(s, a))) - y) / divisor
        return np.mean(weights * error**2) + c.critic_l2 / 2 * np.sum(critic.params**2)

    def actor_loss():
        u = s
        for layer in actor.layers[:-1]:
            u, _ = layer.forward(u)
        return np.mean(c.tanh_penalty * np.sum(u**2, axis=0) - critic(join(s, np.tanh(u))))

    batch = WeightedBatch(s, a, None, None, None)
    batch.weights = weights
    dw, dtheta = gradients_given_to_adam(agent, batch, y)
    check_gradient("Agent: critic loss", dw, critic_loss, critic.params)
    check_gradient("Agent: actor loss", dtheta, actor_loss, actor.params)


def gradients_given_to_adam(agent, batch, y):
    """Run the agent's steps 5 and 6, with Adam replaced by a recorder, so that nothing moves."""
    twin = copy(agent)
    twin.updates = 0  # so that it is the actor's turn
    twin.rates = deepcopy(agent.rates)
    with patch.object(Adam, "step") as step:
        Agent.update_critic(twin, twin.critic, batch, y, lr=0)
        Agent.update_actor(twin, twin.actor, batch, lr=0)
    return [call.args[1] for call in step.call_args_list]
