"""One whole update of the default agent, against a slow statement of it that shares no code.

The statement works on one transition at a time, in float64, and differentiates numerically.
"""

import math
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ddpg_np import Agent, Settings

LOW, HIGH = np.array([0.0, -4]), np.array([2.0, 4])
STEPS, DONE = 200, 160  # so the rates are at (1 − 159/200) / 0.5 of their first values
NETWORKS = "actor", "critic", "target_actor", "target_critic"


def experience():
    """Episodes of 8 steps that are terminated and truncated in turn, as (s, a, r, s2, ...)."""
    rng, steps = np.random.default_rng(0), []
    for episode in range(DONE // 8):
        states = rng.normal([50, 0], [10, 0.1], (9, 2))
        for t in range(8):
            ends = t == 7 and episode % 2 == 0, t == 7 and episode % 2 == 1
            a = (LOW + HIGH) / 2 + (HIGH - LOW) / 2 * rng.normal(0, 0.14, 2)  # the actor gives 0
            steps.append((states[t], a, rng.normal(20, 7), states[t + 1], *ends))
    return steps


def forward(weights, sizes, x, smooth=False):
    """A multilayer perceptron's last linear output."""
    for layer, n_out in enumerate(sizes):
        matrix, weights = np.split(weights, [n_out * (len(x) + 1)])
        if layer:
            x = np.where(x > 0, x, np.expm1(x) if smooth and layer == 1 else 0)
        x = matrix.reshape(n_out, -1) @ np.append(x, 1.0)
    return x


def gradient(loss, weights):
    nudges = 1e-6 * np.eye(len(weights))
    return np.array([(loss(weights + h) - loss(weights - h)) / 2e-6 for h in nudges])


def adam(weights, grad, state, rate):
    m, v, t = 0.9 * state.m + 0.1 * grad, 0.999 * state.v + 0.001 * grad**2, state.t + 1
    return weights - rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


def slow_update(agent, steps, actor_moves):
    """The four networks' weights after one update."""
    c, centre, unit = agent.settings, agent.value.centre, agent.value.unit
    theta, w, theta2, w2 = (getattr(agent, name).params.astype(float) for name in NETWORKS)
    rng, share = deepcopy(agent.rng), (1 - (DONE - 1) / STEPS) / 0.5
    rows = [int(DONE * (x if i % 2 else x**0.25)) for i, x in enumerate(rng.random(24))]
    lowest, highest = agent.value_limits

    def unit_action(step):
        return 2 * (step[1] - LOW) / (HIGH - LOW) - 1

    def seen(s):
        return np.clip((s - agent.scale.shift[:, 0]) * agent.scale.gain[:, 0], -10, 10)

    def u(theta, s):
        return forward(theta, [*c.hidden, 2], seen(s))

    def z(w, s, a):
        return forward(w, [*c.critic_hidden, 1], np.append(seen(s), a), smooth=True)[0]

    def q(z):
        return centre + unit * (z if z > 0 else math.sinh(z))

    def value(s):
        return min(max(q(z(w2, s, np.tanh(u(theta2, s)))), lowest), highest)

    examples, cases = [], set()
    for row in rows:
        y, k = 0, 0
        for step in steps[row : row + 3]:
            if k and np.linalg.norm(unit_action(step)) > 0.2 * 2**0.25:
                break
            _, _, r, s2, terminated, truncated = step
            y, k = y + c.gamma**k * r, k + 1
            if terminated or truncated:
                break
        if not terminated:
            y += c.gamma**k * value(s2)
            cases.add("clipped" if value(s2) == highest else "not clipped")
        s, a = steps[row][0], unit_action(steps[row])
        shortfall = agent.runaways.high - steps[row - 1][2] if row % 8 >= 3 else 0
        divisor = unit * math.cosh(min(z(w, s, a), 0)) * max(shortfall / agent.runaways.depth, 1)
        examples.append((s, a, y, divisor))
        cases.add("runaway" if shortfall > agent.runaways.depth else k)
        cases |= {k, "logarithmic" if z(w, s, a) < -1 else "linear" if z(w, s, a) > 0 else k}
    assert cases == {1, 2, 3, "clipped", "not clipped", "logarithmic", "linear", "runaway"}

    def critic_loss(w):
        return np.mean([((q(z(w, s, a)) - y) / divisor) ** 2 for s, a, y, divisor in examples])

    rate = share * c.critic_lr
    decays = np.arange(len(w)) >= 5 * (2 + 2 + 1)  # all but the first layer
    w = adam(
        w * (1 - rate * c.weight_decay * decays), gradient(critic_loss, w), agent.critic_adam, rate
    )

    def actor_loss(theta):
        outputs = [(s, u(theta, s)) for s, *_ in examples]
        return np.mean([c.tanh_penalty * x @ x - z(w, s, np.tanh(x)) for s, x in outputs])

    if actor_moves:
        theta = adam(theta, gradient(actor_loss, theta), agent.actor_adam, share * c.actor_lr)
    return theta, w, c.tau * theta + (1 - c.tau) * theta2, c.tau * w + (1 - c.tau) * w2


@pytest.mark.parametrize("updates", [6, 7], ids=["the actor moves", "the actor waits"])
def test_one_update_of_the_default_agent(updates):
    settings = Settings(steps=STEPS, hidden=(4,), critic_hidden=(5, 4), batch_size=24)
    agent, steps, rng = Agent(2, LOW, HIGH, settings), experience(), np.random.default_rng(1)
    agent.actor.params[:] = 0
    for step in steps:
        agent.remember(*step)
    for name in NETWORKS:  # far from their first values, and all different
        network = getattr(agent, name)
        network.params[:] = rng.normal(0, 0.25 if "actor" in name else 0.9, network.params.size)
    # Move the critics' biases, so that half of Q′ is impossibly high and half of z is negative.
    s = agent.scale(np.array([step[0] for step in steps]).T)
    x = np.vstack([s, agent.target_actor(s)])
    highest = (agent.value_limits[1] - agent.value.centre) / agent.value.unit
    agent.target_critic.params[-1] += highest - np.median(agent.target_critic(x))
    agent.critic.params[-5:] *= 2 / agent.critic(x).std()
    agent.critic.params[-1] -= agent.critic(x).mean()
    for state in agent.actor_adam, agent.critic_adam:  # a first step would hide the gradient's size
        state.m[:], state.v[:], state.t = rng.normal(0, 0.01, state.m.size), 0.001, 5
    agent.updates, agent.runaways.depth = updates, 8
    before = [getattr(agent, name).params.copy() for name in NETWORKS]
    expected = slow_update(agent, steps, actor_moves=updates == 6)
    agent.update()
    for name, old, new in zip(NETWORKS, before, expected, strict=True):
        assert_allclose(getattr(agent, name).params - old, new - old, 1e-3, 5e-7, err_msg=name)
