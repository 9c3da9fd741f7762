"""A task that is given as a model, and its best controller by dynamic programming on a grid."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from nn import Array

Range = tuple[float, float]
POINTS = {1: 401, 2: 81}  # of the grid along each axis, by the number of axes
ACTIONS, FINE_ACTIONS = 41, 201  # that are tried on the grid, and when acting
SHOCKS, CHANCES = np.polynomial.hermite_e.hermegauss(5)  # stand in for a normal distribution


@dataclass
class Model(gym.Env[Any, Any]):
    """`move(*state, action, shock)` gives (*next state, reward), for numbers or for arrays."""

    move: Callable[..., Sequence[Any]]
    limits: Sequence[Range]  # within which the state is held
    starts: Sequence[Range]
    actions: Range
    random: bool = False  # whether `move` uses its shock, which is standard normal
    length: int = 100

    def __post_init__(self) -> None:
        self.low, self.high = np.array(self.limits, float).T
        self.observation_space = gym.spaces.Box(self.low, self.high, dtype=np.float64)
        self.action_space = gym.spaces.Box(*self.actions, (1,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.s, self.t = self.np_random.uniform(*np.array(self.starts).T), 0
        return self.s, {}

    def step(self, action: Any) -> Any:
        *s, r = self.move(*self.s, action[0], self.np_random.normal())
        self.s, self.t = np.clip(s, self.low, self.high), self.t + 1
        return self.s, float(r), False, self.t == self.length, {}

    def outcomes(self, states: Array, actions: Array) -> tuple[Array, Array, Array]:
        """For each state and action: the mean reward, and the grid points that follow, weighted."""
        shocks, chances = (SHOCKS, CHANCES / CHANCES.sum()) if self.random else np.c_[[0.0, 1.0]]
        *after, r = np.broadcast_arrays(
            *self.move(*states[..., None, None], actions[:, None], shocks)
        )
        n = POINTS[len(after)]
        places = (np.stack(after, -1) - self.low) / (self.high - self.low) * (n - 1)
        below, part = np.divmod(places.clip(0, n - 1 - 1e-9), 1)
        corners = np.array(list(itertools.product([0, 1], repeat=len(after))))
        points = (below[..., None, :].astype(int) + corners) @ n ** np.arange(len(after))[::-1]
        weights = np.where(corners, part[..., None, :], 1 - part[..., None, :]).prod(axis=-1)
        shape = *r.shape[:2], -1
        return r @ chances, points.reshape(shape), (weights * chances[:, None]).reshape(shape)

    def controllers(self) -> Iterator[Callable[[Array], float]]:
        """The best controllers for views of 1, 2, 4, … steps ahead, up to the episode's length.

        Like the agent, they do not see the clock. Episodes end, so the longest may not score best.
        """
        axes = [np.linspace(*limits, POINTS[len(self.limits)]) for limits in self.limits]
        states = np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1))
        r, points, weights = self.outcomes(states, np.linspace(*self.actions, ACTIONS))
        values = np.zeros(states.shape[1])  # the best sum of `view` rewards, from each point
        for view in range(1, self.length + 1):
            values = (r + np.einsum("sap,sap->sa", values[points], weights)).max(axis=1)
            if view.bit_count() == 1 or view == self.length:
                yield partial(self.best_action, values)

    def best_action(self, values: Array, s: Array) -> float:
        actions = np.linspace(*self.actions, FINE_ACTIONS)
        r, points, weights = self.outcomes(s[:, None], actions)
        return actions[np.argmax(r + (values[points] * weights).sum(axis=-1))]
