"""Stages 1 to 9. Each tries its smallest example first, and takes slopes by finite differences."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from homework.compare import expect, hint_on_failure, parts, same
from nn import Array
from replay import Batch
from tests.gradcheck import central_differences

Weights = list[Array]
SIZES = [(1, 1, 1), (1, 1, 2), (2, 2, 3), (3, 2, 5)]  # of a state, an action and a batch
GAMMA, TAU, ACTOR_RATE, CRITIC_RATE = 0.9, 0.1, 0.1, 0.2
BROADCAST = "an (m, m) broadcast: a column or a transposed array met a (1, m) row"
SWAPPED = "a stacked above s: the critic's input is np.vstack([s, a])"


class Example(NamedTuple):
    actor: Weights
    critic: Weights
    target_actor: Weights
    target_critic: Weights
    batch: Batch


def numbers(rng: np.random.Generator, *shape: int) -> Array:
    return rng.choice([-1, 1], shape) * rng.integers(2, 10, shape) / 10


def examples() -> Iterator[Example]:
    """From the smallest up. In each, all four networks respond to every example's input."""
    rng = np.random.default_rng(0)
    for (n, d, m), hidden in zip(SIZES, [[1], [2], [3], [4, 4]], strict=True):
        while True:
            actor, critic, target_actor, target_critic = (
                [numbers(rng, j, i + 1) for i, j in pairwise(sizes)]
                for sizes in [[n, *hidden, d], [n + d, *hidden, 1]] * 2
            )
            s, a, r, s2 = (numbers(rng, rows, m) for rows in (n, d, 1, n))
            inputs = [(actor, s), (target_actor, s2), (actor, s2), (critic, np.vstack([s, a]))]
            for net in critic, target_critic:
                inputs += [(net, np.vstack([x, mu(actor, x)])) for x in (s, s2)]
            inputs.append((target_critic, np.vstack([s2, mu(target_actor, s2)])))
            sums = [output(net[:i], x) for net, x in inputs for i in range(1, len(net))]
            # No ReLU is near its kink, and every layer passes some gradient for every example.
            if all(np.abs(x).min() > 0.005 and (x.max(axis=0) > 0).all() for x in sums):
                break
        terminated = (np.arange(m)[None] % 2).astype(float)
        yield Example(actor, critic, target_actor, target_critic, Batch(s, a, r, s2, terminated))


def output(weights: Weights, x: Array) -> Array:
    for i, W in enumerate(weights):
        x = W[:, :-1] @ (np.maximum(x, 0) if i else x) + W[:, -1:]
    return x


def mu(actor: Weights, s: Array) -> Array:
    return np.tanh(output(actor, s))


def q(critic: Weights, s: Array, a: Array) -> Array:
    return output(critic, np.vstack([s, a]))


def slopes(loss: Callable[[], Any], arrays: Weights) -> Weights:
    return [central_differences(loss, x) for x in arrays]


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*deepcopy(arguments))  # a student may change the arguments in place


@contextmanager
def watching_backward(student: Any) -> Iterator[None]:
    """If the block fails, say whether the student's `backward` was given a dz of a wrong shape."""
    backward, shapes = student.backward, []

    def watched(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(backward).bind(*arguments, **keywords).arguments
        shapes.append(np.shape(list(given.values())[2]))
        return backward(*arguments, **keywords)

    def square(error: Exception) -> bool:
        return any(len(shape) == 2 and shape[0] == shape[1] > 1 for shape in shapes)

    scalar = "a single number as dz, where `backward` needs one for each example: np.ones_like(q)"
    with (
        hint_on_failure(scalar, lambda error: () in shapes),
        hint_on_failure(f"{BROADCAST}, in the dz given to `backward`", square),
        patch.object(student, "backward", watched),
    ):
        yield


def gradient_mistakes(student: Any, gradient: Weights, m: int, got: Any) -> dict[str, Any]:
    factors = {
        "a wrong sign": -1,
        "a missing 1/m, where m is the number of columns": m,
        "a doubled 1/m": 1 / m,
        "a division by BATCH_SIZE: m is this batch's own number of columns": m / student.BATCH_SIZE,
    }
    mistakes = {name: [k * x for x in gradient] for name, k in factors.items()}
    if isinstance(got, tuple) and got and same(got[0], gradient):
        mistakes["both results of `backward`: return only the list of dW"] = list(got)
    return mistakes


def check_dense(student: Any, e: Example) -> None:
    W, x = e.actor[0], e.batch.s
    dz, m = numbers(np.random.default_rng(1), len(W), x.shape[1]), x.shape[1]
    mistakes: dict[str, Any] = {
        "a missing bias": W[:, :-1] @ x,
        "the bias in W's first column, where it is in the last": W[:, 1:] @ x + W[:, :1],
    }
    if len(W) == m:
        as_a_row = "the bias added as a row: W[:, -1] is flat, and W[:, -1:] is a column"
        mistakes[as_a_row] = W[:, :-1] @ x + W[:, -1]
    unmatched = (
        "a product of matrices that do not fit, such as W @ x. W has one more column than x has "
        "rows, for the bias. Add a row of ones to x, or split that column off"
    )
    with hint_on_failure(unmatched, lambda error: "matmul" in str(error) or "align" in str(error)):
        z = call(student.dense, W, x)
    expect("dense", {"W": W, "x": x}, output([W], x), z, mistakes)
    dW, dx = slopes(lambda: np.sum(output([W], x) * dz), [W, x])
    got = parts("dense_backward", call(student.dense_backward, W, x, dz), "dW and dx")
    each = np.einsum("ik,jk->kij", dz, np.vstack([x, np.ones(m)]))
    mistakes = {
        "a transposed gradient": dW.T,
        "a gradient without the bias's column": dW[:, :-1],
        "an unsummed gradient: one matrix for each example": each,
        "an unsummed gradient, with the examples along its last axis": each.transpose(1, 2, 0),
        "an unsummed gradient: the first example's alone": each[0],
        "an unsummed gradient: the last example's alone": each[-1],
        "a mean over the batch, where the chain rule has a sum": dW / m,
    }
    inputs = {"W": W, "x": x, "dz": dz}
    expect("dense_backward's dW", inputs, dW, got[0], mistakes)
    mistakes = {"a transposed gradient": dx.T, "a dx that kept the row of ones": W.T @ dz}
    expect("dense_backward's dx", inputs, dx, got[1], mistakes)


def check_activations(student: Any, e: Example) -> None:
    x, dz = 2 * e.batch.s, e.batch.s2
    reduced = {"np.max, which reduces along an axis: use np.maximum": np.max(x, 0)}
    expect("relu", {"x": x}, np.maximum(x, 0), call(student.relu, x), reduced)
    (dx,) = slopes(lambda: np.sum(np.maximum(x, 0) * dz), [x])
    mistakes = {
        "a slope that was not multiplied by dz": x > 0,
        "a test of dz, not x": dz * (dz > 0),
    }
    expect("relu_backward", {"x": x, "dz": dz}, dx, call(student.relu_backward, x, dz), mistakes)
    (dx,) = slopes(lambda: np.sum(np.tanh(x) * dz), [x])
    mistakes = {
        "1 − x², where the slope is 1 − z² for z = tanh x": dz * (1 - x**2),
        "a slope that was not multiplied by dz": dx / dz,
    }
    expect("tanh_backward", {"x": x, "dz": dz}, dx, call(student.tanh_backward, x, dz), mistakes)


def gradient_without_relus(weights: Weights, x: Array, dz: Array) -> Weights:
    """What `backward` gives if it forgets the ReLUs that `forward` applied."""
    gradient: Weights = []
    for i in reversed(range(len(weights))):
        layers_input = np.maximum(output(weights[:i], x), 0) if i else x
        gradient.insert(0, dz @ np.vstack([layers_input, np.ones(x.shape[1])]).T)
        dz = weights[i][:, :-1].T @ dz
    return gradient


def check_network(student: Any, e: Example) -> None:
    weights, x, dz = e.actor, e.batch.s, e.batch.a
    linear = slopes(lambda: np.sum(output(weights, x) * dz), [*weights, x])
    squashed = slopes(lambda: np.sum(mu(weights, x) * dz), [*weights, x])
    dz_from_output = dz * (1 - np.tanh(mu(weights, x)) ** 2)
    from_output = slopes(lambda: np.sum(output(weights, x) * dz_from_output), weights)
    for squash, z, (*dW, dx) in (
        (False, output(weights, x), linear),
        (True, mu(weights, x), squashed),
    ):
        inputs = {"weights": weights, "x": x, "squash": squash}
        got, tape = parts("forward", call(student.forward, weights, x, squash), "z and the tape")
        mistakes: dict[str, Any] = {
            "a missing tanh": output(weights, x),
            "a ReLU after the last layer": np.maximum(z, 0),
        }
        expect("forward's z", inputs, z, got, mistakes)
        result = student.backward(deepcopy(weights), tape, dz.copy(), squash)
        got_dW, got_dx = parts("backward", result, "the list of dW, and dx")
        mistakes = {
            "the layers in reverse order": dW[::-1],
            "a transposed gradient": [x.T for x in dW],
            "a missing step back through ReLU": gradient_without_relus(weights, x, dz),
            "a missing step back through tanh": linear[:-1],
            "tanh's output given to `tanh_backward`, which takes its input": from_output,
        }
        expect("backward's list of dW", inputs | {"dz": dz}, dW, got_dW, mistakes)
        expect("backward's dx", inputs | {"dz": dz}, dx, got_dx, {})


class Descent(NamedTuple):
    """It stands in for Adam, which would hide a gradient's size."""

    rate: float

    def step(self, weights: Weights, gradients: Weights) -> None:
        for W, dW in zip(weights, gradients, strict=True):
            W -= self.rate * dW


def agent_of(student: Any, e: Example) -> Any:
    return student.Agent(*deepcopy(e[:4]), Descent(ACTOR_RATE), Descent(CRITIC_RATE), GAMMA, TAU)


def target(b: Batch, actor: Weights, critic: Weights) -> Array:
    return b.r + GAMMA * (1 - b.terminated) * q(critic, b.s2, mu(actor, b.s2))


def check_td_target(student: Any, e: Example) -> None:
    b, targets = e.batch, (e.target_actor, e.target_critic)
    y, got = target(b, *targets), call(student.td_target, agent_of(student, e), b)
    swapped_q = q(e.target_critic, mu(e.target_actor, b.s2), b.s2)
    unsquashed_q = q(e.target_critic, b.s2, output(e.target_actor, b.s2))
    mistakes = {
        "a missing factor of (1 − terminated)": target(b._replace(terminated=0 * b.r), *targets),
        "a factor of terminated, in place of 1 − terminated": target(
            b._replace(terminated=1 - b.terminated), *targets
        ),
        "the actor and critic in place of their target networks": target(b, e.actor, e.critic),
        "`agent.actor` in place of `agent.target_actor`": target(b, e.actor, e.target_critic),
        "`agent.critic` in place of `agent.target_critic`": target(b, e.target_actor, e.critic),
        "a fixed γ of 0.99: use `agent.gamma`": b.r + (y - b.r) / GAMMA * 0.99,
        SWAPPED: b.r + GAMMA * (1 - b.terminated) * swapped_q,
        "s in place of s′": target(b._replace(s2=b.s), *targets),
        "a missing γ": b.r + (y - b.r) / GAMMA,
        "(1 − terminated) multiplying the reward too": (1 - b.terminated) * y,
        "a target actor without its tanh": b.r + GAMMA * (1 - b.terminated) * unsquashed_q,
    }
    if np.shape(got) == (y.size, y.size) != y.shape:
        mistakes[BROADCAST] = got
    inputs = {"γ": GAMMA, **b._asdict()}
    inputs |= {"target_actor": e.target_actor, "target_critic": e.target_critic}
    expect("td_target", inputs, y, got, mistakes)


def critics_slopes(critic: Weights, b: Batch, y: Array) -> Weights:
    return slopes(lambda: np.mean((q(critic, b.s, b.a) - y) ** 2), critic)


def check_critic_gradient(student: Any, e: Example) -> None:
    b, y, m = e.batch, e.batch.r, e.batch.r.size
    with watching_backward(student):
        got = call(student.critic_gradient, e.critic, b.s, b.a, y)
    dw = critics_slopes(e.critic, b, y)
    mistakes = gradient_mistakes(student, dw, m, got) | {
        SWAPPED: critics_slopes(e.critic, b._replace(s=b.a, a=b.s), y),
        "a missing 2, from the square": [x / 2 for x in dw],
        BROADCAST: critics_slopes(e.critic, b, y.T),
        f"{BROADCAST}, and was then summed": [m * x for x in critics_slopes(e.critic, b, y.T)],
    }
    expect("critic_gradient", {"critic": e.critic, "s": b.s, "a": b.a, "y": y}, dw, got, mistakes)


def check_action_gradient(student: Any, e: Example) -> None:
    s, a = e.batch[:2]
    ds, da = slopes(lambda: q(e.critic, s, a).sum(), [s, a])
    swapped = np.vstack(slopes(lambda: q(e.critic, a, s).sum(), [a, s]))
    mistakes = {
        "a wrong sign": -da,
        "a 1/m that belongs to the actor's gradient": da / a.shape[1],
        "the slope in s, which is the first rows of dx": ds,
        "all of dx, where only its last rows are the slope in a": np.vstack([ds, da]),
        "a transposed gradient": da.T,
        "only the last row of dx, where an action has d rows": da[-1:],
        SWAPPED: swapped[: len(a)],
        f"{SWAPPED}, so the slope in a is the last rows of dx": swapped[len(s) :],
    }
    with watching_backward(student):
        got = call(student.action_gradient, e.critic, s, a)
        expect("action_gradient", {"critic": e.critic, "s": s, "a": a}, da, got, mistakes)


def actors_slopes(actor: Weights, critic: Weights, s: Array) -> Weights:
    return slopes(lambda: -q(critic, s, mu(actor, s)).mean(), actor)


def check_actor_gradient(student: Any, e: Example) -> None:
    (s, a), dtheta = e.batch[:2], actors_slopes(e.actor, e.critic, e.batch.s)
    (stored,) = slopes(lambda: q(e.critic, s, a).mean(), [a])
    own = mu(e.actor, s)
    (at_mu,) = slopes(lambda: q(e.critic, s, own).mean(), [own])
    got = call(student.actor_gradient, e.actor, e.critic, e.batch)
    mistakes = gradient_mistakes(student, dtheta, s.shape[1], got) | {
        "squash=False in the actor's `backward`, which skips its tanh": slopes(
            lambda: -np.sum(at_mu * output(e.actor, s)), e.actor
        ),
        "the slope taken at the stored action, and not at μ(s)": slopes(
            lambda: -np.sum(stored * mu(e.actor, s)), e.actor
        ),
    }
    inputs = {"actor": e.actor, "critic": e.critic, "batch.s": s, "batch.a": a}
    expect("actor_gradient", inputs, dtheta, got, mistakes)


def mixed(old: Weights, new: Weights, share: float) -> Weights:
    return [x + share * (y - x) for x, y in zip(old, new, strict=True)]


def check_polyak(student: Any, e: Example) -> None:
    copy = student.copy_network(original := deepcopy(e.actor))
    expect("copy_network", {"weights": e.actor}, e.actor, copy, {})
    for W in original:
        W += 1
    shared = {"targets that share memory with the networks: copy each array": original}
    expect(
        "The copy, after 1 was added to the original,", {"weights": e.actor}, e.actor, copy, shared
    )
    inputs = {"target": e.target_actor, "online": e.actor, "τ": TAU}
    got = call(student.polyak, e.target_actor, e.actor, TAU)
    swapped = {"τ and 1 − τ swapped": mixed(e.target_actor, e.actor, 1 - TAU)}
    expect("polyak", inputs, mixed(e.target_actor, e.actor, TAU), got, swapped)


def descended(weights: Weights, gradient: Weights, rate: float) -> Weights:
    return [W - rate * dW for W, dW in zip(weights, gradient, strict=True)]


def check_update(student: Any, e: Example) -> None:
    agent, b = agent_of(student, e), e.batch
    student.update(agent, deepcopy(b))
    inputs = {
        "the checker's stand-in for the actor's Adam": f"W -= {ACTOR_RATE} dW",
        "the checker's stand-in for the critic's Adam": f"W -= {CRITIC_RATE} dW",
        "γ": GAMMA,
        "τ": TAU,
        **b._asdict(),
    }
    inputs |= dict(zip(Example._fields[:4], e, strict=False))

    def critic_after(b: Batch, actor: Weights, critic: Weights) -> Weights:
        return descended(
            e.critic, critics_slopes(e.critic, b, target(b, actor, critic)), CRITIC_RATE
        )

    def actor_after(critic: Weights) -> Weights:
        return descended(e.actor, actors_slopes(e.actor, critic, b.s), ACTOR_RATE)

    critic = critic_after(b, e.target_actor, e.target_critic)
    mistakes = {
        "a critic that took no step": e.critic,
        "a wrong sign": mixed(e.critic, critic, -1),
        "the actor's Adam on the critic": mixed(e.critic, critic, ACTOR_RATE / CRITIC_RATE),
        "the actor and critic in place of their target networks": critic_after(
            b, e.actor, e.critic
        ),
    }
    expect("The critic after `update`", inputs, critic, agent.critic, mistakes)
    if not same(agent.actor, actor_after(e.critic)):  # the critic from before its step will do too
        mistakes = {
            "an actor that took no step": e.actor,
            "a wrong sign: Adam already goes downhill": mixed(e.actor, actor_after(critic), -1),
            "the critic's Adam on the actor": mixed(
                e.actor, actor_after(critic), CRITIC_RATE / ACTOR_RATE
            ),
            "an actor that learns from the target critic": actor_after(e.target_critic),
        }
        expect("The actor after `update`", inputs, actor_after(critic), agent.actor, mistakes)
    for name, old in ("critic", e.target_critic), ("actor", e.target_actor):
        new, got = getattr(agent, name), getattr(agent, f"target_{name}")
        mistakes = {
            "a target that did not move: keep what `polyak` returns": old,
            "τ and 1 − τ swapped, or the two networks": mixed(old, new, 1 - TAU),
            "a target that moved before its network's step": mixed(old, getattr(e, name), TAU),
        }
        expect(f"The target {name} after `update`", inputs, mixed(old, new, TAU), got, mistakes)
