"""The warnings that a run ends with. Each states something that the run observed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ddpg_np import Agent
from ddpg_tools import verdict
from ddpg_tools.baselines import described
from ddpg_tools.environment import Environment, input_names
from ddpg_tools.journal import Journal
from ddpg_tools.scoring import CUT_SHORT, Score

_HERE = Path(__file__).resolve().parent  # the wheel has the docs inside this package
ADVICE = (_HERE if (_HERE / "docs").is_dir() else _HERE.parent) / "docs" / "diagnosing.md"
MOST_LISTED = 20
SLOW_ACTOR = 0.01  # as a share of its learning rate, in fine-tuning


def warnings(agent: Agent, env: Environment, journal: Journal) -> Iterator[str]:
    names = input_names(env.space)
    yield from about_inputs(agent, names)
    yield from about_capped_rewards(agent)
    if type(agent).mu is not Agent.mu or type(agent).act is not Agent.act:
        yield "agent_class changes how the agent acts, but the saved policy acts by its actor alone"
    if (share := agent.fine_tuning.actor_share) < SLOW_ACTOR:
        yield (
            f"the actor learned at only {share:.2%} of its rate, as the episodes showed so little "
            "of the task. Take more steps, or shorter episodes"
        )
    if not (journal.final and (score := journal.handed_back)):
        return
    yield from journal.failures
    yield from about_starts(agent, score, journal.baselines)
    if score.cut_short:
        yield CUT_SHORT
    if journal.replayed_inputs:
        yield (
            "the scored episodes replay data that the policy trained on, in "
            f"{listed([names[i] for i in journal.replayed_inputs])}. The score may come from "
            "memorising it. To score on held-out data, pass eval_env, or --eval-env"
        )
    if journal.start_is_better:
        yield (
            f"the fine-tuned policy scored {journal.final.mean:.5g}, below the starting policy's "
            f"{score.mean:.5g}. So the starting policy is the result. "
            "The fine-tuned one is in checkpoint.npz"
        )
    yield from about_the_outcome(agent, score, journal.rivals)


def listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + more


def about_inputs(agent: Agent, names: list[str]) -> Iterator[str]:
    gain, shift = agent.scale.gain[:, 0], agent.scale.shift[:, 0]
    ignored = (gain == 0) & agent.scale.fitted
    varied = np.zeros_like(ignored)
    for i in np.flatnonzero(ignored):
        varied[i] = np.any(agent.replay.s[: len(agent.replay), i] != shift[i])
    problems = {
        "are ignored, as they did not vary in their first 7 digits": ignored & ~varied,
        "are ignored, as they varied only once, or only after the scales' last fit": varied,
        "vary only in their 7th digit, so subtract the offset": np.abs(shift) * gain > 1e6,
    }
    for problem, which in problems.items():
        if found := [f"{names[i]} (at {shift[i]:.7g})" for i in np.flatnonzero(which)]:
            yield f"these inputs {problem}: {listed(found)}"


def about_capped_rewards(agent: Agent) -> Iterator[str]:
    replay = agent.replay
    steps = np.arange(replay.added - len(replay), replay.added)  # counted from 0
    rows = steps % len(replay)
    capped = replay.capped_r[rows, 0] != replay.r[rows, 0]
    capped &= agent.runaways.weights(replay, rows) == 1  # a runaway hardly counts in any case
    if found := [
        f"step {step + 1} ({replay.r.item(row):.5g}, capped at {replay.capped_r.item(row):.5g})"
        for step, row in zip(steps[capped], rows[capped], strict=True)
    ]:
        yield (
            f"these rewards were capped, as they are far beyond all others: {listed(found)}. "
            f"If they are real, the policy underrates them. See {ADVICE}"
        )


def about_starts(agent: Agent, score: Score, baselines: dict[str, Score]) -> Iterator[str]:
    if not verdict.same_starts(score, baselines):
        yield (
            "the same seed gave different starts, so scores cannot be repeated. If the "
            "environment draws from self.np_random, its reset must call super().reset(seed=seed)"
        )
    trained_from = agent.replay.starting_states()
    identical = len(score.starts) > 1 and len({*score.starts}) == len({*score.returns}) == 1
    if identical and (trained_from != trained_from[:1]).any():
        yield (
            "every scored episode was the same, though training's starts vary. So the score rests "
            "on one episode. Each is scored from its own reset(seed=...), so let that seed choose "
            "the scenario, from self.np_random"
        )


def about_the_outcome(agent: Agent, score: Score, rivals: dict[str, Score]) -> Iterator[str]:
    better, too_close = verdict.unbeaten(score, rivals)
    # A tie with these two is no sign of a fault, since either may be the best policy there is.
    too_close = [name for name in too_close if name not in ("start", "constant")]
    if len(score.returns) < verdict.FEWEST_EPISODES:  # then a higher mean has to do
        too_close = [name for name in too_close if rivals[name].mean >= score.mean]
    if not (better or too_close):
        return
    outcome = "clearly worse" if better else "not clearly better"
    line = f"the policy is {outcome} than {' or '.join(map(described, better or too_close))}. "
    size = len(agent.replay)
    if np.ptp(agent.replay.r[:size]) == 0 and not agent.replay.terminated[:size].any():
        line += "The reward never varied. "
    yield f"{line}See {ADVICE}"
