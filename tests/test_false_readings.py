"""A few false readings do not ruin a policy, and real rare rewards keep their weight."""

import numpy as np
import pytest

import ddpg_tools
from ddpg_np import Agent, Settings
from tests.envs import Mimic, Toy, train
from tests.test_scale import QUIET, error


@pytest.mark.parametrize("value", [-9999, 9999])
def test_a_burst_of_false_rewards_is_survived_and_named(value):
    env = Mimic(reward=lambda r, t: value if 1000 <= t < 1005 else r)
    result = ddpg_tools.train(env, steps=2000, **QUIET)
    assert error(result.policy) < 0.05
    (warning,) = result.warnings
    assert all(f"step {t} ({value}, capped at" in warning for t in range(1000, 1005))


def test_a_sensor_that_is_often_unplugged_is_survived():
    env = Mimic(observe=lambda x, t: [-9999 if t % 500 >= 470 else x])
    assert error(ddpg_tools.train(env, steps=2000, **QUIET).policy) < 0.1


def after(rewards, terminated=(), **settings):
    """An agent that has stored 200 rewards: those given, by step, and otherwise −1 or −2."""
    agent = Agent(1, [-1], [1], Settings(steps=200, **settings))
    for t in range(200):
        agent.remember([t], [0], rewards.get(t, -1 - t % 2), [t + 1], t in terminated, False)
    return agent


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize("step", [5, 100, 199], ids=["before the first fit", "mid-run", "last"])
def test_the_raw_reward_is_stored_and_the_capped_one_is_learned_from(step, n_step):
    agent = after({step: -9999}, n_step=n_step)
    assert agent.replay.r[step] == -9999
    assert -5 <= agent.replay.capped_r[step] < -2
    assert agent.batch(np.arange(200)).r.min() > -10


def test_once_a_loss_has_come_six_times_all_of_them_count_in_full():
    steps = [30, 70, 110, 150, 190, 195]
    assert after(dict.fromkeys(steps[:5], -50)).replay.capped_r.min() > -10
    assert (after(dict.fromkeys(steps, -50)).replay.capped_r[steps] == -50).all()


def test_a_step_that_terminates_is_never_capped():
    replay = after({100: -9999, 150: 9999}, terminated=[100, 150]).replay
    assert (replay.capped_r == replay.r).all()


def test_a_first_bonus_stays_the_best_reward_and_a_sparse_one_is_not_capped():
    capped = after({100: 9999}).replay.capped_r[:, 0]
    assert capped[100] > np.delete(capped, 100).max()
    assert after(dict.fromkeys(range(200), 0) | {100: 9999}).replay.capped_r[100] == 9999


@pytest.mark.parametrize("buffer_size", [35, 100])
@pytest.mark.parametrize(("huge", "named"), [([45], 1), ([40, 57], 2), (range(30, 60, 5), 0)])
def test_the_run_names_the_capped_steps_in_a_full_ring_too(huge, named, buffer_size):
    env = Toy(reward=lambda env: -9999 if len(env.received) in huge else -env.np_random.random())
    text = "".join(train(env, buffer_size=buffer_size, eval_every=0).warnings)
    assert text.count("capped at") == sum(f"step {step} (" in text for step in huge) == named
