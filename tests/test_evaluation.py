"""Evaluation never changes training, keeps to its share, and scores the environment it names."""

import random

import gymnasium as gym
import numpy as np
import pytest

import ddpg_tools
from ddpg_np import load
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


def seen(env, **settings):
    return stored(train(env, **settings).policy).s[0].tolist()


@pytest.mark.parametrize("kind", ["numpy", "python", "own"])
def test_training_sees_the_same_with_and_without_evaluation(kind):
    def env():
        return Seeding(kind)

    assert seen(env, eval_every=3) == seen(env, eval_every=0)
    assert len({*seen(env, eval_every=3), *seen(env, eval_every=3, seed=1)}) == 120


@pytest.mark.parametrize("kind", ["numpy", "python", "own"])
def test_an_object_with_its_own_generator_is_seeded_again_after_each_evaluation(kind):
    states = seen(Seeding(kind), eval_every=3)
    assert len(set(states)) == 60
    assert states == seen(Seeding(kind), eval_every=3)


@pytest.mark.parametrize(("length", "steps"), [(5, range(200, 2001, 200)), (20, [800, 1600, 2000])])
def test_by_default_ten_episodes_are_scored_at_each_tenth_but_at_most_once_in_forty(length, steps):
    built, options = [], {"steps": 2000, "warmup": 1990}
    result = ddpg_tools.train(lambda: built.append(Toy(length=length)) or built[-1], **options)
    assert [*scores(result)] == [*steps]
    assert len(built[1].received) == 10 * length * (len(steps) - 1) + 3 * 200  # two baselines too


def test_a_default_score_starts_no_episode_after_its_steps_are_spent(monkeypatch):
    monkeypatch.setattr("ddpg_tools.scoring.MOST_STEPS", 12)
    assert [len(evaluate(lambda s: np.float32([0]), Toy, n)) for n in (None, 4)] == [3, 4]


def scores(result):
    rows = read_progress(result.folder)
    return {row["step"]: row["eval_return"] for row in rows if row["eval_return"] is not None}


def numbered_starts():
    return Toy(reward=lambda env: env.np_random.bit_generator.seed_seq.entropy % 10)


def test_every_row_is_on_the_same_starts_though_the_final_score_has_more():
    result = train(numbered_starts, eval_every=30, final_episodes=4)
    assert scores(result) == {30: 5 * 0.5, 60: 5 * 0.5}
    assert result.evaluation.returns == [0, 5, 10, 15]
    assert result.score == 7.5
    assert result.evaluation.standard_error == pytest.approx(np.std([0, 5, 10, 15], ddof=1) / 2)


def test_an_extended_run_keeps_its_starts():
    ddpg_tools.train(numbered_starts, out="run", steps=60, warmup=59)
    longer = ddpg_tools.train(numbered_starts, resume="run", steps=600)
    assert len(scores(longer)) > 2
    assert set(scores(longer).values()) == {5 * 4.5}


def test_a_score_at_the_end_only_needs_no_second_instance():
    built = []
    result = train(lambda: built.append(Toy()) or built[-1], eval_every=0, final_episodes=3)
    assert (scores(result), result.evaluation.returns, len(built)) == ({60: 5}, [5] * 3, 1)
    assert train(Toy, eval_every=0).score is None


def test_a_controller_gets_what_the_environment_gave_and_a_policy_gets_it_flat():
    env = Toy(space=gym.spaces.Dict(x=gym.spaces.Box(0, 9)), observe=lambda env: {"x": [env.t]})
    evaluate(lambda observation: np.float32(observation["x"]) / 4, env, 1)
    assert np.ravel(env.received).tolist() == [0, 0.25, 0.5, 0.75, 1]
    policy = train(env).policy
    assert evaluate(policy.act, env, 1) == [5]
    with pytest.raises(DDPGError, match=r"gymnasium\.spaces\.flatten"):
        policy.act({"x": [1]})


def test_evaluate_takes_whatever_train_takes_and_repeats_its_score():
    result = train()
    for policy in result.policy, result.policy.act, result.folder, f"{result.folder}/policy.npz":
        for env in "Pendulum-v1", gym.make("Pendulum-v1"), lambda: gym.make("Pendulum-v1"):
            assert np.mean(evaluate(policy, env, 2)) == pytest.approx(result.score)
    assert evaluate(lambda s: [np.float32(0)], "tests.envs:Toy", max_episode_steps=3) == [3] * 67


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


def test_one_episode_that_is_cut_short_marks_the_whole_score(monkeypatch):
    class FirstIsEndless(Toy):
        def reset(self, *, seed=None, options=None):
            self.length = 0 if seed == 10_000 else 5
            return super().reset(seed=seed)

    monkeypatch.setattr("ddpg_tools.scoring.LONGEST_EPISODE", 7)
    with pytest.warns(UserWarning, match="stops an episode"):
        assert evaluate(lambda s: 0, FirstIsEndless, 2) == [7, 5]


def test_very_short_episodes_are_scored_until_there_are_200_steps():
    result = train(Toy, env_kwargs={"length": 1}, eval_episodes=None)
    assert len(result.evaluation.returns) == len(evaluate(result.policy, Toy(length=1))) == 200


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"steps": 900},
        {"eval_every": 7},
        {"eval_every": 45, "eval_episodes": 3, "final_episodes": 4},
        {"eval_every": 0},
        {"baseline": lambda s: 0},
        {"init": "first"},
    ],
    ids=lambda options: " ".join(options),
)
@pytest.mark.parametrize(("length", "limit"), [(0, 4), (0, 30), (30, 0)])
def test_a_run_says_how_many_steps_it_will_take(capsys, options, length, limit):
    if "init" in options:
        train(Toy, out="first", quiet=True)
    built, options = [], {"steps": 200, "warmup": 199, "max_episode_steps": limit} | options
    options["warmup"] = options["steps"] - 1
    ddpg_tools.train(lambda: built.append(Toy(length=length)) or built[-1], **options)
    lines = [x for x in capsys.readouterr().out.splitlines() if not x.startswith(" ")]
    assert lines[1].startswith("It will take")
    total = f"It will take {sum(len(env.received) for env in built):,} steps of the environment"
    assert lines[1 if limit or options.get("eval_every") == 0 else 2].startswith(total)


def test_a_run_of_few_episodes_is_scored_once_before_its_end():
    result = ddpg_tools.train(Toy(length=50), steps=500, warmup=499)
    assert [*scores(result)] == [300, 500]


def test_a_finished_run_is_scored_again_for_another_number_of_episodes():
    train(Toy, out="run")
    result = train(resume="run", final_episodes=6)
    assert [len(x.returns) for x in (result.evaluation, *result.baselines.values())] == [6] * 3


def test_instances_that_share_a_generator_do_not_repeat_training_episodes():
    class Shared(Toy):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                Shared.rng = np.random.default_rng(seed)
            return super().reset(seed=seed)

    states = seen(lambda: Shared(observe=lambda env: [Shared.rng.random()]), eval_every=10)
    assert len(set(states)) == 60


def test_scoring_again_changes_neither_the_best_policy_nor_the_rows():
    def reward(env):  # the second score is the best, but the last wins on the first start
        first_start = env.np_random.bit_generator.seed_seq.entropy == 10_000
        return len(env.received) / 100 if first_start else -abs(len(env.received) - 18)

    before = scores(train(lambda: Toy(reward=reward), eval_every=20, out="run"))
    again = train(Toy(reward=lambda env: 9), resume="run", final_episodes=1)
    assert (again.score, scores(again), load("run/best.npz").steps) == (45, before, 40)


def test_an_extended_run_forgets_its_old_baselines():
    train(Toy, eval_every=20, out="run")
    options = {"steps": 200, "final_episodes": 0, "callback": lambda agent, _: agent.steps == 100}
    assert train(resume="run", **options).baselines == {}
