"""The ring buffer, against a plain list."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ddpg_np import Agent, Settings
from replay import Replay


@given(capacity=st.integers(1, 8), count=st.integers(1, 30))
def test_samples_are_exactly_the_newest_transitions(capacity, count):
    replay, model = Replay(capacity, obs_dim=2, act_dim=1), []
    for i in range(count):
        replay.add([i, -i], [i + 0.25], i + 0.5, [i + 1, i + 2], i % 3 == 0)
        model.append((i, -i, i + 0.25, i + 0.5, i + 1, i + 2, i % 3 == 0))
    batch = replay.batch(replay.draw(300, np.random.default_rng(0)))
    assert len(replay) == len(model[-capacity:])
    assert set(map(tuple, np.vstack(batch).T.tolist())) == set(model[-capacity:])
    assert [field.shape for field in batch] == [(n, 300) for n in (2, 1, 1, 2, 1)]


def test_sampling_is_uniform():
    replay = Replay(100, 1, 1)
    for i in range(10):
        replay.add([i], [0], 0, [0], False)
    counts = np.bincount(replay.draw(100_000, np.random.default_rng(0)))
    assert np.abs(counts - 10_000).max() < 4 * np.sqrt(100_000 * 0.1 * 0.9)


@given(
    n=st.integers(1, 5),
    capacity=st.integers(1, 12),
    episodes=st.lists(st.tuples(st.integers(1, 7), st.booleans()), min_size=1, max_size=4),
)
def test_n_step_transitions_stop_at_their_episodes_end(n, capacity, episodes):
    agent = Agent(1, [-1], [1], Settings(n_step=n, buffer_size=capacity, gamma=0.5, hidden=()))
    model, start = [], 0
    for length, terminates in episodes:
        end = start + length
        for t in range(start, end):  # at time t the state is t and the reward is t + 1
            last = t == end - 1
            agent.remember([t], [0], t + 1, [t + 1], last and terminates, last and not terminates)
            k = min(n, end - t)
            r = sum(0.5**i * (t + i + 1) for i in range(k))
            model.append([t, 0, r, t + k, terminates and t + k == end, 0.5**k])
        start = end + 100
    batch, discount = agent.replay.n_step_batch(np.arange(len(agent.replay)), n, 0.5)
    assert_allclose(
        sorted(np.vstack([*batch, discount + 0 * batch.r]).T.tolist()), model[-capacity:]
    )


def test_the_buffer_is_no_larger_than_the_run_can_fill():
    assert len(Agent(3, [-1], [1], Settings(steps=700)).replay.s) == 700
    assert len(Agent(3, [-1], [1], Settings(steps=700, buffer_size=50)).replay.s) == 50
