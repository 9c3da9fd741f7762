"""When a run scores its policy, and how many steps of the environment that will take."""

import itertools
import math

from ddpg_tools.config import Config
from ddpg_tools.scoring import EPISODES, is_enough_by_default

EPISODES_BETWEEN_SCORES = 40  # by default, at least this many training episodes separate two scores
# To say whether the score is still rising, a run needs one from between these shares of its steps.
EARLIEST, LATEST = 0.4, 0.85
LAST_CHANCE = 0.6  # a run that has no such score yet is scored from here on


def tenths(config: Config, earlier: int, step: int) -> int:
    """How many tenths of the run have ended between the two steps."""
    tenth = max(1, config.steps // 10)
    return step // tenth - earlier // tenth


def due_by_default(config: Config, step: int, scored_at: int, episodes_since: int) -> bool:
    """Whether to score at `step`, which ends the first episode after a tenth of the run."""
    if episodes_since >= EPISODES_BETWEEN_SCORES:
        return True
    return scored_at < EARLIEST * config.steps and LAST_CHANCE <= step / config.steps <= LATEST


def scores_in_training(config: Config, first_step: int, length: int) -> int:
    """How many scores come before the final one, if every episode has this length."""
    last_end = (config.steps - 1) // length * length
    if every := config.eval_every:
        return max(0, min(last_end // x - first_step // x for x in (every, length)))
    if every == 0:
        return 0
    count, scored_at = 0, first_step
    tenth = max(1, config.steps // 10)
    ends = {math.ceil(step / length) * length for step in range(tenth, config.steps, tenth)}
    for step in sorted(end for end in ends if first_step < end <= last_end):
        if due_by_default(config, step, scored_at, (step - scored_at) // length):
            count += 1
            scored_at = step
    return count


def default_episodes(length: int, final: bool) -> int:
    """How many episodes a default score plays, if each has this length. 0 means not known."""
    if not length:
        return EPISODES
    return next(n for n in itertools.count(1) if is_enough_by_default(n, n * length, final))


def plan(config: Config, first_step: int, length: int, scored_length: int, controllers: int) -> str:
    """The steps that are left. The final score has this many `controllers`, with the policy.

    The two lengths are those of a training episode and of a scored one, or 0 if not known.
    """
    training = config.steps - first_step
    if not config.scores_at_all:
        return f"It will take {training:,} steps of the environment, and none to score"
    in_training = config.eval_episodes or default_episodes(scored_length, final=False)
    final = config.final_episodes or config.eval_episodes or default_episodes(scored_length, True)
    episodes = controllers * final if config.scores_at_the_end else 0
    if length:
        episodes += scores_in_training(config, first_step, length) * in_training
    if not (length and scored_length):
        count = f"at least {episodes}" if episodes else "some"
        return (
            f"It will take {training:,} steps to train, and {count} episodes to score, "
            "whose length is not yet known"
        )
    scoring = episodes * scored_length
    return (
        f"It will take {training + scoring:,} steps of the environment: {training:,} to train, and "
        f"{scoring:,} to score, if a scored episode lasts {scored_length:,}"
    )
