"""The defaults come close to the known optimum, and maximise the user's own expected return."""

from dataclasses import replace

import numpy as np
import pytest

import ddpg_tools
from bench import suite, wide
from bench.grid import Model
from bench.plants import MASS, PLANTS, Plant, cost_ratio, random_plant
from ddpg_np import Agent, Settings, interact
from ddpg_tools.config import PRESETS
from ddpg_tools.journal import Journal
from tests.envs import Homing, Toy


def learn(env, steps, **settings):
    box = env.action_space
    settings = Settings(steps=steps, **settings)
    agent = Agent(env.observation_space.shape[0], box.low, box.high, settings)
    for _ in interact(agent, env):
        pass
    return agent


@pytest.mark.slow
def test_the_defaults_learn_the_mass_in_a_loop_of_ones_own():
    assert cost_ratio(learn(replace(MASS), 8000).act, MASS) < 1.5


@pytest.mark.slow
def test_a_plant_that_runs_away_under_random_actions_is_learned():
    plant = Plant([[1.15]], [[0.5]], [1], [0.1], length=100)
    agent = learn(plant, 6000)
    assert agent.replay.r.min() < -1e9
    assert cost_ratio(agent.act, plant) < 1.5


@pytest.mark.parametrize("plant", [PLANTS["gamble"], MASS, random_plant(102)])
def test_the_reference_controller_beats_a_weaker_gain(plant):
    def ratio(factor):
        return cost_ratio(lambda s: plant.shown("u", factor * plant.best_control()), plant)

    assert ratio(1) == pytest.approx(1)
    assert ratio(0.7) > 1.01


@pytest.mark.slow
def test_a_rare_loss_counts_in_full():
    def reward(env):  # 2% of the steps lose 100, so the mean is −3
        return -1 - 100 * (len(env.received) % 50 == 0) + env.np_random.uniform(-0.01, 0.01)

    env = Toy(observe=lambda env: [0], reward=reward, length=1, ends=(1, 0))
    agent = learn(env, 3000, noise_sigma=0, warmup=0, actor_lr=0)
    assert agent.q([0], agent.act([0])) == pytest.approx(-3, rel=0.15)


class Quitting(Toy):
    def step(self, action):
        quits = action[0] > 0
        s, r, _, truncated, info = super().step(action)
        return s, r, quits, truncated, info


@pytest.mark.parametrize("reward", [-100, -1, 1, 100])
@pytest.mark.slow
def test_whether_ending_is_good_follows_the_sign_of_the_users_own_rewards(reward):
    env = Quitting(observe=lambda env: [0], reward=lambda env: reward)
    assert (learn(env, 800, hidden=(16, 16)).act([0])[0] > 0) == (reward < 0)


def after_rewards(episodes):
    warmup = sum(map(len, episodes))
    agent = Agent(1, [-1], [1], Settings(steps=10_000, warmup=warmup, cap_rewards=False))
    for rewards in episodes:
        for t, r in enumerate(rewards, 1):
            agent.remember([t], [0], r, [t + 1], False, t == len(rewards))
    return agent, agent.runaways.weights(agent.replay, np.arange(agent.steps))


def test_a_step_loses_weight_for_the_reward_before_it_and_never_for_its_own():
    calm, growing = [-1] * 3 + [0] * 9, [-1, -1, -1, -1, -1, -1.5, -35, -140, -700, -1e9]
    agent, weights = after_rewards([calm] * 9 + [growing, calm])
    assert np.flatnonzero(weights < 1).tolist() == [116, 117]
    assert weights[116:118] == pytest.approx([(70 / 140) ** 2, (70 / 700) ** 2])
    assert agent.runaways.bounded_rewards(agent.replay)[114:118].tolist() == [-35, -140, -70, -70]
    assert agent.value_limits[0] > -140 / (1 - agent.gamma)


def test_a_cost_that_jumps_as_a_target_does_is_no_runaway():
    _, weights = after_rewards([[-1e-6, -2e-6, -3e-6] * 5 + [-1e-6] + [-1] * 84] * 5)
    assert (weights == 1).all()


@pytest.mark.slow
def test_q_is_in_the_users_units_for_every_action():
    env = Toy(observe=lambda env: [0], reward=lambda env: -abs(env.received[-1][0]), length=1)
    agent = learn(env, 2000, gamma=0, quiet_noise=1, noise_decay=0)
    assert [agent.q([0], [a]) for a in (-0.8, 0.4)] == pytest.approx([-0.8, -0.4], abs=0.05)
    row = Journal().add_row(agent, None)
    assert row["mean_q"] == pytest.approx(agent.replay.r.mean(), abs=0.08)


def test_twelve_rooms_are_heated_far_better_than_by_a_constant():
    rooms = wide.rooms(12)
    assert cost_ratio(learn(rooms, 4000).act, rooms, 5) < cost_ratio(lambda s: 0 * s, rooms, 5) / 2


@pytest.mark.parametrize(("name", "most"), [("orders", 25), ("dock", 10), ("late", 15)])
@pytest.mark.slow
def test_a_task_of_the_suite_is_learned_on_most_seeds(name, most):
    make, steps, shortfall = suite.CASES[name]
    results = (shortfall(learn(make(), steps, seed=seed).act) < most for seed in range(3))
    first, second = next(results), next(results)
    assert (first and second) or (first != second and next(results))


@pytest.mark.slow
def test_gamma_1_learns_a_task_that_ends_at_a_goal():
    agent = learn(Homing(), 2000, gamma=1)
    best = np.mean(ddpg_tools.evaluate(lambda s: -5 * s, Homing, 30))
    assert np.mean(ddpg_tools.evaluate(agent, Homing, 30)) > 1.05 * best
    assert agent.q([0.55], [-1]) == pytest.approx(-1.35 - 1.15 - 1, abs=0.3)


def test_dynamic_programming_finds_the_linear_quadratic_regulator():
    def move(x, u, shock):
        return 1.02 * x + 0.5 * u + 0.05 * shock, -(x**2) - 0.1 * u**2

    model, plant = Model(move, [(-2, 2)], [(-1, 1)], (-1, 1), random=True), PLANTS["unstable"]
    *_, longest_view = model.controllers()
    for x in -0.5, 0.3:
        assert longest_view(np.array([x])) == pytest.approx(-plant.gain.item() * x, abs=0.02)


def test_a_shortfall_is_0_for_the_reference_and_100_for_the_best_constant():
    assert suite.shortfall("late", lambda s: 0.7 * s) == pytest.approx(0)
    assert suite.shortfall("late", lambda s: 0) == pytest.approx(100)


OFF = {name: x for name, x in PRESETS["plain"].items() if x != getattr(Settings(), name)}


@pytest.mark.parametrize("change", [*OFF.items(), ("layer_norm", True)], ids=str)
@pytest.mark.slow
def test_no_setting_is_ignored(change):
    def weights(**settings):
        plant = Plant([[1.15]], [[0.5]], [1], [0.1], length=50)
        return learn(plant, 400, **{"hidden": (8,), "critic_lr": 0.05} | settings).critic.params

    assert weights().tobytes() != weights(**dict([change])).tobytes()


@pytest.mark.parametrize(
    "addition",
    [{"log_costs": True}, {"clip_values": True}, {"skip_runaways": True}, {"quiet_noise": 0.025}],
    ids=str,
)
def test_an_addition_has_its_effect_on_plain_ddpg_too(addition):
    def weights(**settings):
        plant = Plant([[1.15]], [[0.5]], [1], [0.1], length=100)
        settings = PRESETS["plain"] | {"hidden": (8,), "critic_lr": 0.05} | settings
        agent = learn(plant, 400, **settings)
        return agent.critic.params.tobytes()

    # A fit draws random numbers, so compare with a run that has another fitted addition.
    other = {"clip_values" if "log_costs" in addition else "log_costs": True}
    assert weights() != weights(**addition)
    assert weights(**other) != weights(**other, **addition)


@pytest.mark.slow
def test_the_tools_learn_as_an_own_loop_does_while_runaways_are_skipped():
    plant, small = Plant([[1.15]], [[0.5]], [1], [0.1], length=100), {"hidden": (8,), "steps": 1200}
    ours, theirs = learn(plant, **small), ddpg_tools.train(plant, quiet=True, **small).policy
    assert ours.runaways.weights(ours.replay, np.arange(1200)).min() < 1
    assert np.array_equal(ours.actor.params, theirs.actor.params)
