"""The homework's checker passes right answers, and names each classic mistake.

ANSWERS is a solution. If you are doing the homework, stop reading here.
"""

import json
import re
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent, indent

import pytest

from homework import check
from tests.envs import ROOT, output_of, python

ANSWERS = {
    "dense": "return W[:, :-1] @ x + W[:, -1:]",
    "dense_backward": """
        ones = np.vstack([x, np.ones(x.shape[1])])
        return dz @ ones.T, W[:, :-1].T @ dz""",
    "relu": "return np.maximum(x, 0)",
    "relu_backward": "return dz * (x > 0)",
    "tanh_backward": "return dz * (1 - np.tanh(x) ** 2)",
    "forward": """
        tape = []
        for W in weights:
            tape.append((x, u := dense(W, x)))
            x = relu(u)
        return np.tanh(u) if squash else u, tape""",
    "backward": """
        gradients = []
        for W, (x, u) in zip(weights[::-1], tape[::-1]):
            dz = relu_backward(u, dz) if gradients else tanh_backward(u, dz) if squash else dz
            dW, dz = dense_backward(W, x, dz)
            gradients.insert(0, dW)
        return gradients, dz""",
    "td_target": """
        a2 = forward(agent.target_actor, batch.s2, True)[0]
        q2 = forward(agent.target_critic, np.vstack([batch.s2, a2]), False)[0]
        return batch.r + agent.gamma * (1 - batch.terminated) * q2""",
    "critic_gradient": """
        q, tape = forward(critic, np.vstack([s, a]), False)
        return backward(critic, tape, 2 * (q - y) / q.size, False)[0]""",
    "action_gradient": """
        q, tape = forward(critic, np.vstack([s, a]), False)
        return backward(critic, tape, np.ones_like(q), False)[1][len(s):]""",
    "actor_gradient": """
        a, tape = forward(actor, batch.s, True)
        return backward(actor, tape, -action_gradient(critic, batch.s, a) / a.shape[1], True)[0]""",
    "copy_network": "return [W.copy() for W in weights]",
    "polyak": "return [(1 - tau) * old + tau * new for old, new in zip(target, online)]",
    "update": """
        dw = critic_gradient(agent.critic, batch.s, batch.a, td_target(agent, batch))
        agent.critic_adam.step(agent.critic, dw)
        agent.actor_adam.step(agent.actor, actor_gradient(agent.actor, agent.critic, batch))
        agent.target_actor = polyak(agent.target_actor, agent.actor, agent.tau)
        agent.target_critic = polyak(agent.target_critic, agent.critic, agent.tau)""",
    "train": """
        s, shape = env.reset()[0], env.action_space.shape
        for t in range(steps):
            a = forward(agent.actor, s[:, None], True)[0][:, 0] + rng.normal(0, NOISE, shape)
            a = rng.uniform(-1, 1, shape) if t < warmup else a.clip(-1, 1)
            s2, r, terminated, truncated, _ = env.step(env.action_space.high * a)
            after = env.reset()[0] if terminated or truncated else s2
            replay.add(s, a, r, s2, terminated)
            if t >= warmup:
                update(agent, replay.sample(BATCH_SIZE, rng))
            s = after""",
}
STAGES = check.STAGES
BLANK = (ROOT / "homework" / "my_ddpg.py").read_text("utf-8")
pytestmark = pytest.mark.skipif(
    BLANK.count("    raise NotImplementedError") < len(ANSWERS), reason="the homework is under way"
)


def write_solution(old="", new="", written=None):
    """Write mine.py with the first `written` answers, and with `old` changed to `new`."""
    text = BLANK
    for name, body in [*ANSWERS.items()][:written]:
        blank = re.search(rf"(?s)def {name}\(.*?(    raise NotImplementedError)", text)
        body = indent(dedent(body).strip("\n"), "    ")
        text = text[: blank.start(1)] + body + text[blank.end(1) :]
    for before, after in old.items() if isinstance(old, dict) else [(old, new)]:
        assert not before or text.count(before) == 1
        text = text.replace(before, after)
    Path("mine.py").write_text(text, "utf-8-sig")


@pytest.fixture
def checked(call, monkeypatch):
    """The checker's result on such a file. To save time, `last` leaves out the later stages."""

    def run(old="", new="", written=None, last=10, flags=()):
        write_solution(old, new, written)
        monkeypatch.setattr(check, "STAGES", {n: x for n, x in STAGES.items() if n <= last})
        status, out, err = call(check.main, "mine.py", *flags)
        return status or 0, out, err

    return run


def last_stage_needed(old):
    return 10 if old in indent(dedent(ANSWERS["train"]), "    ") else 9


@pytest.mark.slow
def test_a_solution_passes_every_stage_and_learns_pendulum(checked):
    status, out, _ = checked(last=11)
    assert (status, out.count(": passed")) == (0, 11)


@pytest.mark.slow
def test_an_agent_that_does_not_learn_fails_the_last_stage(checked, monkeypatch):
    monkeypatch.setattr("homework.loop.PENDULUM_STEPS", 1010)
    status, out, _ = checked(last=11)
    assert (status, out.count(": passed"), out.count("it scores")) == (1, 10, 3)


@pytest.mark.parametrize("written", range(len(ANSWERS)))
@pytest.mark.slow
def test_it_names_the_first_function_that_is_missing(checked, written):
    status, out, _ = checked(written=written)
    assert status == 1
    assert re.search(r"Write `(\w+)`", out)[1] == [*ANSWERS][written]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (ANSWERS["dense"], "return W @ x", "a product of matrices that do not fit"),
        ("+ W[:, -1:]", "+ W[:, -1]", "the bias added as a row"),
        (ANSWERS["dense"], "return W[:, 1:] @ x + W[:, :1]", "the bias in W's first column"),
        ("np.maximum(x, 0)", "np.max(x, 0)", "np.max, which reduces"),
        ("relu_backward(u, dz) if", "dz if", "a missing step back through ReLU"),
        ("[batch.s2, a2]", "[a2, batch.s2]", "a stacked above s"),
        (
            "[s, a]), False)\n    return backward(critic, tape, 2",
            "[a, s]), False)\n    return backward(critic, tape, 2",
            "a stacked above s",
        ),
        (
            "[s, a]), False)\n    return backward(critic, tape, np",
            "[a, s]), False)\n    return backward(critic, tape, np",
            "a stacked above s",
        ),
        ("agent.gamma * (1", "0.99 * (1", "a fixed γ of 0.99"),
        ("/ q.size", "/ BATCH_SIZE", "a division by BATCH_SIZE"),
        (" / a.shape[1]", " / BATCH_SIZE", "a division by BATCH_SIZE"),
        ("[len(s):]", "[-1:]", "only the last row of dx"),
        ("a.shape[1], True)", "a.shape[1], False)", "squash=False in the actor's"),
        ("np.ones_like(q)", "1", "a single number as dz"),
        ("dz @ ones.T", "ones @ dz.T", "a transposed gradient"),
        ("dz @ ones.T", "dz.T[:, :, None] * ones.T[:, None]", "an unsummed gradient"),
        ("dz @ ones.T", "dz[:, :1] @ ones.T[:1]", "an unsummed gradient"),
        ("dz * (x > 0)", "dz * (dz > 0)", "a test of dz"),
        ("np.tanh(x) ** 2", "x**2", "1 − x²"),
        ("return gradients, dz", "return gradients[::-1], dz", "the layers in reverse"),
        (" * (1 - batch.terminated)", "", "a missing factor of (1"),
        ("forward(agent.target_actor", "forward(agent.actor", "`agent.actor` in place"),
        ("forward(agent.target_critic", "forward(agent.critic", "`agent.critic` in place"),
        ("return batch.r +", "return batch.r.T +", "an (m, m) broadcast"),
        ("(q - y) / q.size", "(q - y.T) / q.size", "an (m, m) broadcast"),
        ("(q - y) / q.size", "(q - y.T).mean(0)[None] / q.size", "an (m, m) broadcast"),
        ("(q - y) / q.size", "(y - q) / q.size", "a wrong sign"),
        ("(q - y) / q.size", "(q - y)", "a missing 1/m"),
        ("(q - y) / q.size", "(q - y) / q.size**2", "a doubled 1/m"),
        ("[len(s):]", "[:len(s)]", "the slope in s"),
        (
            "critic, batch.s, a)",
            "critic, batch.s, batch.a)",
            "the slope taken at the stored action",
        ),
        ("-action_gradient", "action_gradient", "a wrong sign"),
        (" / a.shape[1]", "", "a missing 1/m"),
        (" / a.shape[1]", " / a.shape[1] ** 2", "a doubled 1/m"),
        ("[W.copy() for W in weights]", "list(weights)", "targets that share memory"),
        ("(1 - tau) * old + tau * new", "tau * old + (1 - tau) * new", "τ and 1 − τ swapped"),
        (
            "agent.actor, agent.critic, b",
            "agent.actor, agent.target_critic, b",
            "an actor that lea",
        ),
        ("agent.target_actor = polyak", "polyak", "a target that did not move"),
        (
            "r, s2, terminated)\n        if",
            "r, s2, terminated or truncated)\n        if",
            "a time lim",
        ),
        ("add(s, a, r, s2,", "add(s, a, r, after,", "a reset's observation stored as s′"),
        ("add(s, a, r,", "add(s, 2 * a, r,", "one action used for both"),
        ("step(env.action_space.high * a)\n", "step(a)\n", "one action used for both"),
        ("tanh_backward(u, dz)", "tanh_backward(np.tanh(u), dz)", "tanh's output given"),
        ("batch.s2, True)", "batch.s2, False)", "a target actor without its tanh"),
        (
            "batch.r + agent.gamma * (1 - batch.terminated) * q2",
            "(batch.r + agent.gamma * q2) * (1 - batch.terminated)",
            "(1 − terminated) multiplying the reward",
        ),
        ("q.size, False)[0]", "q.size, False)", "both results of `backward`"),
        ("agent.critic_adam.step", "agent.actor_adam.step", "the actor's Adam on the critic"),
        ("agent.actor_adam.step", "agent.critic_adam.step", "the critic's Adam on the actor"),
        ("s[:, None], True", "s[:, None], False", "an actor without its tanh"),
        ("agent.actor, s[:, None]", "agent.target_actor, s[:, None]", "the target actor"),
        ("s = after", "s = s2", "the last episode's end"),
    ],
)
@pytest.mark.slow
def test_a_classic_mistake_is_named(checked, old, new, named):
    status, out, _ = checked(old, new, last=last_stage_needed(old))
    assert status == 1
    assert f"That looks like {named}" in out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return np.maximum(x, 0)", "np.maximum(x, 0)", "Does it have a `return`?"),
        ("if terminated or truncated else", "if terminated else", "after an episode was truncated"),
        ("a.clip(-1, 1)", "a", "Is `a` clipped"),
        (" + rng.normal(0, NOISE, shape)", "", "deviation of 0.1, and got 0.00"),
        ("rng.normal(0, NOISE, shape)", "rng.uniform(-NOISE, NOISE, shape)", "and got 0.06"),
        ("rng.normal(0, NOISE, shape)", "rng.normal(size=shape)", "multiplied by NOISE"),
        ("rng.uniform(-1, 1, shape)", "np.full(shape, rng.uniform(-1, 1))", "Draw d numbers"),
        ("rng.normal(0, NOISE, shape)", "rng.normal(0, NOISE)", "get the same noise"),
        ("space.high * a)\n", "space.high * a[:, None])\n", "of the shape (d,) = (2,)"),
        ("after = env.reset()", "after = env.reset(seed=0)", "got seed=0 again"),
        ("s[:, None], True", "s, True", "as a column"),
        ("if t >= warmup:", "if t % 2:", "Expected 300 calls of update, and got 225"),
    ],
)
@pytest.mark.slow
def test_another_mistake_is_described(checked, old, new, message):
    status, out, _ = checked(old, new)
    assert (status, message in out) == (1, True)


@pytest.mark.slow
def test_the_example_is_the_smallest_that_shows_the_mistake(checked):
    assert re.search(r"got = .*of shape \(1, 1\)", checked("agent.gamma * (1", "(1")[1])
    assert re.search(r"expected = .*of shape \(1, 2\)", checked(" * (1 - batch.terminated)", "")[1])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return dz * (x > 0)", "dz[x <= 0] = 0\n    return dz"),
        ("return gradients, dz", "return [tuple(gradients), dz]"),
        ("dz @ ones.T", "(dz @ ones.T).astype(np.float32)"),
        (
            ANSWERS["polyak"],
            "for x, y in zip(target, online): x += tau * (y - x)\n    return target",
        ),
        (
            "agent.critic_adam.step(agent.critic, dw)\n    agent.actor_adam.step(agent.actor, "
            "actor_gradient(agent.actor, agent.critic, batch))",
            "agent.actor_adam.step(agent.actor, actor_gradient(agent.actor, agent.critic, batch))"
            "\n    agent.critic_adam.step(agent.critic, dw)",
        ),
        ("s, shape = env.reset()[0]", "s, shape = env.reset(seed=1)[0]"),
        ("if t >= warmup:", "if t > warmup:"),
        (
            {
                "dz: Array, squash: bool)": "dz: Array, squash: bool = False)",
                "q.size, False)": "q.size)",
                "np.ones_like(q), False)": "dz=np.ones_like(q))",
            },
            "",
        ),
        (
            {
                "agent.critic, agent.tau)": "agent.critic, agent.tau)\n    return 0.5, 1.5",
                "update(agent, replay.sample(BATCH_SIZE, rng))": (
                    'print("{:.2f} {:.2f}".format(*update(agent, replay.sample(BATCH_SIZE, rng))))'
                ),
            },
            "",
        ),
        ("if t >= warmup:", "if t >= warmup and len(replay.rows) >= BATCH_SIZE:"),
        ("after = env.reset()", "after = env.reset(seed=t)"),
    ],
)
@pytest.mark.slow
def test_another_right_way_passes(checked, old, new):
    assert checked(old, new)[0] == 0


@pytest.mark.parametrize("fault", ["1 / 0", "raise SystemExit(0)", "np.vstack([x, x.ravel()[:0]])"])
def test_an_exception_shows_the_students_frames_and_shapes_alone(checked, fault):
    status, out, err = checked("return np.maximum(x, 0)", fault, last=2)
    assert (status, err) == (1, "")
    assert re.findall(r'File "(.*)", line \d+, in (.*)', out) == [("mine.py", "relu")]
    assert f"    {fault}\n    The shapes there: x (1, 1)" in out


def test_every_stage_that_can_run_is_reported_in_json_too(checked):
    changes = {"dz * (x > 0)": "print('noise') or dz", "(1 - tau) * old": "old"}
    status, out, _ = checked(changes, last=11, flags=["--json"])
    report = json.loads(out)
    assert (status, report["passed"], report["total"]) == (1, 3, 11)
    by_status = {"passed": [1, 4, 10], "failed": [2, 8], "blocked": [3, 5, 6, 7, 9, 11]}
    for status, numbers in by_status.items():
        assert [x["stage"] for x in report["stages"] if x["status"] == status] == numbers
    assert "builds on stage 2" in report["stages"][2]["message"]


def test_a_file_that_cannot_be_run_still_gets_a_report(checked):
    _, out, _ = checked("return np.maximum(x, 0)", "return (", flags=["--json"])
    assert "SyntaxError" in json.loads(out)["stages"][0]["message"]


@pytest.mark.slow
def test_the_students_file_trains_itself_and_draws_what_it_learned():
    write_solution()
    out = output_of("mine.py", "balance", "--steps", 1100)
    assert "Step 1000: mean return" in out
    if find_spec("matplotlib") and find_spec("pygame"):
        assert Path("runs/my_balance.png").read_bytes().startswith(b"\x89PNG")
        assert Path("runs/my_balance.gif").read_bytes().startswith(b"GIF")
    else:
        assert 'pip install -e ".[plot]"' in out


def test_an_unfinished_file_points_to_the_checker():
    _, err = python(ROOT / "homework" / "my_ddpg.py").communicate()
    assert err == "error: the homework is not finished: run python -m homework.check\n"
