"""The checker can fail: it catches each planted error, and it knows a kink when it meets one."""

import numpy as np
import pytest

from ddpg_np import actor_gradient, join
from nn import ReLU, Tanh
from tests.gradcheck import Unmeasurable, check_gradient, check_layer
from tests.test_gradients import Case


def check_actor(spoil):
    case = Case(m=4, obs_dim=3, act_dim=2, hidden=[5], layer_norm=False, seed=1)
    actor, critic, s = case.actor(), case.critic(), case.s
    claimed = spoil(actor_gradient(actor, critic, s))
    check_gradient("planted", claimed, lambda: -critic(join(s, actor(s))).mean(), actor.params)


PLANTED = {
    "a flipped sign": lambda grad: -grad,
    "a missing 1/m": lambda grad: 4 * grad,
    "1/m applied twice": lambda grad: grad / 4,
    "a scale that is 0.1% off": lambda grad: 1.001 * grad,
    "a forgotten bias": lambda grad: np.append(grad[:-1], 0),
    "no gradient at all": np.zeros_like,
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_error_is_caught(name):
    with pytest.raises(AssertionError, match="relative error"):
        check_actor(PLANTED[name])


def test_a_missing_tanh_derivative_is_caught(monkeypatch):
    monkeypatch.setattr(Tanh, "backward", lambda self, y, dy: dy)
    with pytest.raises(AssertionError, match="relative error"):
        check_actor(lambda grad: grad)


def test_the_same_case_passes_with_nothing_planted(monkeypatch):
    monkeypatch.setattr("tests.gradcheck.WORST", passed := {})
    check_actor(lambda grad: grad)
    assert passed["planted"][1] < 1e-6


def test_a_nan_is_caught():
    with pytest.raises(AssertionError, match="not finite"):
        check_actor(lambda grad: grad * np.nan)


def test_a_point_on_a_kink_is_neither_passed_nor_failed():
    with pytest.raises(Unmeasurable, match="kink"):
        check_layer(ReLU(), np.array([[1.0, 1e-8]]), np.ones((1, 2)))
