"""ddpg-show: its numbers, its pictures and its refusals. Pictures need the plot extra."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from numpy.testing import assert_allclose

import ddpg_tools
from ddpg_np import Step
from ddpg_tools import plots
from ddpg_tools.errors import DDPGError
from ddpg_tools.folder import read_progress
from ddpg_tools.saved import SavedRun, groups
from ddpg_tools.show import main
from tests.envs import Toy, train


def test_show_repeats_the_runs_own_score(call):
    scores = [train(out=f"run{seed}", seed=seed).score for seed in (0, 1)]
    status, out, _ = call(main, "run0", "run1/policy.npz", "--episodes", 2)
    assert status == 0
    assert [line.split("|")[3].strip() for line in out.splitlines()[2:4]] == [
        f"{x:.5g}" for x in scores
    ]
    assert f"median {np.mean(scores):.5g}" in out


def test_a_plot_of_several_runs_one_of_them_unfinished(call):
    pytest.importorskip("matplotlib")
    for name in "ab":
        train(out=name, eval_every=20)
    log = Path("b/progress.csv")
    log.write_bytes(log.read_bytes()[:-25])  # as if caught in the middle of a row
    assert call(main, "a", "b", "--episodes", 1, "--plot", "new/plot.png")[0] == 0
    assert Path("new/plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_gif_needs_no_display(call, monkeypatch):
    pytest.importorskip("pygame")
    image = pytest.importorskip("PIL.Image")
    monkeypatch.delenv("DISPLAY", raising=False)
    train(out="run", max_episode_steps=12)
    assert call(main, "run", "--gif", "swing.gif")[0] == 0
    with image.open("swing.gif") as gif:
        assert gif.n_frames > 6
        milliseconds = sum(gif.seek(i) or gif.info["duration"] for i in range(gif.n_frames))
    assert milliseconds == 12 / 30 * 1000


class Drawn(Toy):
    metadata = {"render_modes": ("rgb_array",), "render_fps": None}  # noqa: RUF012

    def __init__(self, channels, render_mode=None, shade=0.5):
        super().__init__()
        self.channels, self.render_mode, self.shade = channels, render_mode, shade

    def render(self):
        return self.shade and np.full((8, 8, *self.channels), self.shade)


@pytest.mark.parametrize("channels", [[], [3], [4]], ids=["grey", "RGB", "RGBA"])
def test_frames_of_floats_of_nothing_and_in_a_window(call, monkeypatch, channels):
    pygame, shown = pytest.importorskip("pygame"), []
    image = pytest.importorskip("PIL.Image")
    train(Drawn, out="run", env_kwargs={"channels": channels})
    assert call(main, "run", "--gif", "a.gif")[0] == 0
    with image.open("a.gif") as gif:
        assert gif.convert("RGB").getpixel((0, 0)) == (127,) * 3
    assert "render()" in call(main, "run", "--gif", "a.gif", "--env-kwargs", '{"shade": null}')[2]
    monkeypatch.setenv("DISPLAY", "none")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(
        "pygame.display.flip", lambda: shown.append(pygame.display.get_surface().get_at((0, 0))[:3])
    )
    assert call(main, "run", "--watch", "--episodes", 1)[0] == 0
    assert shown == [(127,) * 3] * 6  # after the reset, and after each step


@pytest.mark.parametrize(
    ("flags", "shown", "score"),
    [
        ([], 'tests.envs:Toy {"length": 7} (limit 6)', "6"),
        (["--env", "Longer-v0"], "Longer-v0 (limit 8)", "8"),
        (["--env-kwargs", '{"length": 2}'], 'tests.envs:Toy {"length": 2} (limit 6)', "2"),
        (["--max-episode-steps", 3], 'tests.envs:Toy {"length": 7} (limit 3)', "3"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Overriding")
def test_a_score_belongs_to_the_environment_named_beside_it(call, flags, shown, score):
    gym.register("Longer-v0", Toy, kwargs={"length": 9}, max_episode_steps=8)
    train(Toy, out="run", env_kwargs={"length": 7}, max_episode_steps=6)
    row = call(main, "run", *flags)[1].splitlines()[2]
    assert [cell.strip() for cell in row.split("|")[2:4]] == [shown, score]


def test_runs_are_grouped_by_what_differs_besides_the_seed(call):
    cases = [{"gamma": 0.9}, {"gamma": 0.9, "seed": 1}, {"gamma": 0.99}]
    runs = [SavedRun(train(Toy, **case).folder, None) for case in cases]
    assert groups(runs) == {"gamma=0.9": runs[:2], "gamma=0.99": runs[2:]}
    plain = SavedRun(train(Toy, preset="plain").folder, None)
    assert list(groups([runs[2], plain])) == ["preset=general", "preset=plain"]
    assert "Over the 2 runs with gamma=0.9:" in call(main, *(run.folder for run in runs))[1]


def test_a_runs_best_policy_is_not_grouped_with_its_final_one_as_another_seed():
    folder = train(Toy).folder
    final, best = SavedRun(folder, None), SavedRun(folder / "best.npz", None)
    assert groups([final, best]) == {"file=policy.npz": [final], "file=best.npz": [best]}


def test_the_figure_of_a_run_from_python():
    pytest.importorskip("matplotlib")
    env = Toy(reward=lambda env: 1 - 1e4 * (len(env.received) < 9) + len(env.received) / 100)
    folder = train(env, warmup=5).folder
    ddpg_tools.plot(folder, "run.png", env)
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")
    (run := SavedRun(folder, env)).play(2, keep=2)
    learning, _, _, *episode = plots.overview([run]).axes
    assert learning.get_ylim()[0] > 0  # the first, awful returns are off the axis
    assert episode[0].lines[0].get_ydata().tolist() == [0, 1, 2, 3, 4]


def test_the_band_covers_each_run_only_where_it_has_data():
    logs = [
        [{"step": s, "y": y} for s, y in log] for log in ([(1, 0), (3, 4)], [(2, 5), (3, None)])
    ]
    steps, values = plots.band(logs, "y")
    assert steps.tolist() == [1, 2, 3]
    assert_allclose(values, [[0, 2, 4], [np.nan, 5, np.nan]])


@pytest.mark.parametrize(
    ("terminated", "obtained"), [(True, [1.9375, 1.875, 1.75, 1.5, 1]), (False, [2, 2, 2])]
)
def test_the_obtained_return_allows_for_the_time_limit(terminated, obtained):
    policy = SimpleNamespace(
        settings=SimpleNamespace(gamma=0.5), q=lambda s, a: 2, act=id
    )  # true for r = 1
    episode = [Step(None, None, 1, None, terminated and t == 4, False, {}) for t in range(5)]
    assert plots.predicted_and_obtained(policy, episode) == [(2, g) for g in obtained]


def with_named_inputs():
    parts = {"area": Box(0, 9), "level $": Box(0, 9), "goal": Dict(speed=Box(0, 9, (2,)))}
    return Toy(
        space=Dict(list(parts.items())),
        observe=lambda env: {"area": [1], "level $": [env.t], "goal": {"speed": [2, env.t / 2]}},
    )


@pytest.mark.parametrize(
    ("inputs", "strips"),
    [
        ([], [[r"level \$"], ["goal.speed[1]"]]),
        (["area,goal.speed[1]"], [["area", "goal.speed[1]"]]),
    ],
    ids=["those that vary", "chosen and overlaid"],
)
def test_the_episodes_inputs_are_drawn_by_name(inputs, strips):
    pytest.importorskip("matplotlib")
    (run := SavedRun(train(with_named_inputs).folder, None)).play(keep=1)
    drawn = plots.overview([run], inputs).axes[3:]
    assert [[line.get_label() for line in x.lines] for x in drawn] == [*strips, ["a[0]"], ["r"]]
    assert drawn[-3].lines[-1].get_ydata().tolist() == [0, 0.5, 1, 1.5, 2]
    with pytest.raises(DDPGError, match="no input goal: choose from area, level"):
        ddpg_tools.plot(run.folder, "a.png", inputs="goal")


def only_row(table):
    header, _, row = (line.split("|") for line in table.splitlines())
    return {name.strip(): cell.strip() for name, cell in zip(header, row, strict=True)}


def test_the_table_gives_the_episodes_length_and_how_many_terminated(call):
    train(Toy, out="run", env_kwargs={"length": 7, "ends": (1, 0)})
    cells = only_row(call(main, "run")[1])
    assert (cells["episodes"], cells["length"], cells["terminated"]) == ("2", "7", "100%")


def test_one_episode_has_no_standard_error(call):
    train(Toy, out="run")
    cells = only_row(call(main, "run", "--episodes", "1")[1])
    assert (cells["episodes"], cells["standard error"]) == ("1", "")


def test_blank_lines_in_progress_csv_change_nothing():
    log = train(Toy).folder / "progress.csv"
    clean = read_progress(log.parent)
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n   \r\n"))
    assert read_progress(log.parent) == clean


def test_a_legend_from_a_path_that_is_not_utf_8():
    pytest.importorskip("matplotlib")
    first = train(Toy, out=os.fsdecode(b"caf\xe9")).folder
    ddpg_tools.plot([first, train(Toy, init=first).folder], "a.png")
    assert Path("a.png").exists()


@pytest.mark.parametrize(
    ("spoil", "arguments", "cause"),
    [
        (None, "nowhere", "no run at nowhere"),
        (None, ".", "config.json"),
        ("run/policy.npz", "run", "policy.npz: it is damaged"),
        ("run/config.json", "run", "config.json is damaged"),
        (None, "run --episodes 0", "at least 1"),
        (None, "run --gif run/policy.npz", "must end in .gif"),
        (None, "run --plot a.png", 'pip install -e ".[plot]"'),
        (None, "run --env MountainCarContinuous-v0", "action bounds are"),
        (None, "toy", "--env module:Class"),
        (None, "run --env-kwargs nope", "JSON"),
    ],
)
def test_refusal(call, monkeypatch, spoil, arguments, cause):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    train(out="run", eval_every=0)
    train(Toy(), out="toy", eval_every=0)
    if spoil:
        Path(spoil).write_text("{")
    status, _, err = call(main, *arguments.split())
    assert status != 0
    assert cause in err
    assert err.count("\n") == 1


def test_a_figure_stays_put_when_the_environment_changes_the_directory(tmp_path):
    pytest.importorskip("matplotlib")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    ddpg_tools.plot(train(Toy).folder, "run.png", lambda: os.chdir(elsewhere) or Toy())
    assert (tmp_path / "run.png").exists()


def half(s):
    return 0.5


def test_a_baseline_is_scored_beside_the_runs_on_the_same_episodes(call):
    train(out="run")
    flags = "--episodes", 6, "--start", 2, "--baseline", f"{__name__}:half"
    *table, first, second = call(main, "run", "run/best.npz", *flags)[1].splitlines()
    expected = np.mean(ddpg_tools.evaluate(half, "Pendulum-v1", 8)[2:])
    assert [cell.strip() for cell in table[-1].split("|")[1:4:2]] == [
        "your baseline",
        f"{expected:.5g}",
    ]
    assert len(table) == 5
    assert all(f"your baseline ({expected:.5g}), on the same starts" in x for x in (first, second))


def test_a_set_point_that_differs_only_between_episodes_is_drawn():
    def observe(env):
        env.target = env.target if env.t else env.np_random.random()
        return [env.t, env.target, 7]

    env = Toy(space=Box(0, 9, (3,)), observe=observe)
    (run := SavedRun(train(env).folder, env)).play(1, keep=1)
    _, _, strips = plots.episode_panels(run, [])[0]
    assert strips == [["s[0]"], ["s[1]"]]


class AlwaysDrawn(Drawn):
    render_mode = "rgb_array"

    def __init__(self):
        super().__init__([3], "rgb_array")


def test_a_gif_of_a_class_that_fixes_its_render_mode(call):
    pytest.importorskip("PIL")
    train(AlwaysDrawn, out="run")
    assert call(main, "run", "--gif", "a.gif")[0] == 0
    assert Path("a.gif").read_bytes().startswith(b"GIF")
