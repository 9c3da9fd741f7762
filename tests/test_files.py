"""Saved files: released formats open whole, and bad files are refused."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ddpg_tools
from ddpg_io import files
from ddpg_np import Agent, Settings, load
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_progress
from ddpg_tools.show import main as show
from tests.envs import ROOT, output_of, train

SAVED = ROOT / "tests" / "format-1"


def test_files_of_format_1_still_open_whole():
    """Never regenerate tests/format-1: it stands for the files that users already have."""
    expected = json.loads((SAVED / "expected.json").read_text())
    for name in "policy.npz", "checkpoint.npz":
        policy = load(SAVED / name)
        assert policy.act(expected["s"])[0] == pytest.approx(expected["act"], rel=1e-4)
        assert policy.q(expected["s"], [0.5]) == pytest.approx(expected["q"], rel=1e-4)


def test_a_checkpoint_of_format_1_learns_on_as_it_did_under_its_own_release(monkeypatch):
    with files.read(SAVED / "checkpoint.npz") as (meta, arrays):
        bounds = arrays["action_low"], arrays["action_high"]
        then = {"steps": 200, "actor_every": 1, "weight_decay": 0}
        agent = Agent(3, *bounds, Settings(**meta["settings"] | then))
        files.fill(agent, (meta, arrays))
    # That release drew its rows like this.
    monkeypatch.setattr(
        "ddpg_additions.agent.draw_recent", lambda _, m, p, rng, **half: rng.integers(60, size=m)
    )
    agent.replay.next_near_policy[:] = agent.replay.next_in_episode
    for _ in range(10):  # these use the targets, the replay, the generator and Adam's moments
        agent.update()
    s = [0.6, 0.8, -3]
    assert (agent.q(s, [0.5]), *agent.act(s)) == pytest.approx((-9.428449, -1.736044), rel=1e-4)


def test_a_run_of_format_1_resumes_and_shows(call):
    shutil.copytree(SAVED, "run")
    assert "-1272.5" in call(show, "run", "--episodes", 2)[1]
    assert ddpg_tools.train(resume="run").score == pytest.approx(-1272.54, abs=0.01)
    assert ddpg_tools.train(resume="run", steps=70).policy.updates == 50
    assert [row["step"] for row in read_progress(Path("run"))] == [60, 70]
    longer, old = ddpg_tools.train(resume="run", steps=200).policy, load(SAVED / "policy.npz")
    assert (longer.steps, longer.value.log, old.value.log) == (200, True, False)
    assert replace(longer.settings, steps=60) == old.settings


def test_a_policy_of_format_1_whose_warm_up_outlasted_its_run_opens():
    with np.load(SAVED / "policy.npz") as saved:
        rewrite({"settings": json.loads(saved["meta"].item())["settings"] | {"warmup": 500}})
    assert load("file.npz").act([1, 0, 0]) == load(SAVED / "policy.npz").act([1, 0, 0])


def rewrite(meta_changes=None, **array_changes):
    with np.load(SAVED / "policy.npz") as saved:
        meta = json.loads(saved["meta"].item()) | (meta_changes or {})
        np.savez("file.npz", **dict(saved) | {"meta": json.dumps(meta)} | array_changes)


def spoil_an_array_header():
    with zipfile.ZipFile(SAVED / "policy.npz") as old, zipfile.ZipFile("file.npz", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"'shape': (", b"'shape': [("))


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
        (lambda: rewrite({"version": 99}), "version 99.*upgrade"),
        (lambda: rewrite({"obs_dim": 4}), "damaged"),
        (lambda: rewrite({"version": "one"}), "damaged"),
        (lambda: rewrite({"settings": {}}), "damaged.*no warmup"),
        (lambda: spoil_an_array_header(), "damaged"),
        (lambda: rewrite(obs_mean=np.full(3, np.nan)), "not finite"),
        (lambda: rewrite(actor=np.array([Trap()])), "damaged"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_in_it_runs(spoil, message):
    spoil()
    with pytest.raises(DDPGError, match=message):
        load("file.npz")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("bug", [TypeError, KeyError, ValueError])
def test_a_bug_of_ours_is_not_blamed_on_the_file(bug):
    with pytest.raises(bug) as caught, files.read(SAVED / "policy.npz"):
        raise bug
    assert caught.type is bug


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
    assert not {"named", "gymnasium", "train", "experiments"} & set(output_of("-c", script).split())


def test_a_saved_policy_refuses_a_wrong_observation():
    with pytest.raises(DDPGError, match="size 2, but size 3"):
        load(SAVED / "policy.npz").act([1, 2])
