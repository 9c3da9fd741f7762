"""Fine-tuning does no harm where nothing has changed, and follows a real change."""

import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ddpg_np import Agent, Settings, load
from ddpg_tools import evaluate, train
from ddpg_tools.folder import read_progress
from tests.envs import Mimic, printed_steps
from tests.test_scale import QUIET, error


class Tracking(gym.Env):
    """Hold x at a target, which is drawn once for each episode."""

    action_space = gym.spaces.Box(-1, 1, (1,))
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, length=200, gain=1, bonus=0, shown=1):
        self.length, self.gain, self.bonus, self.shown = length, gain, bonus, shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, (self.x, self.target) = 0, self.np_random.uniform(-1, 1, 2)
        return [self.x, self.shown * self.target], {}

    def step(self, action):
        self.t, self.x = self.t + 1, 0.9 * self.x + 0.2 * float(action[0])
        r = self.bonus - self.gain * (self.x - self.target) ** 2
        return [self.x, self.shown * self.target], r, False, self.t == self.length, {}


def cost(policy, **arguments):
    return -np.mean(evaluate(policy, Tracking(**arguments)))


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    policy = train(Tracking(50), steps=4000, out=tmp_path_factory.mktemp("good"), **QUIET).policy
    assert cost(policy) < 1.2 * cost(lambda s: 5 * s[1] - 4.5 * s[0])  # which is the best policy
    return policy


@pytest.mark.parametrize("length", [20, 200, 1000])
@pytest.mark.parametrize("change", [{}, {"bonus": 100}, {"gain": 1000}], ids=str)
@pytest.mark.slow
def test_the_same_task_in_any_reward_units_does_not_spoil_the_policy(good, length, change):
    tuned = train(Tracking(length, **change), init=good, steps=1000, seed=length, **QUIET).policy
    assert cost(tuned) < 2 * cost(good)


@pytest.mark.parametrize("length", [20, 200, 1000])
@pytest.mark.slow
def test_with_no_learning_the_fits_leave_the_policy_unchanged(good, length):
    still = {"actor_lr": 0, "critic_lr": 0, "steps": 1000, "warmup": 300, "updates_per_step": 1}
    tuned = train(Tracking(length), init=good, **still, **QUIET).policy
    assert cost(tuned) == pytest.approx(cost(good))


@pytest.mark.slow
def test_a_mirrored_task_with_long_episodes_is_followed(good):
    tuned = train(Tracking(shown=-1), init=good, steps=4000, **QUIET).policy
    assert cost(tuned, shown=-1) < 3 * cost(good) < cost(good, shown=-1) / 10


@pytest.mark.parametrize(
    "old",
    [{"reward": lambda r, t: 1000 * r}, {"draw": lambda x, t: x / 20}, {"draw": lambda x, t: 0}],
    ids=["larger rewards", "narrower inputs", "a constant input"],
)
@pytest.mark.slow
def test_fine_tuning_from_other_units(old):
    first = train(Mimic(**old), steps=1000, **QUIET)
    policy = train(Mimic(observe=lambda x, t: [-x]), init=first.policy, steps=2000, **QUIET).policy
    assert error(policy, lambda x: [-x]) < 0.05


def test_a_target_that_outgrows_its_old_range_widens_it_about_the_old_middle(good):
    tuned = train(Tracking(1000, shown=20), init=good, steps=150, seed=1, **QUIET).policy
    target, middle = tuned.replay.s[0, 1], good.scale.shift[1, 0]
    assert tuned.scale.shift[1, 0] == middle
    assert tuned.scale.gain[1, 0] == pytest.approx(1.7 / abs(target - middle))


@pytest.mark.slow
def test_fine_tuning_on_an_input_that_has_left_its_old_range():
    first = train(Mimic(), steps=1000, **QUIET).policy
    tuned = train(Mimic(observe=lambda x, t: [x + 100]), init=first, steps=2000, **QUIET).policy
    assert error(tuned, lambda x: [x + 100]) < 0.05


@pytest.mark.slow
def test_a_fine_tuning_that_is_stopped_resumes_to_the_same_bits(good):
    options = {"init": good, "steps": 400, **QUIET}
    train(Tracking(100), out="run", callback=lambda agent, step: agent.steps == 300, **options)
    resumed, whole = train(Tracking(100), resume="run", **QUIET), train(Tracking(100), **options)
    assert_allclose(resumed.policy.actor.params, whole.policy.actor.params, rtol=0)


@pytest.mark.parametrize(
    ("readings", "episodes", "share"),
    [
        (np.linspace(-1.69, 1.69, 60), 1, 1),
        (np.linspace(0.01, 1.69, 60), 1, 0.5**2),
        (np.repeat([-1.69, 0.01, 1.69], 20), 3, (3 / 20) ** 2),
        (np.zeros(60), 15, (15 / 20) ** 2),
    ],
    ids=["the whole range", "half of it", "three targets", "many episodes"],
)
def test_the_actors_rate_follows_the_square_of_what_has_been_seen(readings, episodes, share):
    agent = Agent(1, [-1], [1], Settings(normalize=False))
    for t, s in enumerate(readings, 1):
        agent.remember([s], [0], 0, [0], False, t % (60 // episodes) == 0)
    agent.fine_tuning.active = True
    agent.fine_tuning.fit(agent.replay, np.arange(60), agent.scale)
    assert agent.fine_tuning.actor_share == pytest.approx(share)


def test_one_long_episode_moves_the_actor_a_little_and_the_run_says_why(good):
    result = train(Tracking(1000), init=good, steps=200, **QUIET)
    assert (result.policy.actor.params != good.actor.params).any()
    assert "the actor learned at only 0.25% of its rate" in result.warnings[0]


def spoil(agent, step):
    if agent.steps == 150:
        agent.actor.params *= -1


SPOILED = {"steps": 150, "callback": spoil, "out": "run"}


def test_a_worse_policy_is_never_handed_back(good, capsys):
    result, s = train(Tracking(50), init=good, **SPOILED), [0.3, -0.2]
    start = np.mean(evaluate(good, Tracking(50)))
    assert result.score == result.baselines["start"].mean == pytest.approx(start)
    assert read_progress(result.folder)[0]["step"] == 0
    assert read_progress(result.folder)[0]["eval_return"] == pytest.approx(start, rel=1e-5)
    assert printed_steps(capsys.readouterr().out)[0] == 0
    assert "the starting policy is the result" in result.warnings[-1]
    again = train(Tracking(50), resume="run")
    for policy in result.policy, again.policy, load("run/policy.npz"), load("run/start.npz"):
        assert (policy.act(s), policy.q(s, [0])) == (good.act(s), good.q(s, [0]))
    assert cost(load("run/checkpoint.npz")) > 10 * cost(good)


def test_a_resumed_fine_tuning_goes_on_from_what_was_trained_and_is_still_compared(good):
    train(Tracking(50), init=good, **SPOILED)
    costs = []
    options = {"steps": 151, "final_episodes": 3, "callback": lambda x, _: costs.append(cost(x))}
    result = train(Tracking(50), resume="run", **options)
    assert costs[0] > 10 * cost(good)
    assert result.baselines["start"].returns == evaluate(good, Tracking(50), 3)
    assert cost(result.policy) == cost(good)


def test_with_scoring_off_nothing_is_compared(good):
    result = train(Tracking(50), init=good, **SPOILED, **QUIET)
    assert result.baselines == {}
    assert cost(load("run/policy.npz")) == cost(result.policy) > 10 * cost(good)


def test_a_better_policy_is_handed_back_and_compared_with_its_start(capsys):
    poor = train(Mimic, steps=20, **QUIET).policy
    result = train(Mimic, init=poor, steps=600)
    assert result.score == pytest.approx(np.mean(evaluate(result.folder, Mimic)))
    assert "Clearly better than the starting policy" in capsys.readouterr().out
    assert result.warnings == []


@pytest.mark.parametrize("stop_at", [50, 700], ids=["scoring the policy", "scoring a baseline"])
def test_a_second_scoring_that_is_broken_off_leaves_the_starting_policy(good, stop_at):
    class Interrupted(Tracking):
        def step(self, action):
            if next(clock) == stop_at:
                raise KeyboardInterrupt
            return super().step(action)

    clock = itertools.count()
    train(Tracking(50), init=good, **SPOILED)
    with pytest.raises(KeyboardInterrupt):
        train(Interrupted(50), resume="run", final_episodes=12)
    assert cost(load("run/policy.npz")) == cost(good)
    result = train(Tracking(50), resume="run")
    assert result.evaluation.returns == evaluate(good, Tracking(50), 12)


def test_the_handed_back_policy_survives_the_loss_of_its_first_copy(good):
    train(Tracking(50), init=good, **SPOILED)
    Path("run/start.npz").unlink()
    assert cost(train(Tracking(50), resume="run").policy) == cost(good)
    assert cost(load("run/policy.npz")) == cost(good)


def test_an_inherited_scale_of_q_is_used_even_if_nothing_is_fitted():
    options = {"steps": 200, "preset": "plain", **QUIET}
    first = train(Tracking(20, gain=100), log_costs=True, **options).policy
    tuned = train(Tracking(20, gain=100), init=first, **options).policy
    assert abs(tuned.q([0, 0.5], [0])) < 10 * abs(first.q([0, 0.5], [0]))
