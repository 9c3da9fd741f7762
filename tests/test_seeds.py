"""Training seeds its first reset, scoring seeds every one, and nothing else touches a generator."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ddpg_tools import evaluate
from tests.envs import Toy, stored, train


class Drawing(Toy):
    """It observes random numbers, is paid the last one, and notes the seed of each reset."""

    def __init__(self):
        super().__init__(observe=lambda env: [env.draw()], reward=lambda env: env.draw())
        self.seeds = []

    def draw(self):
        return self.np_random.random()

    def reset(self, *, seed=None, options=None):
        super(Toy, self).reset(seed=seed)
        self.t = 0
        self.seeds.append(seed)
        self.prepare(seed)
        return self.observe(self), {}

    def prepare(self, seed):
        pass


class Legacy(Drawing):
    """As dm_control under shimmy."""

    def draw(self):
        return self.np_random.rand()

    def prepare(self, seed):
        if seed is not None:
            self.np_random = np.random.RandomState(seed)


class Own(Drawing):
    """As gym-electric-motor: without a seed, it takes one from the system."""

    def draw(self):
        return self.rng.random()

    def prepare(self, seed):
        self.rng = np.random.default_rng(seed)


class FixedUnlessSeeded(Own):
    def prepare(self, seed):
        super().prepare(42 if seed is None else seed)


class ReadsItsSeed(Own):
    def prepare(self, seed):
        super().prepare(self.np_random_seed)


@pytest.mark.parametrize("kind", [Drawing, Legacy, Own, FixedUnlessSeeded, ReadsItsSeed])
def test_scored_episode_i_is_that_of_its_own_seed(kind):
    env, expected = kind(), []
    for i in range(3):
        env.reset(seed=10_000 + i)
        expected.append(sum(env.step(np.zeros(1, "f4"))[1] for _ in range(5)))
    result = train(kind, eval_episodes=3)
    assert result.evaluation.returns == evaluate(result.policy, env, 3) == expected
    assert [x.returns for x in result.baselines.values()] == [expected] * 2


def test_training_seeds_again_only_after_an_evaluation_in_the_same_object():
    train(env := Drawing(), steps=40, eval_every=30, eval_episodes=1, final_episodes=0)
    first, *rest, scored, again, restored, last = env.seeds
    assert (rest, scored, restored, last) == ([None] * 5, 10_000, None, None)
    assert 2**30 <= first != again >= 2**30


@pytest.mark.parametrize("kind", [Drawing, Legacy])
def test_neither_a_resume_nor_an_evaluation_changes_what_np_random_gives_training(kind):
    whole = stored(train(kind, eval_every=0).policy).s
    train(kind, out="run", callback=lambda agent, step: agent.steps == 30)
    assert_array_equal(stored(train(kind, resume="run").policy).s, whole)
    assert_array_equal(stored(train(kind(), eval_every=10).policy).s, whole)


def test_a_resume_in_mid_episode_does_not_repeat_that_episode():
    train(Drawing, out="run", callback=lambda agent, step: agent.steps == 32)
    assert len(set(stored(train(Drawing, resume="run").policy).s[0])) == 60


class Scenarios(Toy):
    """Plays four scenarios in turn, and a seed rewinds them."""

    def __init__(self):
        super().__init__(observe=lambda env: [env.scenario], reward=lambda env: env.scenario)

    def reset(self, *, seed=None, options=None):
        self.scenario = 0 if seed is not None else (self.scenario + 1) % 4
        return super().reset(seed=seed)


def test_every_scenario_is_trained_on_and_the_run_says_that_only_one_is_scored():
    result = train(Scenarios, eval_episodes=5, eval_every=10)
    assert stored(result.policy).s[0, ::5].tolist() == [0, 1, 2, 3] * 3
    assert "let that seed choose the scenario" in result.warnings[0]


@pytest.mark.parametrize("env", [Toy(), Toy(observe=lambda env: [env.np_random.random()])])
def test_one_start_for_all_or_equal_returns_from_many_get_no_such_warning(env):
    assert not any("scenario" in warning for warning in train(env).warnings)


def test_a_wrapped_environments_scored_start_is_that_of_a_seeded_reset():
    starts, env = [], gym.make("Pendulum-v1", max_episode_steps=1)
    evaluate(lambda s: starts.append(s) or [0.0], env, 3)
    assert_array_equal(starts, [env.reset(seed=10_000 + i)[0] for i in range(3)])
