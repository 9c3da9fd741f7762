"""The update and the exploration, including each slip that is common in tutorials."""

import pickle
from copy import deepcopy
from dataclasses import fields, replace
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.seeding import np_random
from numpy.testing import assert_allclose, assert_array_equal

from ddpg_additions.noise import Noise
from ddpg_np import (
    DDPG,
    Agent,
    Settings,
    actor_gradient,
    critic_gradient,
    interact,
    join,
    td_target,
)
from ddpg_tools import evaluate
from ddpg_tools.config import PRESETS
from ddpg_tools.errors import DDPGError
from nn import Adam
from replay import Batch
from tests.envs import Toy, stored


def agent_with_experience(**settings):
    """A plain agent with 20 random transitions, whose four networks all differ.

    test_reference.py checks the update with the default additions.
    """
    defaults = PRESETS["plain"] | {"warmup": 0, "hidden": (8,), "batch_size": 16, "gamma": 0.9}
    agent = Agent(3, [-2, 0], [2, 1], Settings(**defaults | settings))
    rng = np.random.default_rng(0)
    for network in agent.actor, agent.critic, agent.target_actor, agent.target_critic:
        network.params[:] = rng.normal(0, 0.5, network.params.size)
    for i in range(20):
        s, s2 = rng.normal(5, 3, (2, 3))
        agent.remember(s, rng.uniform(0, 1, 2), rng.normal(0, 10), s2, i % 4 == 0, False)
    return agent


def next_batch(agent):
    rows = agent.replay.draw(agent.batch_size, deepcopy(agent.rng))
    return agent.replay.batch(rows)


@pytest.fixture
def adam_steps(monkeypatch):
    """The (raw gradient, learning rate) of each Adam step. Adam itself would hide a wrong scale."""
    steps, step = [], Adam.step

    def recorded(self, params, grad, lr, *more):
        steps.append((grad.copy(), lr))
        step(self, params, grad, lr, *more)

    monkeypatch.setattr(Adam, "step", recorded)
    return steps


def own_loop(agent, env, steps):
    s, _ = env.reset(seed=0)
    for _ in range(steps):
        a = agent.explore(s)
        s2, r, terminated, truncated, _ = env.step(a)
        agent.remember(s, a, r, s2, terminated, truncated)
        agent.update()
        s = env.reset()[0] if terminated or truncated else s2
    return agent


def test_the_agent_under_the_plain_preset_gives_the_same_bits_as_plain_ddpg():
    settings = Settings(**PRESETS["plain"], steps=500, warmup=100, seed=3)
    bounds = np.float32([[-2], [2]])
    plain, agent = (
        own_loop(agent, gym.make("Pendulum-v1"), 500)
        for agent in (DDPG(3, *bounds, warmup=100, seed=3), Agent(3, *bounds, settings))
    )
    assert plain.updates == 400
    for name in "actor", "critic", "target_actor", "target_critic":
        assert_array_equal(getattr(plain, name).params, getattr(agent, name).params)


@pytest.mark.slow
def test_plain_ddpg_learns_pendulum_by_itself():
    agent = own_loop(DDPG(3, [-2], [2]), gym.make("Pendulum-v1"), 7000)
    assert np.mean(evaluate(agent.act, "Pendulum-v1")) > -250  # random actions score about −1200


def test_the_seed_decides_the_weights_the_noise_and_the_batches():
    def drawn(seed):
        agent = agent_with_experience(seed=seed)
        weights = Agent(1, [-1], [1], Settings(seed=seed))
        return weights.actor.params, weights.critic.params, agent.noise(), next_batch(agent).s

    for first, again, other in zip(drawn(1), drawn(1), drawn(2), strict=True):
        assert_array_equal(first, again)
        assert not np.allclose(first, other)


# The TD target


def test_td_target_against_worked_values():
    s2, r = np.ones((1, 3)), np.array([[1.0, 2.0, 3.0]])
    terminated, k = np.array([[0, 1, 0]]), np.array([[1, 1, 2]])
    batch = Batch(-s2, 0 * s2, r, s2, terminated)
    y = td_target(lambda s: 3 * s, lambda sa: [[1, 2]] @ sa, batch, 0.5**k)  # Q′ = 1 + 2 × 3 = 7
    assert y.tolist() == [[1 + 0.5 * 7, 2, 3 + 0.25 * 7]]


def test_the_target_has_the_shape_of_q_so_nothing_broadcasts_to_m_by_m():
    agent = agent_with_experience()
    batch = next_batch(agent)
    y = td_target(agent.target_actor, agent.target_critic, batch, 0.9)
    assert y.shape == agent.critic(join(batch.s, batch.a)).shape == (1, 16)


def test_a_time_limit_is_not_terminal():
    agent = Agent(1, [-1], [1])
    for terminated, truncated in [(False, True), (True, False), (True, True)]:
        agent.remember([0], [0], 1, [1], terminated, truncated)
    assert stored(agent).terminated[0].tolist() == [0, 1, 1]


# The update


def test_the_critic_learns_the_stored_actions_value_from_the_target_networks(adam_steps):
    agent = agent_with_experience(critic_l2=0.1)
    batch = next_batch(agent)
    y = td_target(agent.target_actor, agent.target_critic, batch, 0.9)
    expected = critic_gradient(agent.critic, batch.s, batch.a, y) + 0.1 * agent.critic.params
    agent.update()
    assert_array_equal(adam_steps[0][0], expected)


def test_the_actor_learns_from_the_online_critic_after_its_step(adam_steps):
    agent = agent_with_experience()
    s, actor = next_batch(agent).s, deepcopy(agent.actor)
    agent.update()
    assert_array_equal(adam_steps[1][0], actor_gradient(actor, agent.critic, s))
    assert not np.allclose(adam_steps[1][0], actor_gradient(actor, agent.target_critic, s))


def test_the_actor_ignores_the_replayed_action(adam_steps):
    agent, twin = agent_with_experience(critic_lr=0), agent_with_experience(critic_lr=0)
    twin.replay.a *= -1
    agent.update()
    twin.update()
    assert adam_steps[1][0].any()
    assert_array_equal(adam_steps[1][0], adam_steps[3][0])


def test_one_over_m_is_applied_once(adam_steps):
    for m in 1, 8:  # a buffer of one, so a batch is m copies of one transition
        agent_with_experience(buffer_size=1, batch_size=m).update()
    for (single, _), (repeated, _) in zip(adam_steps[:2], adam_steps[2:], strict=True):
        assert single.any()
        assert_allclose(repeated, single, rtol=1e-4, atol=1e-6)


def test_the_tanh_penalty_reaches_an_actor_that_is_fully_saturated(adam_steps):
    for weight in 0, 0.01:
        agent = agent_with_experience(tanh_penalty=weight)
        agent.actor.params[:] = 0
        agent.actor.params[-1] = 50  # the last action's bias
        agent.update()
        assert adam_steps[-1][0][-1] == pytest.approx(2 * weight * 50)


def test_layer_norm_makes_the_critic_indifferent_to_its_first_layers_scale():
    agent = agent_with_experience(layer_norm=True)
    before = agent.q([1, 2, 3], [0, 0])
    agent.critic.layers[0].params[0] *= 10
    assert agent.q([1, 2, 3], [0, 0]) == pytest.approx(before, rel=1e-3)


def test_both_last_layers_start_within_three_thousandths():
    agent = Agent(3, [-1], [1], Settings(hidden=(100,)))
    for network in agent.actor, agent.critic:
        assert np.abs(network.params[-101:]).max() == pytest.approx(3e-3, rel=0.1)


def test_the_agent_does_not_draw_the_numbers_that_its_environment_draws():
    ours = Agent(1, [-1], [1], Settings(seed=7)).rng.random()
    theirs, _ = np_random(7)
    assert ours not in theirs.random(100_000)


def test_targets_start_as_copies():
    agent = Agent(3, [-1], [1])
    for target, online in (agent.target_actor, agent.actor), (agent.target_critic, agent.critic):
        assert_array_equal(target.params, online.params)
        assert not np.shares_memory(target.params, online.params)


@pytest.mark.parametrize("every", [1, 2, 3])
def test_both_targets_move_by_tau_every_c_updates(every):
    agent = agent_with_experience(target_every=every, tau=0.25)
    pairs = [(agent.target_actor, agent.actor), (agent.target_critic, agent.critic)]
    for update in range(1, 7):
        before = [target.params.copy() for target, _ in pairs]
        agent.update()
        tau = 0.25 if update % every == 0 else 0
        for old, (target, online) in zip(before, pairs, strict=True):
            assert_allclose(target.params, tau * online.params + (1 - tau) * old, atol=1e-6)


@pytest.mark.parametrize(
    ("steps", "lr_decay", "share"), [(100, 0.5, 1), (25, 0.5, 0.48), (20, 1, 0.05), (20, 0, 1)]
)
def test_each_network_gets_its_own_decayed_rate(adam_steps, steps, lr_decay, share):
    rates = {"lr_decay": lr_decay, "critic_lr": 0.3, "actor_lr": 0.1}
    agent_with_experience(steps=steps, warmup=19, **rates).update()
    assert [lr for _, lr in adam_steps] == pytest.approx([0.3 * share, 0.1 * share])


def test_weight_decay_shrinks_only_the_critics_later_layers():
    agent, twin = agent_with_experience(weight_decay=0.5), agent_with_experience(weight_decay=0)
    before = agent.critic.params.copy()
    agent.update()
    twin.update()
    before[: agent.critic.layers[0].params[0].size] = 0
    shrunk = twin.critic.params - agent.critic.params
    assert_allclose(shrunk, 0.5 * agent.settings.critic_lr * before, atol=1e-6)
    assert_allclose(agent.actor.params, twin.actor.params, atol=1e-6)


def test_asking_for_a_gradient_changes_nothing():
    agent = agent_with_experience(**vars(Settings(warmup=20, hidden=(8,))))
    before = pickle.dumps(agent)
    batch = agent.batch(np.arange(20))
    y = agent.target_values(agent.target_actor, agent.target_critic, batch, agent.gamma)
    assert critic_gradient(agent.critic, batch.s, batch.a, y).any()
    assert actor_gradient(agent.actor, agent.critic, batch.s).any()
    assert pickle.dumps(agent) == before


@pytest.mark.parametrize("name", ["settings", *(spec.name for spec in fields(Settings))])
def test_a_setting_cannot_be_assigned_to_an_agent(name):
    with pytest.raises(DDPGError, match=f"{name} cannot change: choose it in Settings"):
        setattr(Agent(1, [-1], [1]), name, 0)


def test_replacing_the_steps_below_an_automatic_warm_up_says_what_to_do():
    with pytest.raises(DDPGError, match=r"use Settings\(steps=...\) and not replace"):
        replace(Settings(), steps=2000)


def test_updates_per_step_makes_that_many_each_on_a_new_batch(adam_steps):
    agent = agent_with_experience(updates_per_step=3, critic_lr=0, actor_lr=0)
    agent.update()
    assert (agent.updates, len({grad.tobytes() for grad, _ in adam_steps})) == (3, 6)


@pytest.mark.parametrize(
    ("actions", "given", "hidden", "critic_hidden"),
    [(1, None, (64, 64), (128, 128)), (30, None, (120, 120), (128, 128)), (30, (9,), (9,), (9,))],
)
def test_the_widths_follow_the_task_unless_given(actions, given, hidden, critic_hidden):
    settings = Agent(3, [-1] * actions, [1] * actions, Settings(hidden=given)).settings
    assert (settings.hidden, settings.critic_hidden) == (hidden, critic_hidden)


def test_only_the_critics_first_activation_is_smooth():
    agent = Agent(3, [-1], [1], Settings(hidden=(7, 6)))
    assert repr(agent.critic) == "Dense[7, 5] → ELU → Dense[6, 8] → ReLU → Dense[1, 7]"
    assert "ELU" not in repr(agent.actor)


def test_learning_starts_after_the_warm_up():
    waiting, learning = agent_with_experience(warmup=20), agent_with_experience(warmup=19)
    waiting.update()
    learning.update()
    assert (waiting.updates, learning.updates) == (0, 1)


@pytest.mark.parametrize("normalize", [True, False])
def test_the_update_stays_in_float32(adam_steps, normalize):
    additions = {"normalize": normalize, "log_costs": True, "n_step": 3, "layer_norm": True}
    agent_with_experience(gamma=np.float64(0.9), tanh_penalty=0.1, **additions).update()
    assert [grad.dtype for grad, _ in adam_steps] == [np.float32, np.float32]


def test_a_loop_of_ones_own_cannot_go_quietly_wrong():
    agent, s = Agent(1, [-1], [1], Settings(steps=1)), np.zeros(1)
    with pytest.raises(DDPGError, match="copy each observation"):
        agent.remember(s, [0], 0, s, False, False)
    with pytest.raises(DDPGError, match="reward is not finite"):
        agent.remember(s, [0], np.nan, s + 1, False, False)
    with pytest.raises(DDPGError, match="share memory"):
        agent.remember(s[:], [0], 0, s[:], False, False)
    with pytest.raises(DDPGError, match="outside its bounds"):
        agent.remember(s, [1.1], 0, s + 1, False, False)
    a = agent.explore(s)
    a *= -0.2  # as an environment might
    with pytest.raises(DDPGError, match="changed in place"):
        agent.remember(s, a, 0, s + 1, False, False)
    agent.remember(s, [0], 0, s + 1, False, False)
    with pytest.raises(DDPGError, match="all its steps"):  # its learning rates would be zero
        agent.remember(s, [0], 0, s + 1, False, False)


def test_plain_numbers_and_tuples_may_repeat():
    agent = Agent(1, [-1], [1])
    for s in 3, np.float32(3), (3,):
        agent.remember(s, [0], 0, s, False, False)
    assert stored(agent).s2.tolist() == [[3, 3, 3]]


def test_a_log_that_is_stored_first_is_learned_from_until_the_rates_reach_zero():
    agent, rng = (
        Agent(1, [-1], [1], Settings(steps=1500, hidden=(32, 32))),
        np.random.default_rng(0),
    )
    for s, a in rng.uniform(-1, 1, (1500, 2)):
        agent.remember([s], [a], -abs(a - 0.7 * s), [0], True, False)
    for _ in range(1350):
        agent.update()
    assert_allclose([agent.act([-0.5]), agent.act([0.5])], [[-0.35], [0.35]], atol=0.1)
    with pytest.raises(DDPGError, match="rates have fallen to zero"):
        agent.update()


def test_a_short_run_of_ones_own_has_a_short_warm_up():
    agent = Agent(1, [-1], [1], Settings(steps=400, hidden=(4,)))
    assert len(list(interact(agent, Toy()))) == 400
    assert agent.updates == 360


def test_the_loop_yields_what_happened():
    env = Toy(length=2, ends=(1, 0), reward=lambda env: np.float32([env.t]))
    steps = list(interact(Agent(1, [-1], [1], Settings(steps=3)), env))
    assert [(*t.s, t.r, *t.s2, t.terminated, t.truncated, t.info) for t in steps] == [
        (0, 1, 1, False, False, {}),
        (1, 2, 2, True, False, {}),
        (0, 1, 1, False, False, {}),
    ]
    assert_array_equal([t.a for t in steps], env.received)


# Exploration


def noise_samples(count, dim, **settings):
    c = Settings(noise_sigma=1, noise_decay=0, quiet_noise=1, **settings)
    noise, rng = Noise(dim, c), np.random.default_rng(0)
    return np.array([noise.draw(t, t, rng) for t in range(count)])


def test_pink_noise_has_unit_variance_and_three_time_scales():
    x = noise_samples(2300, 200, noise="pink")[300:]
    for lag in 0, 1, 10, 50:
        expected = (0**lag + 0.5**lag + 0.97**lag) / 3
        assert np.mean(x[lag:] * x[: len(x) - lag]) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("step", "sigma"), [(20, 0.076), (25, 0.07), (50, 0.04), (99, 0.04)])
def test_the_noise_narrows_and_then_holds(step, sigma):
    settings = Settings(
        warmup=20, noise="gaussian", noise_sigma=0.1, noise_decay=0.6, noise_steps=50, quiet_noise=1
    )
    agent = Agent(1, [-1] * 2000, [1] * 2000, settings)
    assert agent.settings.hidden == (512, 512)
    agent.replay.added = step
    assert np.std(agent.explore([0]) - agent.act([0])) == pytest.approx(sigma, rel=0.06)


@pytest.mark.parametrize("theta", [1, 0.15])
def test_noise_statistics(theta):
    x = noise_samples(n := 20_000, 2, noise="ou", noise_theta=theta)
    std = 1 / np.sqrt(1 - (1 - theta) ** 2)
    error = np.sqrt((2 - theta) / theta / n)  # 1/√(number of independent samples)
    assert np.abs(x.mean(axis=0)).max() < 4 * error * std
    assert_allclose(x.std(axis=0), std, rtol=4 * error)
    assert np.corrcoef(x[1:, 0], x[:-1, 0])[0, 1] == pytest.approx(1 - theta, abs=4 / np.sqrt(n))
    assert abs(np.corrcoef(x.T)[0, 1]) < 4 * error


@pytest.mark.parametrize(("noise", "memory"), [("gaussian", 0), ("ou", 0.85)])
def test_exploration_is_the_policy_plus_noise_scaled_to_each_range(noise, memory):
    agent = Agent(
        1, [0, -50], [4, 50], Settings(warmup=0, noise=noise, noise_sigma=0.05, noise_decay=0)
    )
    *_, last = (layer for layer in agent.actor.layers if layer.params)
    last.params[0][:, -1] = 0.4, -0.3  # off centre, and unlike its target
    agent.episode_steps = 1  # or each step would be a first one, with no memory
    x = (np.array([agent.explore([0]) for _ in range(4000)]) - agent.act([0])) / [2, 50]
    fresh = x[1:] - memory * x[:-1]
    assert_allclose(fresh.mean(axis=0), 0, atol=4 * 0.05 / np.sqrt(4000))
    assert_allclose(fresh.std(axis=0), 0.05, rtol=4 / np.sqrt(2 * 4000))


def test_the_warm_up_covers_the_whole_range():
    agent = Agent(1, [10], [12], Settings(noise="gaussian"))
    actions = [agent.explore([0]) for _ in range(2000)]
    assert_allclose(np.quantile(actions, [0, 0.25, 0.75, 1]), [10, 10.5, 11.5, 12], atol=0.08)


def test_the_default_warm_up_keeps_pushing_one_way_whatever_the_inputs_units():
    a = np.ravel([[step.a for step in islice(interact(Agent(1, [-1], [1]), Toy(length=0)), 2000)]])
    assert np.corrcoef(a[1:], a[:-1])[0, 1] > 0.35
    assert abs(Agent(1, [-1], [1]).act([1e6])) < 0.01


@pytest.mark.parametrize("terminated", [False, True])
@pytest.mark.parametrize("truncated", [False, True])
def test_the_noise_restarts_with_the_episode(terminated, truncated):
    agent = Agent(1, [-1], [1], Settings(warmup=0, noise="ou"))
    agent.remember([0], agent.explore([0]), 0, [1], terminated, truncated)
    agent.noise_process.x[:] = 1000
    assert (agent.noise() < 10) == (terminated or truncated)


@pytest.mark.parametrize(
    ("step", "evenness", "quiet"),
    [(10_000, 1, 1), (0, 0.5, 1), (5000, 0.5, 0.125), (10_000, 0.5, 0.04), (1000, 0, 0.04)],
)
def test_two_episodes_in_three_grow_quiet_if_costs_are_uneven(step, evenness, quiet):
    c = Settings(steps=10_000, noise="gaussian", noise_sigma=1, noise_decay=0, quiet_noise=0.04)
    noise, rng = Noise(1000, c), np.random.default_rng(0)
    noise.evenness = evenness
    sizes = [np.std(noise.draw(step, 0, rng)) for _ in range(600)]
    assert_allclose(np.quantile(sizes, [0.05, 0.6, 0.73, 0.95]), [quiet, quiet, 1, 1], rtol=0.06)


def test_evenness_is_the_median_shortfall_over_the_mean_whatever_the_best_reward():
    noise = Noise(1, Settings())
    for best in 5, 1e9:
        noise.fit(np.array([best] + [5] * 19 + [4] * 70 + [-88] * 10))
        assert noise.evenness == pytest.approx(1 / 10)
    noise.fit(np.zeros(100))
    assert noise.evenness == 1


def test_a_long_episode_chooses_between_loud_and_quiet_again_every_1000_steps():
    noise = Noise(1, Settings(steps=10))
    noise.evenness = 0
    rng, factors = np.random.default_rng(0), []
    for age in range(20_000):
        noise.draw(5, age, rng)
        factors.append(noise.factor)
    changes = np.flatnonzero(np.diff(factors)) + 1
    assert len(changes) > 3
    assert not (changes % 1000).any()
