"""Whether a run worked: its score beside those of its baselines, on the same starts."""

from collections.abc import Iterable, Iterator
from statistics import fmean

import numpy as np

from ddpg_tools.baselines import described
from ddpg_tools.journal import Journal
from ddpg_tools.schedule import EARLIEST, LATEST
from ddpg_tools.scoring import Score

LEVEL = 0.025  # the chance that noise alone is called "clearly better"
DRAWS = 4000  # of random signs, in the test
FEWEST_EPISODES = 6  # five wins out of five happen by chance more often than `LEVEL`
ROUNDING = 1e-6  # two returns are equal if they differ by less than this share of their size
NEGLIGIBLE = 0.05  # a late gain is ignored if it is under this share of the whole gain


def clearly_better(score: Score, other: Score) -> bool:
    """A one-sided sign-flip test on the starts that both played.

    If neither is better, each episode's gain could as well have had the other sign. So flip signs
    at random, and count how often the total is then as high as the real one.
    """
    rng = np.random.default_rng(0)
    change_in_total = np.zeros(DRAWS)
    for ours, theirs in zip(score.returns, other.returns, strict=False):
        if abs(ours - theirs) > ROUNDING * abs(ours):
            change_in_total -= (ours - theirs) * rng.integers(2, size=DRAWS)
    return bool(np.mean(change_in_total >= 0) < LEVEL)


def unbeaten(score: Score, baselines: dict[str, Score]) -> tuple[list[str], list[str]]:
    """The names of the baselines that are clearly better than `score`, and of those too close."""
    better = [name for name, other in baselines.items() if clearly_better(other, score)]
    beaten = [name for name, other in baselines.items() if clearly_better(score, other)]
    return better, [name for name in baselines if name not in better + beaten]


def same_starts(score: Score, baselines: dict[str, Score]) -> bool:
    return all(other.starts == score.starts for other in baselines.values())


def score_line(score: Score) -> str:
    count = len(score.returns)
    error = float(f"{score.standard_error:.2g}")
    line = f"Score: {score.mean:.5g}"
    line += f" ± {error:g} over {count} episodes" if count > 1 else " in 1 episode"
    if score.lengths:  # a run that finished in format 1 or 2 has only its returns
        line += f" of {fmean(score.lengths):.0f} steps, {fmean(score.terminated):.0%} terminated"
    return line


def comparison_line(score: Score, baselines: dict[str, Score]) -> str:
    """One of three outcomes. The baseline that the policy does worst against decides it."""

    def listed(names: Iterable[str]) -> str:
        *others, last = (f"{described(name)} ({baselines[name].mean:.5g})" for name in names)
        return f"{', '.join(others)} and {last}" if others else last

    better, too_close = unbeaten(score, baselines)
    if better:
        line = f"Clearly worse than {listed(better)}"
    elif too_close:
        line = f"Too close to say whether it is better than {listed(too_close)}"
    else:
        line = f"Clearly better than {listed(baselines)}"
    line += ", on the same starts" if same_starts(score, baselines) else ", on different starts"
    if len(score.returns) < FEWEST_EPISODES:
        line += f". A clear outcome needs {FEWEST_EPISODES} episodes"
    if others := [name for name in baselines if name not in (better or too_close or baselines)]:
        line += f". Also scored: {listed(others)}"
    return line


def summary(journal: Journal) -> Iterator[str]:
    if score := journal.handed_back:
        yield score_line(score)
        if journal.rivals:
            yield comparison_line(score, journal.rivals)


def still_rising(journal: Journal) -> bool:
    """Whether the end of the run gave a clear gain, of over a twentieth of the whole gain."""
    if not ((score := journal.final) and journal.baselines):
        return False
    steps = journal.evaluated
    earlier = [x for step, x in journal.scores if x.returns and EARLIEST <= step / steps <= LATEST]
    if not earlier:
        return False
    whole_gain = score.mean - max(other.mean for other in journal.baselines.values())
    last_gain = fmean(x - y for x, y in zip(score.returns, earlier[-1].returns, strict=False))
    return clearly_better(score, earlier[-1]) and last_gain > NEGLIGIBLE * whole_gain > 0
