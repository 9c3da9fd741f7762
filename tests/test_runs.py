"""Runs survive: resuming, signals, failed writes, and the saved files."""

import errno
import json
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box

import ddpg_tools
from ddpg_np import load
from ddpg_tools import folder
from ddpg_tools.errors import DDPGError
from tests.envs import ROOT, Toy, output_of, python, train

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
SAVED = ROOT / "tests" / "format-1"


def contents(run):
    """Everything in a run that should not depend on the clock."""
    with np.load(Path(run, "checkpoint.npz")) as saved, np.load(Path(run, "best.npz")) as best:
        arrays = {name: saved[name].tobytes() for name in saved if name != "meta"}
        arrays["best"] = best["actor"].tobytes()
    return arrays, [row | {"seconds": 0} for row in folder.read_progress(Path(run))]


def test_the_run_folder():
    result = train(steps=1000, eval_every=400)
    names = {path.name for path in result.folder.iterdir()} - {".lock"}
    assert names == {"policy.npz", "best.npz", "checkpoint.npz", "config.json", "progress.csv"}
    rows = folder.read_progress(result.folder)
    assert [row["step"] for row in rows] == [400, 500, 800, 1000]
    assert [row["eval_return"] is None for row in rows] == [False, True, False, False]
    assert rows[-1]["eval_return"] == pytest.approx(result.score, rel=1e-5)
    assert folder.read_config(result.folder).steps == 1000
    policy, s = load(result.folder / "policy.npz"), [0.6, 0.8, -3]
    assert (policy.act(s), policy.q(s, [1])) == (result.policy.act(s), result.policy.q(s, [1]))


def test_best_is_the_policy_with_the_highest_evaluation():
    def reward(env):  # the second of three evaluations scores best
        return 2.0 if 10 < len(env.received) <= 20 else 1.0

    result = train(lambda: Toy(reward=reward), eval_every=20)
    assert load(result.folder / "best.npz").scale.count == 40


def test_the_seed_decides_the_weights_and_evaluation_does_not():
    runs = [train(steps=450, **s) for s in ({"eval_every": 150}, {"eval_every": 0}, {"seed": 1})]
    with_evaluation, without, other_seed = (run.policy.critic.params.tobytes() for run in runs)
    assert with_evaluation == without != other_seed
    assert len({run.folder for run in runs}) == 3


def test_an_existing_run_is_never_overwritten():
    train(out="run")
    before = contents("run")
    with pytest.raises(DDPGError, match="not empty"):
        train(out="run", seed=1)
    assert contents("run") == before


def test_a_run_that_fails_before_it_learns_anything_frees_its_folder():
    with pytest.raises(DDPGError, match="size 2"):
        train(Toy(observe=lambda env: [1, 2]), out="run")
    assert train(Toy, out="run").score == 5


def test_two_processes_never_share_a_folder():
    train(out="run")
    Path("claimed").mkdir()
    with folder.locked(Path("run")), folder.locked(Path("claimed")):
        for where in {"resume": "run"}, {"out": "claimed"}:
            with pytest.raises(DDPGError, match="another process"):
                train(**where)


def test_a_hostile_environment_name_stays_one_folder_name():
    path = folder.create(None, folder.Config(env="../../a b:$(c)/D-v0"))
    assert path == Path("runs/a-b-c-D-v0-seed0-1")


# Resuming

FLAGS = shlex.split(
    "--steps 2400 --warmup 100 --hidden 8 --batch-size 8 --eval-every 300 --eval-episodes 1 "
    "--noise ou --n-step 3 --buffer-size 700 --target-every 3"
)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    out = tmp_path_factory.mktemp("uninterrupted")
    output_of(ROOT / "train.py", *FLAGS, "--out", out)
    return contents(out)


@posix
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT", "SIGTERM"])
def test_a_stopped_run_resumes_to_identical_bits(uninterrupted, name):
    process = python(ROOT / "train.py", *FLAGS, "--out", "my run", "--checkpoint-every", 800)
    next(line for line in process.stdout if line.startswith("step 900"))
    process.send_signal(number := getattr(signal, name))
    out, err = process.communicate()
    assert not err
    assert 0 < load("my run/policy.npz").scale.count < 2400
    if name != "SIGKILL":
        assert process.returncode == 128 + number
        assert f"train.py --resume '{Path('my run').absolute()}'" in out
    ddpg_tools.train(resume="my run")
    assert contents("my run") == uninterrupted


@posix
@pytest.mark.parametrize(("signals", "grace"), [(2, 5), (1, 0)], ids=["asked twice", "out of time"])
def test_a_long_episode_does_not_hold_up_a_stop(monkeypatch, signals, grace):
    monkeypatch.setattr("ddpg_tools.stopping.GRACE_SECONDS", grace - 1e-9)

    def reward(env):
        for _ in range(signals if len(env.received) == 45 else 0):
            signal.raise_signal(signal.SIGINT)
        return 1.0

    with pytest.raises(KeyboardInterrupt):
        train(Toy(reward=reward, length=30), out="run", checkpoint_every=1)
    assert load("run/checkpoint.npz").scale.count == 30
    assert load("run/policy.npz").scale.count in (44, 45)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert train(Toy(length=30), resume="run").policy.steps == 60


@posix
def test_a_signal_in_the_last_episode_still_stops_the_caller():
    env = Toy(
        reward=lambda env: (len(env.received) == 58 and signal.raise_signal(signal.SIGINT)) or 1
    )
    with pytest.raises(KeyboardInterrupt):
        train(env, out="run")
    assert load("run/checkpoint.npz").scale.count == 60


def test_checkpoints_follow_the_clock_by_default(monkeypatch):
    env, saved = (
        Toy(reward=lambda env: saved.append(load("run/checkpoint.npz").scale.count) or 1),
        [],
    )
    monkeypatch.setattr(time, "monotonic", lambda: 0.4 * len(saved))  # 0.4 s a step
    train(env, out="run", eval_every=0)
    assert sorted(set(saved)) == [0, 15, 30, 45]


def test_extending_a_run_equals_a_longer_one_when_the_rates_are_constant(monkeypatch):
    monkeypatch.setattr("ddpg_tools.archive.BLOCK_BYTES", 1000)  # several blocks of replay
    settings = {"lr_decay": 0, "eval_every": 200}
    train(out="long", steps=600, **settings)
    train(out="short", steps=200, **settings)
    ddpg_tools.train(resume="short", steps=600)
    assert contents("short") == contents("long")
    assert folder.read_config(Path("short")).steps == 600


def test_resuming_a_finished_run_changes_nothing():
    score, before = train(out="run").score, contents("run")
    assert ddpg_tools.train(resume="run").score == score
    assert contents("run") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gamma": 0.5}, "gamma is .* cannot resume with 0.5"),
        ({"env": "MountainCarContinuous-v0"}, "env is Pendulum-v1"),
        ({"steps": 50}, "at least the saved 60"),
        ({"out": "elsewhere"}, "its own folder"),
        ({"resume": "nowhere"}, "not a run folder"),
    ],
)
def test_a_conflicting_resume_is_refused(change, message):
    train(out="run")
    before = contents("run")
    with pytest.raises(DDPGError, match=message):
        train(**{"resume": "run"} | change)
    assert contents("run") == before


def test_a_run_from_python_resumes_only_with_a_matching_environment():
    train(Toy, out="run")
    with pytest.raises(DDPGError, match="began in Python"):
        train(resume="run")
    with pytest.raises(DDPGError, match="action bounds are"):
        train(lambda: Toy(Box(0, 9, (1,))), resume="run")


def test_a_full_disk_leaves_the_previous_files_whole(monkeypatch):
    train(out="run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}

    def fill_the_disk(file, **arrays):
        file.write(b"half a file")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(DDPGError, match=r"checkpoint\.npz: No space left"):
        ddpg_tools.train(resume="run", steps=100)
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


# Saved files


def test_files_of_format_1_still_open_whole():
    """Never regenerate tests/format-1: it stands for the files that users already have."""
    expected = json.loads((SAVED / "expected.json").read_text())
    for name in "policy.npz", "checkpoint.npz":
        policy = load(SAVED / name)
        assert policy.act(expected["s"])[0] == pytest.approx(expected["act"], rel=1e-4)
        assert policy.q(expected["s"], [0.5]) == pytest.approx(expected["q"], rel=1e-4)
    shutil.copytree(SAVED, "run")
    policy = ddpg_tools.train(resume="run", steps=70).policy
    assert policy.q(expected["s"], [0.5]) == pytest.approx(expected["q_at_70"], rel=1e-4)


def rewrite(meta_changes=None, **array_changes):
    with np.load(SAVED / "policy.npz") as saved:
        meta = json.loads(saved["meta"].item()) | (meta_changes or {})
        np.savez("file.npz", **dict(saved) | {"meta": json.dumps(meta)} | array_changes)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: None, "cannot read"),
        (lambda: Path("file.npz").touch(), "damaged"),
        (
            lambda: Path("file.npz").write_bytes((SAVED / "policy.npz").read_bytes()[:-99]),
            "damaged",
        ),
        (lambda: np.savez("file.npz", weights=[1, 2]), "not a ddpg-np file"),
        (lambda: rewrite({"format": "other"}), "not a ddpg-np file"),
        (lambda: rewrite({"version": 2}), "version 2.*upgrade"),
        (lambda: rewrite({"obs_dim": 4}), "wrong shape"),
        (lambda: rewrite(obs_mean=np.full(3, np.nan)), "not finite"),
        (lambda: rewrite(actor=np.array([Trap()])), "damaged"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_in_it_runs(spoil, message):
    spoil()
    with pytest.raises(DDPGError, match=message):
        load("file.npz")
    assert not Path("sprung").exists()


def test_a_flipped_bit_is_noticed():
    data = bytearray((SAVED / "policy.npz").read_bytes())
    data[data.index(load(SAVED / "policy.npz").actor.params.tobytes())] ^= 1
    Path("file.npz").write_bytes(data)
    with pytest.raises(DDPGError, match="damaged"):
        load("file.npz")


def test_loading_needs_only_numpy_and_imports_nothing_that_the_file_names():
    Path("named.py").write_text(
        "import gymnasium, tests.envs\ngymnasium.register('N-v0', tests.envs.Toy)"
    )
    train("named:N-v0", out="run")
    script = "import sys, ddpg_np; ddpg_np.load('run/checkpoint.npz'); print(*sys.modules)"
    assert not {"named", "gymnasium", "train", "dpg"} & set(output_of("-c", script).split())


def test_a_saved_policy_refuses_a_wrong_observation():
    with pytest.raises(DDPGError, match="size 2, but size 3"):
        load(SAVED / "policy.npz").act([1, 2])
