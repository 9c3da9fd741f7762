"""A run says whether it worked, and a good run gets no alarm."""

from pathlib import Path

import numpy as np
import pytest

import ddpg_tools
from ddpg_np import Agent
from ddpg_tools import verdict
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_progress
from ddpg_tools.journal import Journal
from ddpg_tools.scoring import Score
from tests.envs import Mimic, Toy, train


class Ending(Mimic):
    """Each step costs about 1, and a strong action ends the episode with the reward `last`."""

    def __init__(self, last):
        super().__init__()
        self.last = last

    def step(self, action):
        s, r, _, truncated, info = super().step(action)
        ended = action[0] > 0.9
        return s, self.last if ended else r - 1, ended, truncated, info


class Deaf(Mimic):
    def step(self, action):
        return super().step([0.0])


def learn(env, **settings):
    return ddpg_tools.train(env, steps=1000, hidden=(16, 16), batch_size=32, **settings)


def test_a_good_run_ends_in_three_lines_and_its_result_holds_the_baselines(capsys):
    result = learn(Mimic)
    out, err = capsys.readouterr()
    score, comparison, folder = out.splitlines()[-3:]
    assert (err, result.warnings) == ("", [])
    assert score.endswith("over 10 episodes of 20 steps, 0% terminated")
    assert comparison.startswith("Clearly better than")
    assert folder == f"The run is in {result.folder}"
    assert result.baselines["mid-range"].returns == ddpg_tools.evaluate(lambda s: [0.0], Mimic)
    assert result.baselines["random"].mean < result.baselines["mid-range"].mean < result.score


@pytest.mark.parametrize(("last", "warned"), [(-3, True), (-1, False), (0, False), (10, False)])
def test_ending_in_a_fine_gets_a_warning_and_reaching_a_goal_does_not(last, warned):
    result = learn(lambda: Ending(last))
    assert (result.evaluation.lengths, result.evaluation.terminated) == ([1] * 10, [True] * 10)
    assert any("ends its episodes after 1 steps" in x for x in result.warnings) == warned
    first, *_, final = read_progress(result.folder)
    assert first["episode_length"] > 3 * final["episode_length"]
    assert final["terminated"] == 1


def test_a_policy_that_does_no_better_than_nothing_is_told_so_with_an_address(capsys):
    *_, warning = learn(Deaf).warnings
    assert "not clearly better than mid-range actions or random actions" in warning
    assert "It does not learn" in Path(warning.rpartition("See ")[2]).read_text("utf-8")
    assert "still rising" not in capsys.readouterr().out


def saturate(agent):
    agent.actor.params[-1] = 50  # the output's bias


def inflate(agent):
    agent.critic.params[-1] = 1e6


@pytest.mark.parametrize(
    ("env", "spoil", "cause"),
    [(Toy, id, "never varied"), (Mimic, saturate, "saturated"), (Mimic, inflate, "Q ran away")],
)
def test_the_likeliest_cause_is_named(env, spoil, cause):
    result = train(env, eval_episodes=6, callback=lambda a, step: a.steps == 60 and spoil(a))
    assert cause in result.warnings[-1]


@pytest.mark.parametrize(
    ("huge", "named"),
    [
        ({45: -9999}, ["the reward at step 45, -9999"]),
        ({40: -9999, 50: -9999, 57: 20000}, ["the reward at step 57, 20000"]),
        ({45: -20}, []),
        (dict.fromkeys([30, 40, 50, 60], -9999), []),
    ],
)
@pytest.mark.parametrize("buffer_size", [35, 100])
def test_a_few_huge_rewards_are_named_and_regular_ones_are_not(huge, named, buffer_size):
    env = Toy(reward=lambda env: huge.get(len(env.received), -env.np_random.random()))
    warnings = train(env, buffer_size=buffer_size, eval_every=0).warnings
    assert [x.partition(", dwarfs")[0] for x in warnings if "dwarfs" in x] == named


def test_a_baseline_that_breaks_the_simulator_costs_only_a_warning(capsys):
    result = train(Toy(reward=lambda env: 1 / bool(env.received[-1][0])))
    assert (result.score, [*result.baselines]) == (5, ["random"])
    assert "no score for mid-range actions" in capsys.readouterr().err


def comparison(returns, *baselines):
    agent = Agent(1, [-1], [1])
    agent.remember([0], [0], 0, [1], False, False)
    others = dict(zip(["mid-range", "random"], map(Score, baselines), strict=False))
    return [*verdict.summary(agent, Score(returns), others)][-1]


def test_clearly_better_needs_enough_episodes_a_higher_mean_and_every_baseline():
    assert comparison([1] * 6, [0] * 6, [-1] * 6).startswith("Clearly better than")
    assert comparison([1] * 5, [0] * 5).endswith("too few episodes to say which is better")
    for returns, *baselines in [
        ([1] * 5, [0] * 5),
        ([1] * 10, [0] * 10, [2] * 10),
        ([1] * 10, [1] * 10),
        ([-5] * 9 + [-855], [-6] * 10),
        ([1] * 99 + [-100], [0] * 100),
    ]:
        assert comparison(returns, *baselines).startswith("Compare")


def test_episodes_are_compared_in_pairs():
    starts = 1000 * np.random.default_rng(0).normal(size=10)
    assert verdict.clearly_better(Score([*starts + 1]), Score([*starts]))


@pytest.mark.parametrize("count", [1, 2, 3, 5, 6, 10, 30])
@pytest.mark.parametrize("noise", ["standard_normal", "standard_cauchy", "standard_exponential"])
def test_pure_noise_is_rarely_called_clearly_better(count, noise):
    trials = getattr(np.random.default_rng(count), noise)((400, 2, count)).tolist()
    assert np.mean([verdict.clearly_better(Score(x), Score(y)) for x, y in trials]) < 0.05


def test_pure_noise_is_rarely_called_clearly_below():
    trials = np.random.default_rng(0).standard_exponential((200, 30))
    assert np.mean([verdict.clearly_below(x[:10], x[10:]) for x in trials]) < 0.05


def test_baselines_play_the_same_episodes_as_the_policy(monkeypatch):
    monkeypatch.setattr("ddpg_tools.scoring.STEPS", 12)
    result = train(lambda: Ending(-1), eval_episodes=None, callback=lambda a, _: saturate(a))
    assert [len(x.returns) for x in (result.evaluation, *result.baselines.values())] == [10] * 3


def test_a_constant_policy_is_named_and_not_praised_though_it_wins(capsys):
    result = train(paid_for_acting, eval_episodes=10, callback=lambda agent, step: saturate(agent))
    (warning,) = result.warnings
    assert warning.startswith("the policy is constant")
    assert all(verdict.clearly_better(result.evaluation, x) for x in result.baselines.values())
    assert "Clearly better" not in capsys.readouterr().out


def test_a_policy_that_acts_rarely_or_was_scored_on_one_input_is_not_constant():
    agent = learn(Mimic).policy
    assert not verdict.is_constant(agent, Score(action_spread=0))
    saturate(agent)
    assert not verdict.is_constant(agent, Score(action_spread=0.5))
    assert verdict.is_constant(agent, Score(action_spread=0))


@pytest.mark.parametrize(("bonus", "warned"), [(1, True), (0, False), (1e-6, False)])
def test_a_score_clearly_below_the_training_returns_gets_a_warning(bonus, warned):
    def reward(env):  # moving pays, and a noise-free policy that sees nothing cannot move
        a = np.ravel(env.received[-2:])
        return float(a[-1] != 0) + bonus * np.ptp(a) * (env.t > 1)

    def env():
        return Toy(observe=lambda env: [0], reward=reward)

    warnings = train(env, eval_episodes=10, baseline=lambda s: 0).warnings
    assert any("clearly below the last training returns" in x for x in warnings) == warned


class Ramp:
    """A controller with a memory."""

    def reset(self):
        self.a = 0

    def __call__(self, observation):
        self.a += 0.25
        return self.a


def paid_for_acting():
    return Toy(reward=lambda env: env.received[-1][0])


@pytest.mark.parametrize("baseline", [Ramp(), Ramp, Ramp().__call__, f"{__name__}:Ramp"])
def test_your_own_baseline_replaces_ours_is_reset_and_stays_within_bounds(capsys, baseline):
    result = train(env := paid_for_acting(), baseline=baseline)
    assert {name: x.returns for name, x in result.baselines.items()} == {"baseline": [3.5] * 2}
    assert len(env.received) == 60 + 2 * 2 * 5
    assert "Compare your baseline (3.5) on the same starts" in capsys.readouterr().out
    assert ddpg_tools.evaluate(Ramp(), paid_for_acting, 2) == [3.5] * 2


def test_a_resumed_run_never_falls_back_to_our_baselines(call):
    flags = f"--env {__name__}:paid_for_acting --steps 60 --out named --baseline {__name__}:Ramp"
    assert call(ddpg_tools.main, *flags.split())[0] == 0
    assert [*ddpg_tools.train(resume="named", steps=70).baselines] == ["baseline"]
    train(Toy, out="unnamed", baseline=lambda s: 0)
    assert train(Toy, resume="unnamed", steps=70).baselines == {}
    assert [*train(Toy, resume="unnamed", steps=70, baseline=Ramp).baselines] == ["baseline"]


@pytest.mark.parametrize("baseline", [3, "pid", "pid.py:f", "nowhere:f", ":f", "tests.envs:none"])
def test_a_bad_baseline_is_refused_before_training(baseline):
    with pytest.raises(DDPGError, match="baseline"):
        train(Toy, baseline=baseline)
    assert not list(Path().iterdir())


NOISE = np.array([3, -2, 1, -3, 2, -1, 0, 2, -2, 0])


@pytest.mark.parametrize(
    ("before", "final", "rising"),
    [
        (50 + 9 * NOISE, 60 + 9 * NOISE, True),
        (50 + 9 * NOISE, 60 - 9 * NOISE, False),
        (59.9 + NOISE, 60 + NOISE, False),
        (70 + NOISE, 60 + NOISE, False),
        (-20 + NOISE, -10 + NOISE, False),
    ],
    ids=["a clear gain", "within its noise", "a tiny gain", "a loss", "below the baseline"],
)
def test_still_rising(before, final, rising):
    scores = [(80, Score(before.tolist())), (100, Score(final.tolist()))]
    baselines = {"best": Score([0]), "worst": Score([-100])}
    journal = Journal([{"step": 100}], scores=scores, baselines=baselines, finished=True)
    assert verdict.still_rising(journal) == rising


def test_a_rising_run_ends_with_the_command_to_go_on(capsys):
    learn(Mimic, actor_lr=3e-5, lr_decay=0, eval_every=500, out="run")
    assert capsys.readouterr().out.endswith("run', steps=2000)\n")
