"""Each experiment runs from its command line. The linear ones' claims are in test_dpg.py."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bench import additions
from ddpg_np import DDPG
from ddpg_tools.errors import DDPGError
from experiments import (
    bandit,
    climb,
    control,
    critic,
    dimension,
    limit,
    maps,
    plain,
    slopes,
    stabilisers,
    theorem,
    update,
)
from nn import Network, mlp
from tests.envs import Toy, train


@pytest.mark.parametrize(
    ("experiment", "arguments", "expected"),
    [
        (theorem, "--gain 0.5 --gamma 0.9", "| -3.16337"),
        (limit, "--episodes 100", "| 0.01 | -3.166"),
        (bandit, "--pulls 200 --seeds 2", "| over baseline |"),
        (slopes, "--updates 10", "| smooth critic |"),
        (additions, "reward-cap --steps 20 --seeds 1", "| without reward cap |"),
        (climb, "", "| 0       | -0.80"),
        (maps, "--steps 20", "Plain DDPG scores -1"),
        (stabilisers, "--steps 20 --seeds 1", "| no target networks"),
        (critic, "--updates 2 --seeds 1", "the actor learning"),
    ],
)
@pytest.mark.slow
def test_a_table_and_if_possible_a_figure(call, experiment, arguments, expected):
    _, out, _ = call(experiment.main, *arguments.split(), "--plot", "figure.png")
    assert expected in out
    assert Path("figure.png").exists() == bool(find_spec("matplotlib"))


@pytest.mark.parametrize(
    ("experiment", "arguments", "expected"),
    [
        (update, "", "| finite differences |"),
        (control, "--steps 300 --ddpg-steps 50 --seeds 1 --episodes 1", "| COPDAC-Q"),
        (dimension, "--runs 5", "| 100 |"),
        (plain, "swing --steps 20 --seeds 1", "| Q at the start |"),
    ],
)
def test_a_table_alone(call, experiment, arguments, expected):
    assert expected in call(experiment.main, *arguments.split())[1]


@pytest.mark.slow
def test_the_plain_class_learns_to_balance_and_values_it_at_one_over_one_minus_gamma():
    score, q = plain.learn("balance", 5000, seed=0)
    assert (score, q) == (20, pytest.approx(1 / (1 - 0.9), abs=0.7))


def test_without_matplotlib_the_table_still_comes(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    _, out, _ = call(theorem.main)
    assert out.count("-3.16337") == 3
    assert ".[plot]" in out


def test_a_gain_with_no_finite_return_is_refused(call):
    with pytest.raises(DDPGError, match="infinite"):
        call(theorem.main, "--gain", 2)


def test_the_worked_update_is_the_agents_own_and_its_three_gradients_agree(capsys):
    worked, ways = update.update()
    out = capsys.readouterr().out
    assert f"{1 + 0.9 * (1 - np.tanh(0.5)):.4f}   2.0000" in out  # y, by hand
    assert f"   {2 - np.tanh(0.75):.4f}\n" in out  # the Q′ that the mask removes is not 0
    first_layer = ways["finite differences"][:4].reshape(2, 2)  # the last dW of the walk back
    assert "\n".join("".join(f"{x:9.4f}" for x in row) for row in first_layer) in out
    for gradient in ways.values():
        assert_allclose(gradient, ways["finite differences"], atol=1e-8)
        assert np.abs(gradient).min() > 0.01
    agent = DDPG(1, [-1], [1], (2,), (2,), 0.9, 0.1, actor_lr=0.1, critic_lr=0.1, warmup=-1)
    networks = [agent.actor, agent.critic, agent.target_actor, agent.target_critic]
    for network, values in zip(networks, [update.THETA, update.W] * 2, strict=True):
        network.params[:] = values
    agent.replay.batch = lambda rows: update.BATCH
    agent.update()
    for ours, theirs in zip(worked, networks, strict=True):
        assert_allclose(ours.params, theirs.params, atol=1e-6)


@pytest.mark.parametrize("variant", stabilisers.VARIANTS)
def test_each_variant_takes_away_the_stabiliser_that_it_names(variant):
    agent = train(Toy, preset="plain", steps=200, **stabilisers.VARIANTS[variant]).policy
    lagging = not np.allclose(agent.target_critic.params, agent.critic.params, atol=1e-6)
    assert lagging != ("no target networks" in variant)
    assert (len(agent.replay) == 200) != ("no replay" in variant)


def test_pendulums_maps_are_in_the_environments_units():
    agent, s = train(preset="plain").policy, [np.cos(1), np.sin(1), -3]
    a = agent.act(s).astype(float)
    slope = (agent.q(s, a + 1e-4) - agent.q(s, a - 1e-4)) / 2e-4
    drawn = maps.pendulum_maps(agent, np.array([1.0]), np.array([-3.0]))
    assert_allclose(np.ravel(drawn), [a[0], agent.q(s, a), slope], rtol=1e-3)


def test_the_true_slope_is_the_linear_quadratic_one():
    gain, actor = (
        np.array([[-0.3, 0.1], [0, -0.2]]),
        Network(mlp([2, 2], np.random.default_rng(0)), "f8"),
    )
    actor.params[:] = np.c_[gain, [0, 0]].ravel()
    closed, p, s = critic.A + critic.B @ gain, np.eye(2), critic.STATES
    for _ in range(300):  # V(s) = −sᵀps
        p = np.eye(2) + gain.T @ gain + critic.GAMMA * closed.T @ p @ closed
    expected = -2 * gain @ s - 2 * critic.GAMMA * critic.B.T @ p @ closed @ s
    assert_allclose(critic.true_slope(actor, s), expected, atol=1e-6)


@pytest.mark.slow
def test_the_critics_slope_comes_to_agree_with_the_true_one():
    early, late = critic.follow(0, [1, 1500], seed=0)
    assert early[0] < 0.5
    assert min(late[:2]) > 0.95


@pytest.mark.parametrize("d", [3, 30])
def test_only_the_stochastic_actor_pays_for_each_dimension(d):
    _, variance, _, _, updates, _ = dimension.measure(d, 400)
    mu, rng = np.linspace(-1, 1, d)[:, None], np.random.default_rng(0)
    estimates = dimension.stochastic(mu.repeat(50_000, axis=1), rng)
    assert_allclose(estimates.mean(axis=1), dimension.deterministic(mu, rng)[:, 0], atol=0.06)
    assert variance == pytest.approx(d + 1, rel=0.1)
    assert updates == pytest.approx(9.2 * (d + 1.5), rel=0.15)
