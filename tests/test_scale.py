"""Units do not matter, and neither bad readings nor a late input spoil a policy."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ddpg_tools
from ddpg_np import Agent, Settings
from ddpg_scale import Scale
from replay import Batch
from tests.envs import Toy, train


def fitted(s, r=None):
    s, scale = np.array(s, ndmin=2), Scale(len(np.array(s, ndmin=2)))
    r = np.zeros((1, s.shape[1])) if r is None else np.array([r])
    scale.fit(Batch(s, None, r, None, None), 1, s.shape[1])
    return scale


@given(seed=st.integers(0, 2**32), unit=st.sampled_from([1e-9, 1, 1e9]))
def test_any_units_give_the_same_features(seed, unit):
    x, r = np.random.default_rng(seed).normal(size=(2, 2000))
    scale, plain = fitted(unit * (x + 30), unit * r), fitted(x, r)
    assert_allclose(scale(unit * (x + 30)), plain(x), atol=1e-3)
    assert_allclose([plain(x).mean(), plain(x).std()], [0, 0.66], atol=0.1)
    assert scale.reward / unit == pytest.approx(plain.reward)


@pytest.mark.parametrize("rare", [False, True], ids=["a dense input", "a rare flag"])
def test_a_few_false_readings_hardly_move_the_scale(rare):
    rng = np.random.default_rng(0)
    x = 1.0 * (np.arange(5000) % 500 == 7) if rare else rng.normal(size=5000)
    spoiled = np.append(x, [9999] if rare else [9999, -1e30, 5e8])
    assert_allclose(fitted(spoiled)(x), fitted(x)(x), atol=0.05, rtol=0.05)
    assert np.ptp(fitted(spoiled)(x)) > 1.5


def test_constant_inputs_outliers_and_no_reward():
    scale = fitted([[0.1] * 10, range(10)])
    assert scale(np.float32([[7, 0.1], [1e6, -1e6]])).tolist() == [[0, 0], [5, -5]]
    assert scale.reward == 1


@pytest.mark.parametrize("before", [0, 1e-60, 1e-25])
def test_the_scale_rests_after_half_of_the_run_unless_real_rewards_come_later(before):
    agent, fits = Agent(1, [-1], [1], Settings(steps=1000, n_step=1)), set()
    for t in range(1000):
        agent.remember([t], [0], 1e6 if t >= 800 else before, [t + 1], False, False)
        fits.add(agent.scale.count)
    *_, resting, rewarded = sorted(fits)
    assert (450 < resting <= 500, rewarded) == (True, 801)
    assert agent.scale.reward > 1e4
    assert len(fits) < 60


class Mimic(gym.Env):
    """The best action is 0.7 x. `sense(x, step)` gives the observation."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, sense):
        self.sense, self.steps = sense, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return self.sense(self.x, self.steps), {}

    def step(self, action):
        self.steps += 1
        return self.sense(0, self.steps), -((action[0] - 0.7 * self.x) ** 2), True, False, {}


@pytest.mark.parametrize(
    ("sense", "flag"),
    [
        (lambda x, t: [9999 if t in (100, 700, 1900) else x, 0], 0),
        (lambda x, t: [x, t >= 1850], 1),
        (lambda x, t: [x, t >= 800], 1),
        (lambda x, t: [x, t == 50 or t >= 1850], 1),
    ],
    ids=["false readings", "a late flag", "a flag in mid-run", "a flag that had flickered"],
)
def test_the_policy_is_not_spoiled(sense, flag):
    settings = {"steps": 2000, "hidden": (32, 32), "batch_size": 32, "eval_every": 0}
    policy = ddpg_tools.train(Mimic(sense), **settings).policy
    errors = [policy.act([x, flag])[0] - 0.7 * x for x in np.linspace(-0.9, 0.9, 19)]
    assert np.sqrt(np.mean(np.square(errors))) < 0.1  # an untrained policy has 0.4


def test_the_last_lines_name_the_inputs_that_the_policy_cannot_use(capsys):
    space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    train(Toy(space=space, observe=lambda env: [env.t, 3, 1e9 + env.t, 1e7 + env.t]))
    ignored, coarse = (x for x in capsys.readouterr().err.splitlines() if "these inputs" in x)
    assert ignored.endswith(": s[1] (at 3), s[2] (at 1e+09)")
    assert coarse.endswith("subtract the offset: s[3] (at 1e+07)")
