"""Whether a run worked: its score beside two baselines, and what is likely wrong if it did not."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from ddpg_np import Agent
from ddpg_tools.display import warn
from ddpg_tools.environment import Environment, input_names
from ddpg_tools.journal import Journal
from ddpg_tools.scoring import CUT_SHORT, Score, play

_HERE = Path(__file__).resolve().parent  # the wheel has the docs inside this package
ADVICE = (_HERE if (_HERE / "docs").is_dir() else _HERE.parent) / "docs" / "diagnosing.md"


def baselines(agent: Agent, env: Environment, episodes: int | None) -> dict[str, Score]:
    rng, size, scores = np.random.default_rng(0), agent.spaces.act_dim, {}
    middle = agent.bounds.to_env(np.zeros(size))
    for name, controller in [
        ("mid-range", lambda _: middle),
        ("random", lambda _: agent.bounds.to_env(rng.uniform(-1, 1, size))),
    ]:
        try:
            scores[name] = play(controller, env, episodes)
        except Exception as error:  # a simulator may not survive actions that no policy would take
            warn(f"there is no score for {name} actions, because playing them failed: {error!r}")
    return scores


def clearly_better(score: Score, other: Score) -> bool:
    """On the starts that both played: by two standard errors, or on at least 9 in 10 of them."""
    gains = Score([x - y for x, y in zip(score.returns, other.returns, strict=False)])
    return gains.mean > 2 * gains.standard_error or fmean(x > 0 for x in gains.returns) >= 0.9


def summary(score: Score, baselines: dict[str, Score]) -> Iterator[str]:
    count, error = len(score.returns), float(f"{score.standard_error:.2g}")
    line = f"Score: {score.mean:.5g}"
    line += f" ± {error:g} over {count} episodes" if count > 1 else " in 1 episode"
    if score.lengths:  # a run that finished in format 1 or 2 has only its returns
        line += f" of {fmean(score.lengths):.0f} steps, {fmean(score.terminated):.0%} terminated"
    yield line
    if baselines:
        better = all(clearly_better(score, other) for other in baselines.values())
        others = " and ".join(f"{name} actions ({x.mean:.5g})" for name, x in baselines.items())
        yield f"{'Clearly better than' if better else 'Compare'} {others} on the same starts"


def problems(agent: Agent, env: Environment, journal: Journal) -> Iterator[str]:
    names, gain, shift = input_names(env.space), agent.scale.gain[:, 0], agent.scale.shift[:, 0]
    for which, problem in [
        (gain == 0, "are ignored, as they did not vary in their first 7 digits"),
        (np.abs(shift) * gain > 1e6, "vary only in their 7th digit, so subtract the offset"),
    ]:
        if found := [f"{names[i]} (at {shift[i]:.7g})" for i in np.flatnonzero(which)]:
            more = f" and {len(found) - 20} more" if len(found) > 20 else ""
            yield f"these inputs {problem}: {', '.join(found[:20])}{more}"
    if not (score := journal.final):
        return
    if score.cut_short:
        yield CUT_SHORT
    if any(_ending_pays(score, other) for other in journal.baselines.values()):
        yield (
            f"the policy ends its episodes after {fmean(score.lengths):.0f} steps, because the "
            f"fine for ending is less than the cost of going on. See {ADVICE}"
        )
    if unbeaten := [
        x for x, other in journal.baselines.items() if not clearly_better(score, other)
    ]:
        yield (
            f"the policy is not clearly better than {' or '.join(unbeaten)} actions. "
            f"{_likeliest_cause(agent, journal)}. See {ADVICE}"
        )


def _ending_pays(score: Score, baseline: Score) -> bool:
    """Far shorter episodes that end in a fine, and yet score more. Reaching a goal has no fine."""
    fines = [r for r, ended in zip(score.last_rewards, score.terminated, strict=True) if ended]
    return (
        2 * len(fines) > len(score.returns)
        and fmean(score.lengths) < fmean(baseline.lengths) / 3
        and fmean(fines) < 1.5 * baseline.mean / fmean(baseline.lengths) < 0
        and score.mean > baseline.mean
    )


def _likeliest_cause(agent: Agent, journal: Journal) -> str:
    r, row = agent.replay.r[: len(agent.replay)], journal.rows[-1]
    if r.min() == r.max() and not agent.replay.terminated[: len(r)].any():
        return "The reward never varied"
    if abs(row["mean_q"] or 0) * (1 - agent.gamma) > 1.5 * np.abs(r).max():
        return "Q ran away, past any return that these rewards can give"
    if (row["saturation"] or 0) > 0.9:
        return "The actor is saturated: nearly all of its actions are at a bound"
    return "The run may be too short, or the actions may have little effect on the reward"


def still_rising(journal: Journal) -> bool:
    """Whether the end of the run gave a clear gain, of over a twentieth of the whole gain."""
    score, steps = journal.final, journal.evaluated
    earlier = [x for step, x in journal.scores if x.returns and 0.4 <= step / steps <= 0.85]
    if not (score and earlier and journal.baselines):
        return False
    whole_gain = score.mean - max(other.mean for other in journal.baselines.values())
    last_gain = fmean(x - y for x, y in zip(score.returns, earlier[-1].returns, strict=False))
    return clearly_better(score, earlier[-1]) and last_gain > whole_gain / 20 > 0
