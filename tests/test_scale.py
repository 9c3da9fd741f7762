"""Units do not matter, and the scales follow the task without spoiling what was learned."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ddpg_tools
from ddpg_additions.input_scale import InputScale
from ddpg_additions.value_limits import possible_values
from ddpg_additions.value_scale import ValueScale
from ddpg_np import Agent, Settings
from nn import Network, mlp
from tests.envs import Mimic, Toy, train


def fitted(s, scale=None, trained=()):
    s = np.array(s, ndmin=2)
    scale = scale or InputScale(len(s))
    scale.fit(s.T, np.arange(min(s.shape[1], 2000)), [0], trained)
    return scale


@given(seed=st.integers(0, 2**32), unit=st.sampled_from([1e-9, 1, 1e9]))
def test_any_units_give_the_same_features(seed, unit):
    x = np.random.default_rng(seed).normal(size=2000)
    scale, plain = fitted(unit * (x + 30)), fitted(x)
    assert_allclose(scale(unit * (x + 30)), plain(x), atol=1e-3)
    assert_allclose([plain(x).mean(), plain(x).std()], [0, 0.78], atol=0.1)


@pytest.mark.parametrize("rare", [False, True], ids=["a dense input", "a rare flag"])
def test_false_readings_hardly_move_the_scale(rare):
    rng = np.random.default_rng(0)
    x = 1.0 * (np.arange(50_000) % 5000 == 4000) if rare else rng.uniform(-1, 1, 1500)
    spoiled = np.append(x, [9999] if rare else [-9999] * 10 + [5e8])
    assert_allclose(fitted(spoiled)(x), fitted(x)(x), atol=0.05)
    assert 1.5 < np.ptp(fitted(spoiled)(x)) < 3.5


def test_a_constant_input_is_ignored_and_an_outlier_is_clipped():
    scale = fitted([[0.1] * 10, range(10)])
    assert scale(np.float32([[7, 0.1], [1e6, -1e6]])).tolist() == [[0, 0], [10, -10]]


def test_a_new_fit_does_not_change_what_a_network_computes():
    rng = np.random.default_rng(0)
    s, network = rng.uniform(-1, 1, (3, 500)), Network(mlp([4, 5, 1], rng))
    scale, a = fitted(s), np.ones((1, 500))
    before, old_gain = network(np.vstack([scale(s), a])), scale.gain.copy()
    fitted(s * [[1.4], [0.8], [0]] + 0.2, scale, [network])
    assert_allclose(scale.gain / old_gain, [[1 / 1.4], [1 / 0.8], [1]], rtol=1e-4)
    assert_allclose(network(np.vstack([scale(s), a])), before, atol=1e-5)


def fitted_value(returns, log=True):
    (value := ValueScale()).fit(np.array(returns, float), log)
    return value


def test_the_value_scale_against_worked_values():
    returns, z = [-44, -20, -11, -4, -4, 1, 1, 4, 4, 5, 5], np.array([2, 0, -np.log(2)])
    unit = ((7 + 5 + 4 + 3 + 3 + 2 + 2 + 1 + 1) / 11) ** 2 / 2  # the roots of the distances from 5
    assert_allclose(fitted_value(returns).q(z), [5 + unit * 2, 5, 5 - unit * 0.75])
    assert_allclose(fitted_value(returns, log=False).q(z), 5 + unit * z)
    assert fitted_value([100] + [0] * 24).unit == pytest.approx(np.std([100] + [0] * 24) / 2)
    fewer, more = (fitted_value([0] * n + [100] * (100 - n)).unit for n in (49, 51))
    assert fewer == pytest.approx(more, rel=0.1)  # it does not jump when half of the returns fail
    assert fitted_value(5000 - 1e-6 * np.arange(9)).unit < 1e-3  # precise, under an offset
    assert (fitted_value([7, 7]).unit, fitted_value([0, 0]).unit) == (7, 1)


@given(unit=st.sampled_from([1e-6, 1e6]), offset=st.sampled_from([-100, 0, 100]))
def test_other_reward_units_and_offsets_give_the_critic_the_same_numbers(unit, offset):
    returns, z = -np.random.default_rng(0).chisquare(2, 500), np.linspace(-5, 2, 8)
    plain, other = (fitted_value(x) for x in (returns, unit * (returns + offset)))
    assert_allclose(other.q(z), unit * (plain.q(z) + offset))


@pytest.mark.parametrize(
    ("rewards", "terminated", "gamma", "limits"),
    [
        ([-1, -2, -4], False, 0.5, [(-4 - 1 - 0.25) / 1.75 * 2, (-1 - 1 - 1) / 1.75 * 2]),
        ([-1, -2, -4], True, 0.5, [-4 - 1 - 0.25, -1]),
        ([-1, -2, 100], True, 1, [-3, 100]),
        ([1, 1, 1], False, 0.9, [10, 10]),
    ],
)
def test_the_limits_on_q_against_worked_values(rewards, terminated, gamma, limits):
    agent = Agent(1, [-1], [1])
    for r in rewards:
        agent.remember([0], [0], r, [1], terminated, False)
    assert possible_values(agent.replay, np.array(rewards), gamma) == pytest.approx(limits)


def test_a_fit_adjusts_all_four_networks():
    agent = Agent(1, [-1], [1], Settings(steps=10_000, warmup=150, recency=0))
    rng = np.random.default_rng(0)
    s, r, x = rng.uniform(-1, 1, 167), -rng.random(166), np.float32([[-0.5, 0, 0.9]])
    s[150:] = rng.uniform(
        1.5, 1.6, 17
    )  # so that the second fit, at step 166, differs from the first

    def outputs():
        seen, critics = agent.scale(x), (agent.critic, agent.target_critic)
        return [
            agent.actor(seen),
            agent.target_actor(seen),
            *(c(np.vstack([seen, x])) for c in critics),
        ]

    for t in range(166):
        before, gain = outputs(), agent.scale.gain.item()
        agent.remember([s[t]], [0], r[t], [s[t + 1]], False, False)
    assert agent.scale.gain.item() < 0.9 * gain
    assert_allclose(outputs(), before, atol=1e-6)


def test_the_scales_are_fitted_as_the_steps_grow_by_a_tenth_and_rest_near_the_end():
    agent, fits = Agent(1, [-1], [1], Settings(steps=1000)), []
    agent.fit = lambda: fits.append(agent.steps) or Agent.fit(agent)
    for t in range(1000):
        agent.remember([t], [0], 0, [t + 1], False, False)
    assert (fits[:3], 770 < fits[-1] <= 850) == ([100, 111, 123], True)


# Whole runs on a task whose best action is 0.7 x

QUIET = {"eval_every": 0, "quiet": True}


def error(policy, observe=lambda x: [x]):
    """The action's root mean square error, which is 0.4 before any learning."""
    errors = [policy.act(observe(x))[0] - 0.7 * x for x in np.linspace(-0.9, 0.9, 19)]
    return np.sqrt(np.mean(np.square(errors)))


CHANGES = {
    "the range widens": {"draw": lambda x, t: x if t > 1700 else x / 20},
    "the input wakes": {"draw": lambda x, t: x * (t > 1700)},
    "a sensor drops out": {"observe": lambda x, t: [-9999 if 500 <= t < 550 else x]},
    "false readings": {"observe": lambda x, t: [9999 if t in (100, 700, 2900) else x]},
    "rewards have an offset": {"reward": lambda r, t: 100 + r},
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.slow
def test_the_task_is_learned(name):
    assert error(ddpg_tools.train(Mimic(**CHANGES[name]), steps=3000, **QUIET).policy) < 0.05


@pytest.mark.slow
def test_rewards_that_shrink_a_thousandfold_are_learned_with_the_relu_critic_as_the_docs_say():
    env = Mimic(reward=lambda r, t: r * (1000 if t < 300 else 1))
    assert error(ddpg_tools.train(env, steps=6000, smooth_critic=False, **QUIET).policy) < 0.15


@pytest.mark.parametrize(
    "flag",
    [lambda t: t >= 1850, lambda t: t >= 1400, lambda t: t == 50 or t >= 1850],
    ids=["at the end", "late", "having flickered"],
)
@pytest.mark.slow
def test_an_irrelevant_flag_that_comes_on_does_not_spoil_the_policy(flag):
    policy = ddpg_tools.train(Mimic(observe=lambda x, t: [x, flag(t)]), steps=2000, **QUIET).policy
    assert error(policy, lambda x: [x, 1]) < error(policy, lambda x: [x, 0]) + 0.01 < 0.1


@pytest.mark.slow
def test_a_rare_flag_that_matters_is_used():
    env = Mimic(draw=lambda x, t: 1.0 * (x > 0.96))
    policy = ddpg_tools.train(env, steps=3000, **QUIET).policy
    assert_allclose([policy.act([0]), policy.act([1])], [[0], [0.7]], atol=0.15)


@pytest.mark.slow
def test_a_doubled_run_fits_its_scales_again():
    def env(size):
        return Mimic(observe=lambda x, t: [size * x, t % 7])

    assert ddpg_tools.train(env(0), out="run", steps=1500, **QUIET).policy.scale.gain[0] == 0
    policy = ddpg_tools.train(env(1), resume="run", steps=3000).policy
    assert error(policy, lambda x: [x, 3]) < 0.2  # half of the error that ignoring x leaves


def test_the_last_lines_name_the_inputs_that_the_policy_cannot_use(capsys):
    space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    train(Toy(space=space, observe=lambda env: [env.t, 3, 1e9 + env.t, 1e7 + env.t]))
    ignored, coarse = (x for x in capsys.readouterr().err.splitlines() if "these inputs" in x)
    assert ignored.endswith(": s[1] (at 3), s[2] (at 1e+09)")
    assert coarse.endswith("subtract the offset: s[3] (at 1e+07)")


def test_a_fit_gives_each_addition_the_right_transitions():
    """Each episode starts far out, holds still, and then runs away."""
    agent = Agent(1, [-1], [1], Settings(steps=10_000, warmup=2000, gamma=0.5, recency=0))
    rng = np.random.default_rng(0)
    for _ in range(20):
        s = np.r_[rng.uniform(4, 5), rng.uniform(-0.1, 0.1, 87), rng.uniform(1e3, 2e3, 13)]
        r = np.r_[-rng.random(84), -(5.0 ** np.arange(1, 17))]
        for t in range(100):
            agent.remember([s[t]], [0], r[t], [s[t + 1]], False, t == 99)
    # The inputs' range covers the starts, which are 1% of the rows, and not the runaways.
    assert 4 < 1.7 / agent.scale.gain.item() < 5
    assert agent.noise_process.evenness == 1  # the warm-up is not the actor's work
    # The first cost past the threshold is 125. It counts in full, and the later ones do not.
    assert agent.value_limits[0] == pytest.approx(-125 / (1 - 0.5), rel=0.01)
    assert agent.value.log
    agent.updates = 1
    agent.fit()
    assert agent.noise_process.evenness < 1e-6


def test_qs_scale_is_fitted_to_bounded_rewards_and_to_recent_steps():
    agent = Agent(1, [-1], [1], Settings(steps=10_000, warmup=2000, gamma=0.9))
    for episode in range(40):
        for t in range(50):
            r = -(2.0**t) - 100 * (episode < 15)
            agent.remember([episode + t / 50], [0], r, [episode + (t + 1) / 50], False, t == 49)
    assert agent.value.unit < 1e5  # the costs reach 5e14
    assert agent.scale.shift.item() == pytest.approx(40 * 0.5**0.25, abs=1)


def test_an_input_that_first_varies_after_the_last_fit_gets_a_true_message():
    env = Toy(
        space=gym.spaces.Box(0, 99, (2,)), observe=lambda env: [env.t, len(env.received) > 55]
    )
    assert "only after the scales' last fit: s[1]" in train(env, eval_every=0).warnings[0]


def test_a_first_reward_that_comes_after_the_last_fit_is_bootstrapped():
    agent = Agent(1, [-1], [1], Settings(steps=100, gamma=0.5))
    for t in range(99):
        agent.remember([t], [0], 8 * (t >= 97), [t + 1], False, False)
        assert t != 96 or agent.value_limits == [0, 0]
    assert agent.value_limits == [0, 8 + 0.5 * 8]
