"""Scoring a run's policy, and its baselines on the same starts."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass

import numpy as np

from ddpg_np import Agent, Policy, Step
from ddpg_tools.baselines import default_baselines, described
from ddpg_tools.config import Config
from ddpg_tools.environment import Environment
from ddpg_tools.journal import Journal
from ddpg_tools.replayed import replayed_inputs
from ddpg_tools.scoring import Controller, Score, play
from nn import Array

OBSERVATIONS_KEPT = 2000  # of the latest score, to look for replayed data in


@dataclass
class Judge:
    config: Config
    env: Environment  # the training environment itself, if there is no other instance
    baseline: Controller | None  # the user's own
    missing_baseline: str = ""  # why the one that the run recorded is not here
    start: Policy | None = None  # the policy that the run fine-tunes
    after_each_step: Callable[[], None] = lambda: None

    def score(self, controller: Controller, episodes: int | None, final: bool = True) -> Score:
        self.observations: list[Array] = []

        def watch(episode: int, step: Step) -> None:
            if len(self.observations) < OBSERVATIONS_KEPT:
                self.observations.append(step.s)
            self.after_each_step()

        return play(controller, self.env, episodes, 0, watch, extend_short_episodes=final)

    def controllers_at_the_end(self, first_step: int) -> int:
        """How many get a final score: the policy, its baselines, and any start not yet scored."""
        baselines = 2 if self.baseline is None else 1
        return 1 + baselines + (self.start is not None and first_step == 0)

    def compare(self, agent: Agent, score: Score, journal: Journal) -> None:
        """Put into `journal` all that the verdict needs beside `score`, which was just played."""
        held_out = self.config.has_eval_env
        observations = np.array(self.observations)
        journal.replayed_inputs = [] if held_out else replayed_inputs(observations, agent.replay)
        journal.baselines = {}
        journal.failures = [self.missing_baseline] if self.missing_baseline else []
        episodes = len(score.returns)

        def add(name: str, controller: Controller) -> None:
            try:
                journal.baselines[name] = self.score(controller, episodes)
            except Exception as error:  # a simulator may not survive actions that no policy takes
                cause = f"there is no score for {described(name)}, which failed: {error!r}"
                journal.failures.append(cause)

        if agent.fine_tuning.active and self.start is None:
            journal.failures.append("start.npz is missing, so the starting policy has no score")
        if self.start is not None:
            first = journal.score_at(0)
            if first and len(first.returns) == episodes:
                journal.baselines["start"] = first
            else:
                add("start", self.start)
        if self.baseline is not None:
            add("baseline", self.baseline)
        if "baseline" not in journal.baselines:
            start = journal.baselines.get("start")
            handed_back = start if start and start.mean > score.mean else score
            for name, controller in default_baselines(agent, handed_back).items():
                add(name, controller)

    def to_hand_back(self, agent: Agent, journal: Journal) -> Agent:
        """`agent`, or a copy that acts as the starting policy does, if that scored higher."""
        if self.start is None or not journal.start_is_better:
            return agent
        reverted = copy(agent)
        for name in "actor", "critic", "scale", "value":
            setattr(reverted, name, deepcopy(getattr(self.start, name)))
        return reverted
