"""The defaults come close to the known optimum, and maximise the user's own expected return."""

from dataclasses import replace

import numpy as np
import pytest

import ddpg_tools
from bench.plants import MASS, PLANTS, Plant, cost_ratio, random_plant
from ddpg_np import Agent, Settings, interact
from tests.envs import Toy


def learn(env, steps, **settings):
    box = env.action_space
    settings = Settings(steps=steps, **settings)
    agent = Agent(env.observation_space.shape[0], box.low, box.high, settings)
    for _ in interact(agent, env):
        pass
    return agent


def test_the_defaults_learn_the_mass_in_a_loop_of_ones_own():
    assert cost_ratio(learn(replace(MASS), 8000).act, MASS) < 1.5


def test_a_plant_that_runs_away_under_random_actions_is_learned():
    plant = Plant([[1.15]], [[0.5]], [1], [0.1], length=100)
    agent = learn(plant, 6000)
    assert agent.replay.worst < -1e10
    assert cost_ratio(agent.act, plant) < 1.5


@pytest.mark.parametrize("plant", [PLANTS["gamble"], MASS, random_plant(102)])
def test_the_reference_controller_beats_a_weaker_gain(plant):
    def ratio(factor):
        return cost_ratio(lambda s: plant.shown("u", factor * plant.best_control()), plant)

    assert ratio(1) == pytest.approx(1)
    assert ratio(0.7) > 1.01


def test_a_rare_loss_counts_in_full():
    def reward(env):  # 2% of the steps lose 100, so the mean is −3
        return -1 - 100 * (len(env.received) % 50 == 0) + env.np_random.uniform(-0.01, 0.01)

    env = Toy(observe=lambda env: [0], reward=reward, length=1, ends=(1, 0))
    agent = learn(env, 3000, hidden=(8,), noise_sigma=0, warmup=0, actor_lr=0)
    assert agent.q([0], agent.act([0])) == pytest.approx(-3, rel=0.15)


class Quitting(Toy):
    def step(self, action):
        quits = action[0] > 0
        s, r, _, truncated, info = super().step(action)
        return s, r, quits, truncated, info


@pytest.mark.parametrize("reward", [-100, -1, 1, 100])
def test_whether_ending_is_good_follows_the_sign_of_the_users_own_rewards(reward):
    env = Quitting(observe=lambda env: [0], reward=lambda env: reward)
    assert (learn(env, 800, hidden=(16, 16)).act([0])[0] > 0) == (reward < 0)


def test_only_steps_long_after_a_runaway_began_and_out_of_sight_are_skipped():
    agent = Agent(1, [-1], [1], Settings(steps=10_000, warmup=200))
    states = [*np.linspace(-1, 1, 21)] * 9 + [*(2.0 ** np.arange(5, 16))]
    for t, x in enumerate(states):
        agent.remember([x], [0], -x * x, [x + 1], False, t % 21 == 20)
    rows = np.concatenate([np.arange(200)] * 2)
    kept = agent.runaways.replace(rows, agent.replay, agent.scale, agent.rng)
    assert len(kept) == 400
    assert set(range(189 + 5)) <= set(kept) <= set(range(189 + 7))


def test_a_step_is_never_suspected_for_its_own_reward():
    agent = Agent(1, [-1], [1], Settings(steps=10_000, warmup=200))
    for t in range(200):
        agent.remember([t], [0], -1e6 if t >= 190 else -(t % 7), [t + 1], False, t % 50 == 49)
    suspects = agent.runaways.suspects(agent.replay, np.arange(200))
    assert np.flatnonzero(suspects).tolist() == [195, 196, 197, 198, 199]


def test_a_shared_rare_loss_keeps_its_weight_in_the_mean():
    agent, rewards = Agent(1, [-1], [1], Settings(steps=10_000, warmup=400)), -np.arange(400) % 3.0
    rewards[77] = -40_000
    for r in rewards:
        agent.remember([0], [0], r, [0], True, False)
    assert agent.rare_costs.rows == [77]
    means = []
    for _ in range(50):
        _, _, y = agent.examples(agent.replay.draw(96, agent.rng))
        q = agent.q([0], [0])
        means.append(q + np.sum(y - q) / 95)  # the first row stands for a share of the other 95
    assert np.mean(means) == pytest.approx(rewards.mean(), abs=0.2)
    assert np.std(means) < 1  # left to chance, it would be about 200


def test_the_tools_learn_as_an_own_loop_does_while_runaways_are_skipped():
    plant, small = Plant([[1.15]], [[0.5]], [1], [0.1], length=100), {"hidden": (8,), "steps": 1200}
    ours, theirs = learn(plant, **small), ddpg_tools.train(plant, quiet=True, **small).policy
    assert ours.runaways.kept_share < 1
    assert np.array_equal(ours.actor.params, theirs.actor.params)


@pytest.mark.parametrize(
    ("length", "terminated", "n_step"), [(99, False, 1), (100, False, 3), (20, True, 3)]
)
def test_targets_take_one_step_under_a_short_time_limit(length, terminated, n_step):
    agent = Agent(1, [-1], [1], Settings(steps=10_000, warmup=200))
    for t in range(1, 201):
        agent.remember([t], [0], t % 2, [t + 1], terminated and t % length == 0, t % length == 0)
    assert agent.target_steps == n_step
