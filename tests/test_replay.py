"""The ring buffer, against a plain list."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ddpg_additions.recency import draw_recent
from ddpg_additions.value_scale import discounted_returns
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
    agent.actor.params[:] = 0  # so that every stored action is the actor's own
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


def test_an_n_step_transition_stops_before_a_noisy_action():
    agent = Agent(1, [-1], [1])
    agent.actor.params[:] = 0
    for t, a in enumerate([0.9, 0.1, -0.15, 0.25, 0, 0]):
        agent.remember([t], [a], 1, [t + 1], False, False)
    assert agent.replay.n_step_batch(np.arange(6), 3, 1)[0].r.tolist() == [[3, 2, 1, 3, 2, 1]]


@pytest.mark.parametrize("power", [0, 1, 3])
@pytest.mark.parametrize("count", [4, 10, 13])
def test_newer_rows_are_drawn_more_often_in_a_full_ring_too(power, count):
    replay = Replay(10, 1, 1)
    for i in range(count):
        replay.add([i], [0], 0, [0], False)
    drawn = replay.s[draw_recent(replay, 100_000, power, np.random.default_rng(0)), 0].astype(int)
    size = len(replay)
    shares = np.diff((np.arange(size + 1) / size) ** (1 + power))
    assert_allclose(np.bincount(drawn - (count - size)) / 100_000, shares, atol=0.005)


def test_half_of_a_batch_is_uniform():
    replay = Replay(2, 1, 1)
    for i in range(2):
        replay.add([i], [0], 0, [0], False)
    rows = draw_recent(replay, 100_000, 3, np.random.default_rng(0), half_uniform=True)
    assert np.mean(rows == 0) == pytest.approx((0.5**4 + 0.5) / 2, abs=0.005)


def test_returns_stop_at_a_termination_and_go_on_past_a_time_limit_in_a_full_ring():
    agent = Agent(1, [-1], [1], Settings(buffer_size=4))
    for t, (r, ends) in enumerate([(9, 0), (9, 0), (1, 0), (2, 1), (4, 0), (8, 2)]):
        agent.remember([t], [0], r, [t + 1], ends == 1, ends == 2)
    later = 3 / (1 - 0.5 * 0.75)  # the median reward, where one step in four terminates
    expected = [1 + 0.5 * 2, 2, 4 + 0.5 * (8 + 0.5 * later), 8 + 0.5 * later]
    rewards, rows = agent.replay.r[:, 0], np.array([2, 3, 0, 1])
    assert_allclose(discounted_returns(agent.replay, rewards, rows, 0.5), expected)


def test_an_episodes_start_is_found_in_a_full_ring_too():
    agent = Agent(1, [-1], [1], Settings(buffer_size=6))
    for t in range(8):
        agent.remember([t], [0], 0, [t + 1], False, t == 3)
    assert agent.replay.s[agent.replay.episode_starts(np.array([0, 1, 5])), 0].tolist() == [4, 4, 4]


def test_the_buffer_is_no_larger_than_the_run_can_fill():
    assert len(Agent(3, [-1], [1], Settings(steps=700)).replay.s) == 700
    assert len(Agent(3, [-1], [1], Settings(steps=700, buffer_size=50)).replay.s) == 50
