"""Runs survive: resuming, signals, failed writes and exceptions."""

import errno
import os
import shlex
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
from ddpg_tools.archive import Archive
from ddpg_tools.errors import DDPGError
from ddpg_tools.process import locked
from tests.envs import ROOT, Toy, output_of, python, train

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def contents(run):
    """Everything in a run that should not depend on the clock."""
    with np.load(Path(run, "checkpoint.npz")) as saved, np.load(Path(run, "best.npz")) as best:
        arrays = {name: saved[name].tobytes() for name in saved if name != "meta"}
        arrays["best"] = best["actor.0"].tobytes()
    return arrays, [row | {"seconds": 0} for row in folder.read_progress(Path(run))]


def test_the_run_folder():
    result = train(steps=1000, eval_every=400)
    names = {path.name for path in result.folder.iterdir()} - {".lock"}
    assert names == {"policy.npz", "best.npz", "checkpoint.npz", "config.json", "progress.csv"}
    rows = folder.read_progress(result.folder)
    assert [row["step"] for row in rows] == [200, 400, 500, 600, 800, 1000]
    assert [row["eval_return"] is None for row in rows] == [1, 0, 1, 1, 0, 0]
    assert rows[-1]["eval_return"] == pytest.approx(result.score, rel=1e-5)
    assert folder.read_config(result.folder).steps == 1000
    policy, s = load(result.folder / "policy.npz"), [0.6, 0.8, -3]
    assert (policy.act(s), policy.q(s, [1])) == (result.policy.act(s), result.policy.q(s, [1]))


def test_best_is_the_policy_with_the_highest_evaluation():
    def reward(env):  # the second of three evaluations scores best
        return 2.0 if 10 < len(env.received) <= 20 else 1.0

    result = train(lambda: Toy(reward=reward), eval_every=20)
    assert load(result.folder / "best.npz").steps == 40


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
    with locked(Path("run")), locked(Path("claimed")):
        for where in {"resume": "run"}, {"out": "claimed"}:
            with pytest.raises(DDPGError, match="another process"):
                train(**where)


def test_the_lock_keeps_out_a_second_process():
    train(out="run")
    with locked(Path("run")):
        _, err = python(ROOT / "train.py", "--resume", "run").communicate()
    assert "another process is training" in err


def test_a_hostile_environment_name_stays_one_folder_name():
    path = folder.create(None, Path("runs"), folder.Config(env="../../a b:$(c)/D-v0"))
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
@pytest.mark.slow
def test_a_stopped_run_resumes_to_identical_bits(uninterrupted, name):
    process = python(ROOT / "train.py", *FLAGS, "--out", "my run", "--checkpoint-every", 800)
    next(line for line in process.stdout if line.split()[0] == "1000")
    process.send_signal(number := getattr(signal, name))
    _, err = process.communicate()
    assert "Traceback" not in err
    assert 0 < load("my run/policy.npz").steps < 2400
    if name != "SIGKILL":
        assert process.returncode == (-number if name == "SIGINT" else 128 + number)
        assert f"train.py --resume '{Path('my run').absolute()}'" in err
    ddpg_tools.train(resume="my run")
    assert contents("my run") == uninterrupted


@posix
@pytest.mark.parametrize(("signals", "saved"), [(2, 44), (1, 45)], ids=["hung", "only long"])
def test_a_long_episode_neither_holds_up_a_stop_nor_loses_work(monkeypatch, capsys, signals, saved):
    monkeypatch.setattr("ddpg_tools.process.GRACE_SECONDS", -1)

    def reward(env):
        if len(env.received) == 45:
            for _ in range(signals):
                signal.raise_signal(signal.SIGINT)
            time.sleep(30 * (signals - 1))
        return 1.0

    with pytest.raises(KeyboardInterrupt):
        train(Toy(reward=reward, length=50), out="run", eval_every=0)
    assert load("run/checkpoint.npz").steps == load("run/policy.npz").steps == saved
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert train(Toy(length=50), resume="run").policy.steps == 60
    assert "not bit-exact" in capsys.readouterr().out


@posix
def test_a_signal_in_the_last_episode_still_stops_the_caller():
    env = Toy(
        reward=lambda env: (len(env.received) == 58 and signal.raise_signal(signal.SIGINT)) or 1
    )
    with pytest.raises(KeyboardInterrupt):
        train(env, out="run", eval_every=0)
    assert load("run/checkpoint.npz").steps == 60


@pytest.mark.parametrize(
    ("length", "seconds", "steps"), [(5, 0.4, [0, 15, 30, 45]), (0, 2, [0, 11, 22, 33, 44, 55])]
)
def test_checkpoints_follow_the_clock_even_in_an_endless_episode(
    monkeypatch, length, seconds, steps
):
    saved = []
    env = Toy(reward=lambda env: saved.append(load("run/checkpoint.npz").steps) or 1, length=length)
    monkeypatch.setattr(time, "monotonic", lambda: seconds * len(saved))
    train(env, out="run", eval_every=0)
    assert sorted(set(saved)) == steps


def test_slow_writes_do_not_put_checkpoints_over_a_minute_apart(monkeypatch):
    written, env = [], Toy(length=0)  # a step takes 2 seconds, and a checkpoint 10
    monkeypatch.setattr(Archive, "save_checkpoint", lambda x, state: written.append(x.agent.steps))
    monkeypatch.setattr(time, "monotonic", lambda: 2 * len(env.received) + 10 * len(written))
    train(env, steps=120, eval_every=0)
    assert 2 * max(np.diff(written)) == 62


def test_extending_a_run_equals_a_longer_one_when_nothing_follows_a_schedule(monkeypatch):
    monkeypatch.setattr("ddpg_io.migrations.BLOCK_BYTES", 1000)  # several blocks of replay
    settings = {"lr_decay": 0, "noise_decay": 0, "quiet_noise": 1, "normalize": False}
    settings["eval_every"] = 200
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
        ({"steps": 50}, "at least the 60 that are done"),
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
    train(Toy(), out="run")
    with pytest.raises(DDPGError, match="began in Python"):
        train(resume="run")
    with pytest.raises(DDPGError, match="action bounds are"):
        train(lambda: Toy(Box(0, 9, (1,))), resume="run")


def test_plain_values_that_a_callback_sets_are_kept_and_others_do_no_harm():
    def note(agent, step):
        agent.seen, agent.states, agent.kinds = getattr(agent, "seen", 0) + 1, [step.s], {1, 2}

    train(out="run", callback=note)
    assert train(resume="run", steps=70, callback=note).policy.seen == 70


def test_a_run_resumes_with_its_arguments_in_another_order():
    train(Toy, out="run", env_kwargs={"length": 4, "ends": [0, 1]})
    assert train(Toy, resume="run", env_kwargs={"ends": [0, 1], "length": 4}, steps=70).score == 4


@pytest.mark.parametrize("name", ["progress.csv", "config.json"])
def test_a_text_file_that_is_held_open_costs_a_resume_only_a_warning(monkeypatch, capsys, name):
    train(Toy, out="run")
    Path("run", f"{name}.partial").mkdir()  # so that it cannot be written
    assert train(Toy, resume="run", steps=70).policy.steps == 70
    assert f"Warning: cannot write {Path('run', name).resolve()}" in capsys.readouterr().err


@posix
def test_one_signal_stops_an_evaluation():
    env = Toy(reward=lambda env: (len(env.received) == 62 and signal.raise_signal(2)) or 1)
    with pytest.raises(KeyboardInterrupt):
        train(env, out="run", eval_every=999)
    assert (len(env.received), load("run/checkpoint.npz").steps) == (62, 60)


def failing_writes(monkeypatch, fails):
    """Make a file's write fail whenever `fails(its name)`."""
    replace = Path.replace

    def write(self, target):
        if fails(target.name):
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", write)


@pytest.mark.parametrize("failing", ["checkpoint.npz", "policy.npz"])
def test_a_last_write_that_fails_is_a_warning_and_the_policy_is_returned(monkeypatch, failing):
    failing_writes(monkeypatch, lambda name: name == failing and env.received)
    result = train(env := Toy())
    assert (result.score, result.policy.steps) == (5, 60)
    assert f"{failing}: No space left" in result.warnings[0]


def test_the_best_policy_is_written_once_there_is_room(monkeypatch):
    env = Toy(reward=lambda env: -len(env.received))  # so the first score is the best
    failing_writes(monkeypatch, lambda name: name == "best.npz" and len(env.received) < 50)
    assert load(train(env, eval_every=20).folder / "best.npz").steps == 20


def test_a_full_disk_leaves_the_previous_files_whole(monkeypatch):
    train(out="run")
    before = {path: path.read_bytes() for path in Path("run").glob("*.np*")}

    def fill_the_disk(file, **arrays):
        file.write(b"half a file")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(DDPGError, match=r"\.npz: No space left"):
        ddpg_tools.train(resume="run", steps=100)
    assert {path: path.read_bytes() for path in before} == before
    assert not list(Path("run").glob("*.partial"))


@pytest.mark.parametrize("failing", ["policy.npz", "checkpoint.npz"])
def test_a_file_that_cannot_be_replaced_for_a_while_does_not_end_the_run(monkeypatch, failing):
    env, replace = Toy(), Path.replace

    def held_open(self, target):  # as on Windows, while ddpg-show reads it
        if target.name == failing and 10 < len(env.received) < 50:
            raise PermissionError(errno.EACCES, "in use")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", held_open)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    train(env, out="run", eval_every=0, checkpoint_every=10)
    assert load(f"run/{failing}").steps == 60


@posix
@pytest.mark.slow
def test_with_room_for_the_policy_alone_it_is_written_and_no_older_one_replaces_it():
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = python(ROOT / "train.py", *FLAGS, "--out", "run", preexec_fn=limit)
    assert "checkpoint.npz: File too large" in process.communicate()[1]
    assert load("run/checkpoint.npz").steps < load("run/policy.npz").steps == 2400
    with pytest.raises(ZeroDivisionError):
        ddpg_tools.train(resume="run", callback=lambda agent, step: agent.updates and 1 / 0)
    assert load("run/policy.npz").steps == 2400


@pytest.mark.parametrize("during", ["training", "the last evaluation"])
def test_an_exception_loses_nothing(capsys, during):
    at, step = (48, 47) if during == "training" else (62, 60)
    with pytest.raises(ZeroDivisionError) as caught:
        train(Toy(reward=lambda env: 1 / (len(env.received) - at)), out="run", eval_every=999)
    assert load("run/policy.npz").steps == load("run/checkpoint.npz").steps == step
    assert "resume=" in "".join(getattr(caught.value, "__notes__", capsys.readouterr().err))
    assert train(Toy, resume="run").score == 5


def test_extending_by_mistake_keeps_the_finished_policy_and_can_be_undone():
    finished = train(out="run").policy
    with pytest.raises(ZeroDivisionError):
        train(resume="run", steps=10**6, callback=lambda agent, step: 1 / (agent.steps < 70) < 0)
    assert load("run/policy-60.npz").act([1, 0, 0]) == finished.act([1, 0, 0])
    assert train(resume="run", steps=71).policy.steps == 71


def test_a_kill_before_the_first_checkpoint_leaves_the_folder_free(monkeypatch):
    written, replace = [], Path.replace
    monkeypatch.setattr(Path, "replace", lambda a, b: written.append(a.name) or replace(a, b))
    train(out="first")
    Path("run").mkdir()
    for name in ".lock", written[0]:
        Path("run", name).touch()
    assert written[0].startswith("checkpoint")
    assert train(out="run").policy.steps == 60


@pytest.mark.parametrize("out", ["run", None])
def test_an_environment_that_changes_the_directory_does_not_move_the_run(tmp_path, out):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    result = train(lambda: os.chdir(elsewhere) or Toy(), out=out)
    assert load(result.folder / "policy.npz").steps == 60
    assert not list(elsewhere.iterdir())


@posix
def test_another_interrupt_does_not_break_off_the_last_save(monkeypatch):
    savez = np.savez

    def interrupt(*arguments, **arrays):
        signal.raise_signal(signal.SIGINT)
        savez(*arguments, **arrays)

    def stop(agent, step):
        if agent.steps == 30:
            monkeypatch.setattr(np, "savez", interrupt)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(Toy, out="run", callback=stop)
    assert load("run/checkpoint.npz").steps == 30


class Other(Toy):
    pass


def test_a_resumed_run_keeps_to_its_environment_or_records_the_new_one():
    train(Toy, out="named")
    with pytest.raises(DDPGError, match=r"tests\.envs:Toy .* cannot resume with .*:Other"):
        train(Other, resume="named")
    train(Toy(), out="unnamed")
    train("tests.envs:Toy", resume="unnamed")
    assert folder.read_config(Path("unnamed")).env == "tests.envs:Toy"


def test_best_is_judged_on_the_starts_that_two_evaluations_share():
    def reward(env):  # the first start is easy, and the policy gets worse
        return (
            100.0 * (env.np_random.bit_generator.seed_seq.entropy == 10_000)
            - len(env.received) / 100
        )

    result = train(lambda: Toy(reward=reward), eval_every=20, final_episodes=1)
    assert load(result.folder / "best.npz").steps == 20
