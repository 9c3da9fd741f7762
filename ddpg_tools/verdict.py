"""Whether a run worked: its score beside a baseline, and what is likely wrong if it did not."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from ddpg_np import Agent
from ddpg_tools.baselines import NAMES
from ddpg_tools.environment import Environment, input_names
from ddpg_tools.journal import Journal
from ddpg_tools.scoring import CUT_SHORT, Score
from replay import Replay

_HERE = Path(__file__).resolve().parent  # the wheel has the docs inside this package
ADVICE = (_HERE if (_HERE / "docs").is_dir() else _HERE.parent) / "docs" / "diagnosing.md"
LEVEL, DRAWS = 0.025, 4000  # of both tests: the chance of a false alarm, and the rearrangements
FEWEST_EPISODES = 6  # five wins out of five happen by chance more often than `LEVEL`
CONSTANT = 0.02  # the share of its range within which an action counts as constant
NEGLIGIBLE = 0.05  # as a share of the score's distance from the best baseline
OUTLYING, FEW = 100, 3  # an outlier is 100 times as far from the median as all but 3 rewards


def clearly_better(score: Score, other: Score) -> bool:
    """A one-sided sign-flip test on the starts that both played.

    If neither is better, each episode's gain could as well have had the other sign. So flip signs
    at random, and count how often the total is then as high as the real one.
    """
    rng, change = np.random.default_rng(0), np.zeros(DRAWS)
    for ours, theirs in zip(score.returns, other.returns, strict=False):
        change -= (ours - theirs) * rng.integers(2, size=DRAWS)
    return bool(np.mean(change >= 0) < LEVEL)


def clearly_below(returns: Sequence[float], others: Sequence[float]) -> bool:
    """A one-sided permutation test, for episodes that had different starts."""
    both = np.tile([*returns, *others], (DRAWS, 1))
    dealt = np.random.default_rng(0).permuted(both, axis=1)[:, : len(others)]
    return bool(np.mean(np.sort(dealt).sum(axis=1) >= np.sort(others).sum()) < LEVEL)


def is_constant(agent: Agent, score: Score) -> bool:
    """Whether the action hardly varied when scored, and would not on most of training's inputs."""
    rows = np.random.default_rng(0).integers(len(agent.replay), size=1000)
    actions = agent.actor(agent.scale(agent.replay.batch(rows).s))  # from −1 to 1
    low, high = np.quantile(actions, [0.1, 0.9], axis=1)
    return max(score.action_spread, float(np.max(high - low)) / 2) < CONSTANT


def summary(agent: Agent, score: Score, baselines: dict[str, Score]) -> Iterator[str]:
    count, error = len(score.returns), float(f"{score.standard_error:.2g}")
    line = f"Score: {score.mean:.5g}"
    line += f" ± {error:g} over {count} episodes" if count > 1 else " in 1 episode"
    if score.lengths:  # a run that finished in format 1 or 2 has only its returns
        line += f" of {fmean(score.lengths):.0f} steps, {fmean(score.terminated):.0%} terminated"
    yield line
    if baselines:
        better = all(clearly_better(score, other) for other in baselines.values())
        others = " and ".join(f"{NAMES[name]} ({x.mean:.5g})" for name, x in baselines.items())
        words = "Clearly better than" if better and not is_constant(agent, score) else "Compare"
        few = ": too few episodes to say which is better" * (count < FEWEST_EPISODES)
        yield f"{words} {others} on the same starts{few}"


def problems(agent: Agent, env: Environment, journal: Journal) -> Iterator[str]:
    names, gain, shift = input_names(env.space), agent.scale.gain[:, 0], agent.scale.shift[:, 0]
    for which, problem in [
        (
            (gain == 0) & agent.scale.fitted,
            "are ignored, as they did not vary in their first 7 digits",
        ),
        (np.abs(shift) * gain > 1e6, "vary only in their 7th digit, so subtract the offset"),
    ]:
        if found := [f"{names[i]} (at {shift[i]:.7g})" for i in np.flatnonzero(which)]:
            more = f" and {len(found) - 20} more" if len(found) > 20 else ""
            yield f"these inputs {problem}: {', '.join(found[:20])}{more}"
    yield from _outlying_reward(agent.replay)
    if not (score := journal.final):
        return
    if score.cut_short:
        yield CUT_SHORT
    starts = agent.replay.s[np.flatnonzero(agent.replay.age[: len(agent.replay)] == 0)]
    repeated = score.one_start and len(score.returns) > len(set(score.returns)) == 1
    if repeated and (starts != starts[:1]).any():
        yield (
            "every scored episode was the same, though training's starts vary. Each is scored from "
            "its own reset(seed=...), so let that seed choose the scenario, from self.np_random"
        )
    if is_constant(agent, score):
        yield (
            "the policy is constant: whatever it observed, its action varied by under "
            f"{CONSTANT:.0%} of its range. Trust it only if a constant action is the best policy. "
            f"See {ADVICE}"
        )
    if (recent := journal.recent_returns) and not score.cut_short:
        gains = [abs(score.mean - other.mean) for other in journal.baselines.values()]
        matters = fmean(recent) - score.mean > NEGLIGIBLE * min(gains, default=0.0)
        if matters and clearly_below(score.returns[:1000], recent):
            yield (
                f"the noise-free score, {score.mean:.5g}, is clearly below the last training "
                f"returns, {fmean(recent):.5g}, so the policy may rely on its noise. See {ADVICE}"
            )
    if any(_ending_pays(score, other) for other in journal.baselines.values()):
        yield (
            f"the policy ends its episodes after {fmean(score.lengths):.0f} steps, because the "
            f"fine for ending is less than the cost of going on. See {ADVICE}"
        )
    few = len(score.returns) < FEWEST_EPISODES  # then only a mean that is no higher is a warning
    if unbeaten := [
        NAMES[name]
        for name, other in journal.baselines.items()
        if not (score.mean > other.mean if few else clearly_better(score, other))
    ]:
        yield (
            f"the policy is not clearly better than {' or '.join(unbeaten)}. "
            f"{_likeliest_cause(agent, journal)}. See {ADVICE}"
        )


def _outlying_reward(replay: Replay) -> Iterator[str]:
    r = replay.r[(replay.added + np.arange(-len(replay), 0)) % len(replay), 0]  # oldest first
    distances = np.abs(r.astype(float) - np.median(r))
    if len(r) > FEW and 0 < OUTLYING * np.sort(distances)[-1 - FEW] < distances.max():
        place = int(distances.argmax())
        yield (
            f"the reward at step {replay.added - len(r) + place + 1}, {r[place]:.5g}, dwarfs "
            "nearly all others, and may have spoiled the policy. If it is a false reading, filter "
            f"it out. If it is real, the run has seen it too rarely to learn it. See {ADVICE}"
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
    return clearly_better(score, earlier[-1]) and last_gain > NEGLIGIBLE * whole_gain > 0
