"""Every handwritten gradient, against finite differences of the quantity that it differentiates.

These tests call the very functions that train, in float64. Hypothesis draws the sizes, and a
seed for the numbers. Running this file prints each gradient's worst error.
"""

from dataclasses import dataclass
from functools import wraps

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from ddpg_np import Agent, Settings
from experiments import dpg
from experiments.bandit import gaussian_score
from nn import ELU, Dense, LayerNorm, Network, ReLU, Tanh
from tests import gradcheck
from tests.gradcheck import Unmeasurable, check_gradient, check_layer


@dataclass
class Case:
    m: int  # batch size
    obs_dim: int
    act_dim: int
    hidden: list
    layer_norm: bool
    seed: int

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.s, self.a = self.normal(self.obs_dim, self.m), self.normal(self.act_dim, self.m)

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def network(self, layers):
        """Weights of size about 1: near their tiny initial values, a missing tanh′ would pass."""
        network = Network(layers, np.float64)
        network.params[:] = self.rng.uniform(0.3, 1.5) * self.normal(network.params.size)
        return network

    def agent(self, **more):
        settings = Settings(hidden=self.hidden, layer_norm=self.layer_norm, steps=10, **more)
        return Agent(self.obs_dim, [-1] * self.act_dim, [1] * self.act_dim, settings)

    def actor(self):
        return self.network(self.agent().actor.layers)

    def critic(self):
        return self.network(self.agent().critic.layers)

    def state(self):
        return dpg.State(self.normal(self.obs_dim), self.normal(3))

    def learner(self, kind):
        learner = kind(self.state(), self.act_dim, sigma=0.7, gamma=0.9)
        for weights in vars(learner).values():
            if isinstance(weights, np.ndarray):
                weights[:] = self.normal(*weights.shape)
        return learner


def for_any_case(test):
    sizes, seeds = st.integers(1, 4), st.integers(0, 2**32)
    hidden = st.lists(st.integers(1, 6), max_size=3)

    @given(case=st.builds(Case, st.integers(1, 6), sizes, sizes, hidden, st.booleans(), seeds))
    @wraps(test)
    def drawn(case, **parameters):
        try:
            test(case, **parameters)
        except Unmeasurable:
            reject()

    return drawn


# Layers and networks


@for_any_case
def test_dense(case):
    check_layer(Dense(case.obs_dim, case.act_dim, case.rng), case.s, case.normal(*case.a.shape))


@pytest.mark.parametrize("kind", [ReLU, Tanh, ELU, LayerNorm])
@for_any_case
def test_layer_without_parameters(case, kind):
    x, dy = 2 * case.normal(2, case.obs_dim + 2, case.m)
    check_layer(kind(), x, dy)


@for_any_case
def test_whole_network(case):
    gradcheck.check_network(case.actor(), case.s, case.rng)


@for_any_case
def test_a_layer_that_is_used_twice(case):
    t, n = Tanh(), case.obs_dim
    network = case.network([t, Dense(n, n, case.rng), t, Dense(n, 2, case.rng)])
    gradcheck.check_network(network, case.s, case.rng)


# DDPG, on the networks that the agent builds. The losses are at the end of gradcheck.py.


@for_any_case
def test_critic_gradient(case):
    gradcheck.check_critic_gradient(case.critic(), case.s, case.a, case.normal(1, case.m))


@for_any_case
def test_action_gradient(case):
    gradcheck.check_action_gradient(case.critic(), case.s, case.a)


@for_any_case
def test_actor_gradient(case):
    gradcheck.check_actor_gradient(case.actor(), case.critic(), case.s)


@pytest.mark.parametrize("log_costs", [False, True])
@for_any_case
def test_the_losses_with_the_agents_additions(case, log_costs):
    agent = case.agent(critic_l2=0.3, tanh_penalty=0.3)
    agent.value.unit, agent.value.centre, agent.value.log = 3.0, -2.0, log_costs
    agent.actor, agent.critic = case.actor(), case.critic()
    gradcheck.check_the_agents_gradients(agent, case.s, case.a, case.normal(1, case.m))


def test_the_default_agent():
    gradcheck.check_agent(Agent(3, [-2], [2]))


# The linear family


@for_any_case
def test_gradient_of_the_linear_policy(case):
    theta, s, da = case.normal(case.obs_dim, case.act_dim), case.state(), case.a[:, 0]
    check_gradient("dpg: ∇θμ", dpg.through_mu(s, da), lambda: dpg.mu(theta, s) @ da, theta)


@for_any_case
def test_score_function(case):
    theta, s, a = case.normal(case.obs_dim, case.act_dim), case.state(), case.a[:, 0]
    claimed = dpg.score(theta, s, a, 0.7)
    check_gradient("dpg: ∇θ log π", claimed, lambda: dpg.log_pi(theta, s, a, 0.7), theta)


@for_any_case
def test_reinforce_weighs_each_score_by_its_discounted_return(case):
    learner, rewards = case.learner(dpg.Reinforce), case.normal(case.m)
    episode = [
        dpg.Step(case.state(), a, r, None, None, 0.9, False)
        for a, r in zip(case.a.T, rewards, strict=True)
    ]
    discounted = 0.9 ** np.arange(case.m) * rewards

    def surrogate():
        log_pis = [dpg.log_pi(learner.theta, t.s, t.a, 0.7) for t in episode]
        return sum(log_pi * discounted[i:].sum() for i, log_pi in enumerate(log_pis))

    check_gradient(
        "dpg: episode's policy gradient", learner.gradient(episode), surrogate, learner.theta
    )


@pytest.mark.parametrize("kind", [dpg.DeterministicSarsa, dpg.DeterministicQ, dpg.CopdacQ])
@for_any_case
def test_deterministic_updates_follow_the_critics_gradients(case, kind):
    """With both rates at 1, θ moves by ∇θμ·∇aQ and the critic by δ∇Q, all at the old values."""
    learner, s, s2 = case.learner(kind), case.state(), case.state()
    a, a2 = case.normal(2, case.act_dim)
    target_action = a2 if kind is dpg.DeterministicSarsa else dpg.mu(learner.theta, s2)
    delta = 2.0 + 0.9 * learner.q(s2, target_action) - learner.q(s, a)
    old = {name: x.copy() for name, x in vars(learner).items() if isinstance(x, np.ndarray)}
    learner.learn(dpg.Step(s, a, 2.0, s2, a2, 0.9, False), 1, 1)
    moved = {name: getattr(learner, name) - x for name, x in old.items()}
    vars(learner).update(old)

    theta = learner.theta.copy()  # the actor's own copy, so that Q stays fixed while θ is nudged
    step = moved.pop("theta")
    check_gradient("dpg: actor, ∇θμ·∇aQ", step, lambda: learner.q(s, dpg.mu(theta, s)), theta)
    for name, step in moved.items():
        check_gradient("dpg: critic, δ∇Q", step, lambda: delta * learner.q(s, a), old[name])


@for_any_case
def test_score_function_of_the_bandits_gaussian(case):
    both, a = case.normal(case.act_dim + 1) / 2, case.a[:, 0]
    mean, log_sigma = np.split(both, [-1])

    def log_pi():
        return np.sum(-(((a - mean) / np.exp(log_sigma)) ** 2) / 2 - log_sigma)

    claimed = gaussian_score((a - mean) / np.exp(log_sigma), np.exp(log_sigma))
    check_gradient("bandit: ∇ log π in mean and width", claimed, log_pi, both)
