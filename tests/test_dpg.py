"""The linear family learns, and the theorems hold. Tolerances are multiples of standard errors."""

from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from experiments import bandit, dpg, limit, theorem

GAMMA = 0.5
B = np.array([[1, 0.5], [0, 1]])


class LinearQuadratic:
    """s′ = s + Ba and r = −|s|² − |a|² + noise, in two coupled dimensions."""

    def __init__(self, length):
        self.length = length

    def reset(self, seed=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.s, self.t = self.rng.uniform(-2, 2, 2), 0
        return self.s, {}

    def step(self, a):
        r = -self.s.dot(self.s) - a.dot(a) + self.rng.normal(0, 3)
        self.s, self.t = self.s + B.dot(a), self.t + 1
        return self.s, r, False, self.t == self.length, {}


def features(s):
    x, y = s.tolist()
    return dpg.State(s, np.array([1, x * x, x * y, y * y]))


def best_theta():
    """From the Riccati equation, for V(s) = −sᵀPs."""
    P = np.eye(2)
    for _ in range(200):
        K = -np.linalg.solve(np.eye(2) + GAMMA * B.T @ P @ B, GAMMA * B.T @ P)
        P = np.eye(2) + K.T @ K + GAMMA * (np.eye(2) + B @ K).T @ P @ (np.eye(2) + B @ K)
    return K.T


def standard_errors_off(samples, truth):
    """The largest distance of the samples' mean from the truth, in standard errors."""
    error = np.std(samples, axis=0, ddof=1) / np.sqrt(len(samples))
    return np.max(np.abs(np.mean(samples, axis=0) - truth) / error)


@pytest.mark.parametrize(
    ("kind", "steps", "sigma", "rates"),
    [
        (dpg.Reinforce, 12_000, 1, (4e-4, 0)),
        (dpg.ActorCritic, 6000, 1, (5e-4, 1e-2)),
        (dpg.OffPAC, 6000, 0.7, (3e-4, 6e-3)),
        (dpg.DeterministicSarsa, 6000, 1, (5e-4, 7e-3)),
        (dpg.DeterministicQ, 6000, 1, (6e-4, 4e-3)),
        (dpg.CopdacQ, 6000, 1, (5e-4, 1e-2)),
    ],
)
@pytest.mark.slow
def test_each_method_reaches_the_known_optimum_from_doing_nothing(kind, steps, sigma, rates):
    length = 6 if kind is dpg.Reinforce else 2  # only Reinforce needs to see the whole return
    thetas = []
    for seed in range(8):
        learner = kind(features(np.zeros(2)), 2, sigma, GAMMA)
        dpg.run(learner, LinearQuadratic(length), features, steps, *rates, seed)
        thetas.append(learner.theta)
    assert standard_errors_off(thetas, best_theta()) < 4.5  # Student's t, 7 degrees: p ≈ 0.003
    assert standard_errors_off(thetas, 0) > 15  # so the errors are too small to excuse a failure


# A one-step problem, r = −(a − 2s)², for s uniform on (0, 2) and a ~ N(θᵀφ(s), σ²).

THETA, SIGMA = np.array([[0.5], [-1.0]]), 0.5
TRUE_GRADIENT = [5, 7]  # E[−2 (μ − 2s) φ] for φ = (1, s), with E[s] = 1 and E[s²] = 4/3


def one_step_samples(act, count, rng):
    for x in rng.uniform(0, 2, count):
        s = dpg.State(np.array([1, x]), np.ones(1))
        a = act(s, rng)
        yield dpg.Step(s, a, -((a[0] - 2 * x) ** 2), s, a, 0, True)


def learner_at_theta(kind):
    learner = kind(dpg.State(np.ones(2), np.ones(1)), 1, SIGMA, GAMMA)
    learner.theta[:] = THETA
    return learner


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_compatible_critic_gives_the_true_gradient_and_an_incompatible_one_does_not(
    deterministic,
):
    rng, compatible, incompatible = np.random.default_rng(0), [], []
    for _ in range(20):
        steps = list(one_step_samples(learner_at_theta(dpg.CopdacQ).act, 500, rng))
        r, phi = np.array([t.r for t in steps]), np.array([t.s.phi for t in steps])
        psi = np.array([dpg.score(THETA, t.s, t.a, SIGMA).ravel() for t in steps])
        for results, kept in (compatible, [0, 1]), (incompatible, [0]):  # [0] drops a feature
            if deterministic:  # Q = (a − μ) φᵀw, so ∇aQ = φᵀw
                w = dpg.fit_critic(SIGMA**2 * psi[:, kept], r)
                results.append(phi.T @ (phi[:, kept] @ w) / len(r))
            else:
                results.append(psi.T @ (psi[:, kept] @ dpg.fit_critic(psi[:, kept], r)) / len(r))
    assert standard_errors_off(compatible, TRUE_GRADIENT) < 4
    assert standard_errors_off(incompatible, TRUE_GRADIENT) > 8


def test_dropping_the_importance_ratio_biases_both_off_policy_updates():
    class Uncorrected(dpg.OffPAC):
        def ratio(self, s, a):
            return 1.0

    def updates(kind):
        learner = learner_at_theta(kind)
        for t in one_step_samples(learner.act, 20_000, np.random.default_rng(0)):
            learner.learn(t, 1, 1)
            yield [*(learner.theta - THETA).ravel(), learner.v[0]]
            learner.theta[:], learner.v[:] = THETA, 0

    truth = np.array([*TRUE_GRADIENT, -(9.25 + SIGMA**2)])  # the last is V = −E[(μ − 2s)²] − σ²
    corrected, uncorrected = (
        np.array(list(updates(dpg.OffPAC))),
        np.array(list(updates(Uncorrected))),
    )
    assert standard_errors_off(corrected, truth) < 4
    assert standard_errors_off(uncorrected[:, :2], truth[:2]) > 8
    assert standard_errors_off(uncorrected[:, 2], truth[2]) > 4


def test_the_stochastic_actor_critic_against_worked_values():
    learner = learner_at_theta(dpg.ActorCritic)
    learner.w[:], learner.v[:] = [[1], [0]], 3
    s, before = dpg.State(np.array([1.0, 2]), np.ones(1)), deepcopy(learner)
    learner.learn(dpg.Step(s, np.array([-1.0]), 10, s, None, 0.5, False), 0.1, 0.01)
    psi, delta = np.array([[2], [4]]), 10 + 0.5 * 3 - (2 + 3)  # μ = −1.5, and ψ·w = 2
    assert_allclose(learner.theta - before.theta, 0.1 * 2 * psi)
    assert_allclose(learner.w - before.w, 0.01 * delta * psi)
    assert_allclose(learner.v - before.v, 0.01 * delta)


@pytest.mark.parametrize(("terminated", "discount"), [(True, 0), (False, GAMMA)])
def test_the_loop_passes_on_the_next_action_and_bootstraps_through_time_limits(
    terminated, discount
):
    class Short(LinearQuadratic):
        def step(self, a):
            s, r, _, over, _ = super().step(a)
            return s, r, terminated and over, over, {}

    learner, seen = dpg.Learner(features(np.zeros(2)), 2, 1, GAMMA), []
    learner.learn = lambda t, *rates: seen.append(t)
    returns = dpg.run(learner, Short(2), features, 3, 0, 0, seed=0)
    assert seen[0].a2 is seen[1].a
    assert [t.discount for t in seen] == [GAMMA, discount, GAMMA]
    assert returns == [seen[0].r + seen[1].r]


@given(k=st.floats(-1, 1), gamma=st.floats(0, 0.95))
def test_the_deterministic_policy_gradient_theorem(k, gamma):
    exact = theorem.closed_form(k, gamma)
    assert theorem.finite_difference(k, gamma) == pytest.approx(exact, abs=1e-7)
    assert theorem.theorem_sum(k, gamma) == pytest.approx(exact, abs=1e-7)


def test_the_stochastic_gradient_tends_to_the_deterministic_one():
    wide, narrow = (limit.estimates(s, 10_000, np.random.default_rng(0)) for s in (0.5, 0.001))
    for name in wide:
        assert standard_errors_off(wide[name], limit.exact_gradient(0.5)) < 4
        assert standard_errors_off(wide[name], -3.16337) > 8
        assert standard_errors_off(narrow[name], -3.16337) < 4
    plain, baseline, deterministic = (np.var(values) for values in narrow.values())
    assert plain > 100 * baseline > 10_000 * deterministic


def test_in_the_bandit_the_deterministic_actor_leads_the_whole_q_but_not_a_baseline():
    deterministic, whole, baseline = (
        bandit.learn(method, 10, *choice, narrowest=0.01, pulls=10_000, seed=0)[-1]
        for method, choice in zip(bandit.METHODS, bandit.SWEPT[0.01, 10], strict=True)
    )
    assert 100 * deterministic < whole < 5  # from about 90
    assert 0.01 < baseline / deterministic < 5


def test_at_unit_width_the_stochastic_actor_critic_and_copdac_differ_only_in_the_actor():
    one, other = learner_at_theta(dpg.ActorCritic), learner_at_theta(dpg.CopdacQ)
    (step,) = one_step_samples(one.act, 1, np.random.default_rng(0))
    for learner in one, other:
        learner.sigma, learner.w[:] = 1, [[1], [2]]
        learner.learn(step, 0.1, 0.1)
    assert_allclose([*one.w.ravel(), *one.v], [*other.w.ravel(), *other.v])
    epsilon = step.a - dpg.mu(THETA, step.s)
    assert_allclose(one.theta - THETA, epsilon**2 * (other.theta - THETA))
