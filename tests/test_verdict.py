"""A run says whether it worked, and a good run gets no alarm."""

from pathlib import Path

import numpy as np
import pytest

import ddpg_tools
from ddpg_tools import verdict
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
    (warning,) = learn(Deaf).warnings
    assert "not clearly better than mid-range or random actions" in warning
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
    result = train(env, callback=lambda agent, step: agent.steps == 60 and spoil(agent))
    assert cause in result.warnings[-1]


def test_a_baseline_that_breaks_the_simulator_costs_only_a_warning(capsys):
    result = train(Toy(reward=lambda env: 1 / bool(env.received[-1][0])))
    assert (result.score, [*result.baselines]) == (5, ["random"])
    assert "no score for mid-range actions" in capsys.readouterr().err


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
    journal = Journal([{"step": 100}], scores=scores, baselines={"": Score([0])}, finished=True)
    assert verdict.still_rising(journal) == rising


def test_a_rising_run_ends_with_the_command_to_go_on(capsys):
    learn(Mimic, actor_lr=3e-5, lr_decay=0, eval_every=500, out="run")
    assert capsys.readouterr().out.endswith("run', steps=2000)\n")
