"""Evaluation never changes training, keeps to its share, and scores the environment it names."""

import random

import gymnasium as gym
import numpy as np
import pytest

import ddpg_tools
from ddpg_tools import evaluate
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_progress
from tests.envs import Toy, stored, train


class Seeding(Toy):
    """Draws its observations from a generator that `reset` seeds, but that is not `np_random`."""

    def __init__(self, kind):
        super().__init__(length=7, observe=lambda env: [env.generator.random()])
        self.generator = {"numpy": np.random, "python": random, "own": random.Random()}[kind]

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.generator.seed(seed)
        return super().reset()


@pytest.mark.parametrize("kind", ["numpy", "python", "own"])
@pytest.mark.parametrize("shared", [False, True])
def test_training_sees_the_same_with_and_without_evaluation(kind, shared):
    def seen(**settings):
        env = Seeding(kind) if shared else lambda: Seeding(kind)
        return stored(train(env, **settings).policy).s[0].tolist()

    assert seen(eval_every=3) == seen(eval_every=0)
    assert len({*seen(eval_every=3), *seen(eval_every=3, seed=1)}) == 120


@pytest.mark.parametrize(("length", "limit"), [(3, 0), (20, 20), (150, 0), (0, 0)])
def test_default_evaluation_takes_at_most_a_fifth_of_all_steps(monkeypatch, length, limit):
    monkeypatch.setattr("ddpg_tools.scoring.LONGEST_EPISODE", 200)
    built = []
    options = {"steps": 2000, "warmup": 1990, "max_episode_steps": limit}
    ddpg_tools.train(lambda: built.append(Toy(length=length)) or built[-1], **options)
    assert 100 < len(built[1].received) <= (2000 + len(built[1].received)) / 5


def test_every_row_is_on_the_same_starts_though_the_final_score_has_more():
    result = train(
        lambda: Toy(reward=lambda env: env.np_random_seed % 10), eval_every=30, final_episodes=4
    )
    assert [row["eval_return"] for row in read_progress(result.folder)] == [5 * 0.5] * 2
    assert result.score == 5 * 1.5


def test_evaluate_takes_whatever_train_takes_and_repeats_its_score():
    result = train()
    for policy in result.policy, result.policy.act, result.folder, f"{result.folder}/policy.npz":
        for env in "Pendulum-v1", gym.make("Pendulum-v1"), lambda: gym.make("Pendulum-v1"):
            assert np.mean(evaluate(policy, env, 2)) == pytest.approx(result.score)
    assert evaluate(lambda s: [np.float32(0)], "tests.envs:Toy", max_episode_steps=3) == [3] * 10


def test_evaluate_says_when_it_cuts_an_episode_short(monkeypatch):
    monkeypatch.setattr("ddpg_tools.scoring.LONGEST_EPISODE", 7)
    with pytest.warns(UserWarning, match="stops an episode"):
        assert evaluate(train(Toy).policy, Toy, 1, env_kwargs={"length": 0}) == [7]


def test_a_dict_with_its_keys_in_another_order_is_refused():
    def env(keys):
        space = gym.spaces.Dict([(key, gym.spaces.Box(0, 9)) for key in keys])
        return Toy(space=space, observe=lambda env: {"x": [env.t], "y": [1]})

    folder = train(env("xy")).folder
    assert evaluate(folder, env("xy"), 1) == [5]
    for job in lambda e: evaluate(folder, e), lambda e: train(e, resume=folder):
        with pytest.raises(DDPGError, match=r"parts are \{x: 1, y: 1\}.*\{y: 1, x: 1\}"):
            job(env("yx"))
