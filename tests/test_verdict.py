"""A run says whether it worked, and a good run gets no alarm."""

import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box

import ddpg_tools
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
    result = learn(Mimic, eval_every=1000)
    out, err = capsys.readouterr()
    score, comparison, folder = out.splitlines()[-3:]
    assert (err, result.warnings) == ("", [])
    assert score.endswith("over 10 episodes of 20 steps, 0% terminated")
    assert comparison.startswith("Clearly better than"), comparison
    assert folder == f"The run is in {result.folder}"
    assert result.baselines["mid-range"].returns == ddpg_tools.evaluate(lambda s: [0.0], Mimic)
    assert result.baselines["constant"].mean < result.score


@pytest.mark.parametrize("last", [-3, 10])
@pytest.mark.slow
def test_ending_early_shows_in_the_score_and_no_cause_is_guessed(last, capsys):
    result = learn(lambda: Ending(last))
    assert "over 200 episodes of 1 steps, 100% terminated" in capsys.readouterr().out
    assert not any("ends" in x for x in result.warnings)
    first, *_, final = read_progress(result.folder)
    assert first["episode_length"] > 3 * final["episode_length"]
    assert final["terminated"] == 1


def test_a_policy_that_does_no_better_than_nothing_is_told_so_with_an_address(capsys):
    *_, warning = learn(Deaf).warnings
    assert "not clearly better than mid-range actions. See " in warning  # with no guess at a cause
    assert "It does not learn" in Path(warning.rpartition("See ")[2]).read_text("utf-8")
    assert "still rising" not in capsys.readouterr().out


def saturate(agent):
    agent.actor.params[-1] = 50  # the output's bias


def test_a_reward_that_never_varied_is_named():
    assert "The reward never varied" in train(Toy, eval_episodes=6).warnings[-1]


def test_a_baseline_that_breaks_the_simulator_costs_only_a_warning():
    result = train(Toy(reward=lambda env: 1 / bool(env.received[-1][0])))
    assert (result.score, [*result.baselines]) == (5, ["constant"])
    assert "no score for mid-range actions" in result.warnings[0]


BETTER, WORSE, CLOSE = "Clearly better than", "Clearly worse than", "Too close to say"


@pytest.mark.parametrize(
    ("outcome", "returns", "baselines"),
    [
        (BETTER, [1] * 6, [[0] * 6, [-1] * 6]),
        (CLOSE, [1] * 5, [[0] * 5]),
        (WORSE, [1] * 10, [[0] * 10, [2] * 10]),
        (WORSE, [-75] * 10, [[-75] * 10, [-24] * 10]),
        (CLOSE, [1] * 10, [[1] * 10, [0] * 10]),
        (CLOSE, [1 + 1e-9] * 10, [[1] * 10]),
        (CLOSE, [-5] * 9 + [-855], [[-6] * 10]),
        (CLOSE, [1] * 99 + [-100], [[0] * 100]),
    ],
)
def test_the_hardest_baseline_decides_between_three_outcomes(outcome, returns, baselines):
    others = dict(zip(["mid-range", "constant"], map(Score, baselines), strict=False))
    line = verdict.comparison_line(Score(returns), others)
    assert line.startswith(outcome)
    assert ("needs 6 episodes" in line) == (len(returns) < 6)
    assert all(f"({other.mean:.5g})" in line for other in others.values())


def test_episodes_are_compared_in_pairs():
    starts = 1000 * np.random.default_rng(0).normal(size=10)
    assert verdict.clearly_better(Score([*starts + 1]), Score([*starts]))


@pytest.mark.parametrize("count", [1, 2, 3, 5, 6, 10, 30])
@pytest.mark.parametrize("noise", ["standard_normal", "standard_cauchy", "standard_exponential"])
@pytest.mark.slow
def test_pure_noise_is_rarely_called_clearly_better(count, noise):
    trials = getattr(np.random.default_rng(count), noise)((400, 2, count)).tolist()
    assert np.mean([verdict.clearly_better(Score(x), Score(y)) for x, y in trials]) < 0.05


def test_baselines_play_the_same_episodes_as_the_policy(monkeypatch):
    monkeypatch.setattr("ddpg_tools.scoring.MOST_STEPS", 12)
    result = train(lambda: Ending(-1), eval_episodes=None, callback=lambda a, _: saturate(a))
    assert [len(x.returns) for x in (result.evaluation, *result.baselines.values())] == [12] * 3


def test_a_constant_policy_is_not_praised_though_it_beats_mid_range(capsys):
    result = train(paid_for_acting, eval_episodes=10, callback=lambda agent, step: saturate(agent))
    assert result.warnings == []  # here, a constant is the best policy
    assert verdict.clearly_better(result.evaluation, result.baselines["mid-range"])
    assert "Too close to say whether it is better than its own mean" in capsys.readouterr().out


def test_the_constant_baseline_holds_the_mean_of_the_scored_actions():
    result = train(env := Toy(Box(0, 9, (2, 2))), eval_every=0, final_episodes=2)
    scored, mid_range, constant = np.reshape(env.received[60:], (3, 10, 2, 2))
    assert np.ptp(scored, axis=0).min() > 0
    assert (mid_range == 4.5).all()
    assert np.allclose(constant, scored.mean(axis=0))
    assert [*result.baselines] == ["mid-range", "constant"]


def test_starts_that_the_seed_does_not_decide_are_not_called_the_same(capsys):
    class NoSuper(Mimic):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    assert "super().reset(seed=seed)" in train(NoSuper).warnings[0]
    out = capsys.readouterr().out
    assert "on different starts" in out
    assert "same starts" not in out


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
    result = train(env := paid_for_acting(), baseline=baseline, eval_every=999)
    assert {name: x.returns for name, x in result.baselines.items()} == {"baseline": [3.5] * 2}
    assert len(env.received) == 60 + 2 * 2 * 5
    assert "than your baseline (3.5), on the same starts" in capsys.readouterr().out
    assert ddpg_tools.evaluate(Ramp(), paid_for_acting, 2) == [3.5] * 2


def test_a_resumed_run_finds_its_baseline_or_says_that_ours_stand_in(call):
    flags = f"--env {__name__}:paid_for_acting --steps 60 --out named --baseline {__name__}:Ramp"
    assert call(ddpg_tools.main, *flags.split())[0] == 0
    assert [*ddpg_tools.train(resume="named", steps=70).baselines] == ["baseline"]
    train(Toy, out="unnamed", baseline=lambda s: 0)
    result = train(Toy, resume="unnamed", steps=70)
    assert [*result.baselines] == ["mid-range", "constant"]
    assert result.warnings[0].startswith("your baseline is missing")
    assert [*train(Toy, resume="unnamed", steps=70, baseline=Ramp).baselines] == ["baseline"]


@pytest.mark.parametrize(
    "baseline", [3, np.zeros(2), "pid", "pid.py:f", "nowhere:f", ":f", "tests.envs:none"]
)
def test_a_bad_baseline_is_refused_before_training(baseline):
    with pytest.raises(DDPGError, match="baseline"):
        train(Toy, baseline=baseline)
    assert not list(Path().iterdir())


def test_a_run_resumes_after_its_baselines_module_has_moved(monkeypatch, capsys):
    Path("moving.py").write_text("def pid(s): return 0")
    monkeypatch.syspath_prepend(".")
    train(Toy, out="run", baseline="moving:pid")
    monkeypatch.setitem(sys.modules, "moving", None)
    result = train(Toy, resume="run", steps=70)
    assert "cannot import the baseline moving:pid" in result.warnings[0]
    assert capsys.readouterr().err.count("Pass it again") == 2  # before training, and after


@pytest.mark.parametrize(
    ("baseline", "error"),
    [(lambda s: None, DDPGError), (lambda s: [0, 0], DDPGError), (lambda s: s[9], IndexError)],
)
def test_a_baseline_that_cannot_act_is_found_before_training(baseline, error):
    with pytest.raises(error):
        train(env := Toy(), baseline=baseline)
    assert env.received == []
    assert not list(Path().iterdir())


def test_if_your_baseline_fails_later_the_default_ones_stand_in():
    result = train(Toy, baseline=lambda s: 0 if s[0] < 3 else None)
    assert [*result.baselines] == ["mid-range", "constant"]
    assert "no score for your baseline" in result.warnings[0]


def test_one_number_stands_for_every_action_and_a_saved_policy_is_a_baseline():
    def env():
        return Toy(Box(-1, 1, (4,)), reward=lambda env: env.received[-1].sum())

    first = train(env, out="first", baseline=lambda s: 0.5)
    assert first.baselines["baseline"].mean == 5 * 4 * 0.5
    for saved in "first/policy.npz", "first", Path("first"):
        second = train(env, seed=1, baseline=saved)
        assert second.baselines["baseline"].mean == first.score
    assert train(env, resume=second.folder, steps=70).baselines["baseline"].mean == first.score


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
    learn(Mimic, actor_lr=3e-5, lr_decay=0, out="run")
    assert capsys.readouterr().out.endswith("run', steps=2000)\n")
