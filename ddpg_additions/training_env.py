"""The environment as the training loop sees it: seeded, checked, and able to resume."""

import json
from typing import Any

import numpy as np

from ddpg_additions.agent import Agent
from ddpg_io import prefix_errors
from ddpg_io.stepping import CheckedEnv, Outcome
from nn import Array

FIRST_SEED = 2**30  # training's seeds lie between this and twice this, far from those of scoring


class TrainingEnv:
    """A wrapper with Gymnasium's `reset` and `step`. Other attributes are the environment's."""

    def __init__(self, env: Any, agent: Agent) -> None:
        self.env = env
        self.agent = agent
        self.checked = CheckedEnv(env, agent.spaces)
        self.just_evaluated = False  # a run sets this after it has scored the policy

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self) -> tuple[Array, dict[str, Any]]:
        """Start an episode. As Gymnasium asks, only the first one is seeded.

        After a resume, or an evaluation in the same object, the environment is seeded again. Its
        generator then goes back to the saved state, so that training continues as it would have.
        """
        saved_state = self.agent.env_random_state
        self.agent.env_random_state = ""
        self.agent.episode_steps = 0  # the last episode may have been broken off
        just_evaluated, self.just_evaluated = self.just_evaluated, False
        with prefix_errors(self.step_under_way):
            if self.checked.was_last_to_reset():
                s, info = self.checked.reset(None)
                if not (just_evaluated and self.is_first_repeated_start(s)):
                    return s, info
            start = self.checked.reset(self.next_seed())
            if restore_random_state(self.env, saved_state):
                return self.checked.reset(None)
            return start

    def is_first_repeated_start(self, s: Array) -> bool:
        """Whether s is the first training start to repeat an earlier one.

        Right after scoring, that means that the training and scoring environments share a random
        generator. Scoring always leaves it in the same state, so training would repeat itself.
        """
        starts = self.agent.replay.starting_states()
        # Ignore a repeat of the very first start: it means that the scenarios come in a cycle.
        if not (starts[1:] == s.astype(np.float32)).all(axis=1).any():
            return False
        return len(np.unique(starts, axis=0)) == len(starts) > 1

    def step(self, action: Array) -> Outcome:
        with prefix_errors(self.step_under_way):
            s2, r, terminated, truncated, info = self.checked.step(action)
        if terminated or truncated:
            self.agent.env_random_state = random_state(self.env)
        return s2, r, terminated, truncated, info

    def next_seed(self) -> int:
        offset = int(np.random.default_rng([self.agent.seed, 3]).integers(FIRST_SEED))
        return FIRST_SEED + (offset + self.agent.steps) % FIRST_SEED

    def step_under_way(self) -> str:
        return f"step {self.agent.steps + 1}"


def random_state(env: Any) -> str:
    """The state of the environment's `np_random` as JSON, or "" if it is not NumPy's."""
    rng = getattr(env, "np_random", None)
    if isinstance(rng, np.random.RandomState):  # as in dm_control
        return json.dumps(rng.get_state(legacy=False), default=np.ndarray.tolist)
    if isinstance(rng, np.random.Generator):
        return json.dumps(rng.bit_generator.state, default=np.ndarray.tolist)
    return ""


def restore_random_state(env: Any, state: str) -> bool:
    """The reverse of `random_state`. Return whether there was a state to restore."""
    rng = getattr(env, "np_random", None)
    if state and isinstance(rng, np.random.RandomState):
        rng.set_state(json.loads(state))
        return True
    if state and isinstance(rng, np.random.Generator):
        rng.bit_generator.state = json.loads(state)
        return True
    return False
