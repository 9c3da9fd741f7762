"""Forward passes, Adam and Polyak averaging. The backward passes are in test_gradients.py."""

import pickle
from copy import copy, deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ddpg_additions.layer_norm import with_layer_norm
from nn import Adam, Dense, LayerNorm, Network, ReLU, Tanh, mlp, polyak


def network(sizes=(3, 5, 2), **options):
    return Network(mlp(sizes, np.random.default_rng(0), **options))


def test_forward_pass_against_a_worked_example():
    net = network([2, 2, 1])
    net.params[:] = [1, 2, 0.5, -1, 1, -4, 3, 10, -1]  # three units: two weights and a bias each
    # hidden = relu([1 + 4 + 0.5, −1 + 2 − 4]) = [5.5, 0], and the output is 3 × 5.5 − 1
    assert net(np.float32([[1], [2]])).item() == 15.5


def test_tanh():
    assert_allclose(Tanh().forward(np.array([[0, np.log(2), -50]]))[0], [[0, 0.6, -1]])


def test_relu_has_slope_zero_at_its_kink():
    _, tape = ReLU().forward(np.array([[-1.0, 0.0, 1.0]]))
    assert_array_equal(ReLU().backward(tape, np.ones((1, 3))), [[0, 0, 1]])


def test_layer_norm_standardises_each_example_by_itself():
    y, _ = LayerNorm().forward(np.array([[1.0, -50.0], [3.0, 10.0]]))
    assert_allclose(y, [[-1, -1], [1, 1]], rtol=1e-4)


def test_initial_weights_fill_the_papers_ranges():
    first, _, last = network([400, 100, 50], last_limit=3e-3).layers
    for layer, limit in [(first, 1 / 20), (last, 3e-3)]:
        (W,) = layer.params
        assert_allclose([W.min(), W.max()], [-limit, limit], rtol=0.01)


def test_a_second_call_does_not_disturb_the_first_ones_gradient():
    net, x, dy = network(), np.float32([[1], [2], [3]]), np.float32([[1], [-1]])
    _, tape = net.forward(x)
    before = net.param_gradient(tape, dy)
    net.param_gradient(net.forward(-x)[1], 2 * dy)
    assert_array_equal(net.param_gradient(tape, dy), before)


COPIES = [
    copy,
    deepcopy,
    lambda n: pickle.loads(pickle.dumps(n)),
    lambda n: Network(n.layers, "f8"),
]


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_is_independent_and_both_follow_their_own_vectors(duplicate):
    net, x = network(), np.float32([[1], [2], [3]])
    twin = duplicate(net)
    assert_allclose(twin(x), net(x), rtol=1e-6)
    twin.params[:] = 0
    assert not twin(x).any()
    assert net(x).all()
    net.params[:] = 0
    assert not net(x).any()


def test_a_network_shows_its_layers():
    assert repr(with_layer_norm(network())) == "Dense[5, 4] → LayerNorm → ReLU → Dense[2, 6]"


def test_float32_stays_float32():
    net = with_layer_norm(network())
    y, tape = net.forward(np.ones((3, 4), np.float32))
    assert y.dtype == net.param_gradient(tape, y).dtype == net.input_gradient(tape, y).dtype == "f4"


def test_adam_against_worked_values():
    x = np.array([1.0])
    adam = Adam(x)
    adam.step(x, np.array([2.0]), lr=0.1)  # m̂ = 2 and v̂ = 4, so the step is lr
    assert x[0] == pytest.approx(0.9)
    adam.step(x, np.array([-1.0]), lr=0.1)  # m̂ = 0.08 / 0.19 and v̂ = 0.004996 / 0.001999
    assert x[0] == pytest.approx(0.9 - 0.1 * 0.4210526 / 1.5809015)


@given(seed=st.integers(0, 2**32), size=st.sampled_from([1e-9, 1e-3, 1e3]))
def test_adam_against_the_papers_algorithm(seed, size):
    x, expected, m, v = np.zeros((4, 3))
    adam = Adam(x)
    for t, g in enumerate(np.random.default_rng(seed).normal(0, size, (120, 3)), 1):
        adam.step(x, g, lr=0.01)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        expected = expected - 0.01 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    assert_allclose(x, expected, atol=1e-10)


def test_adams_moments_never_turn_subnormal_behind_a_dead_unit():
    x = np.ones(1, np.float32)
    adam = Adam(x)
    for t in range(1200):
        adam.step(x, np.float32([t == 0]), lr=1e-3)
        assert adam.m[0] == 0 or adam.m[0] >= np.finfo(np.float32).tiny


def test_decaying_weights_and_their_targets_never_turn_subnormal():
    x, target = np.ones((2, 1), np.float32)
    adam = Adam(x)
    for _ in range(2000):
        x *= 0.91
        adam.step(x, np.float32([0]), lr=0.1)
        polyak(target, x, 0.5)
        assert min(x[0], target[0]) >= np.finfo(np.float32).tiny
    assert x[0] < 1e-14


@given(tau=st.floats(0, 1), times=st.integers(1, 20))
def test_polyak_closes_the_gap_by_tau_each_time(tau, times):
    target, online = np.array([4.0, -2.0, 7.0]), np.array([1.0, 3.0, 7.0])
    for _ in range(times):
        polyak(target, online, tau)
    assert_array_equal(online, [1, 3, 7])
    assert_allclose(target - online, (1 - tau) ** times * np.array([3, -5, 0]), atol=1e-12)


def test_a_limit_of_zero_gives_zeros():
    assert not Dense(3, 2, np.random.default_rng(0), limit=0).params[0].any()
