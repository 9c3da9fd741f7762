"""Users' own environments: what has to work, and what gets one clear line."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Sequence, Tuple
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bench.units import Rescaled
from ddpg_np import Bounds, load
from ddpg_tools import evaluate
from ddpg_tools.errors import DDPGError
from tests.envs import Toy, stored, train

# Actions

BOXES = [
    Box(np.float32([0, -0.8]), np.float32([5, 0.8])),
    Box(10, 12, (1,)),
    Box(-0.9, 1.3, (2,)),
    Box(-0.9, 1.3, (2,), np.float64),
    Box(np.float32([1, 0, 3]), np.float32([1, 2, 3])),
    Box(-1, 2, (2, 3)),
    Box(-1, 2, ()),
]


@pytest.mark.parametrize("space", BOXES, ids=str)
def test_actions_fit_the_box_and_the_executed_one_is_stored(space):
    env = Toy(space)  # it asserts that every action is in the box
    result = train(env, noise_sigma=9, noise="gaussian", eval_every=0)
    low, high, free = space.low.ravel(), space.high.ravel(), (space.low < space.high).ravel()
    received = np.array(env.received).reshape(60, -1)
    assert_array_equal([received.min(axis=0), received.max(axis=0)], [low, high])
    expected = 2 * (received - low)[:, free] / (high - low)[free] - 1
    assert_allclose(stored(result.policy).a.T, expected, atol=1e-6)  # warm-up and policy alike
    action = load(result.folder / "policy.npz").act([0])
    assert (action.shape, action.dtype) == (space.shape, space.dtype)


@given(st.data(), st.sampled_from([16, 32, 64]))
def test_saturated_actions_are_the_ends_of_any_box(data, width):
    low, high = sorted(data.draw(st.floats(-1e4, 1e4, width=width)) for _ in range(2))
    assume(high - low > 1e-30)
    box = Bounds(*np.array([[low], [high]], f"float{width}"))
    for a, end in (-1, low), (1, high):
        action = box.to_env(np.float32([a])).item()
        assert low <= action <= high
        assert action == pytest.approx(end, abs=1e-11)


# Observations and rewards

SPACES = [
    Dict(position=Box(-1, 1, (2,)), gear=Discrete(3, start=1)),
    Tuple([Box(0, 1, (2, 2), np.float64), MultiBinary(2), Dict(x=MultiDiscrete([2, 3]))]),
    Discrete(4),
    Box(0, 255, (2, 3), np.uint8),
    Box(-1, 1, ()),
]


@pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
def test_observations_are_flattened(space):
    space.seed(0)
    observation = space.sample()
    flat = gym.spaces.flatten(space, observation)
    result = train(Toy(space=space, observe=lambda env: observation))
    assert_allclose(stored(result.policy).s[:, 0], flat, rtol=1e-6)
    given_to_act = observation if isinstance(space, Box) else flat
    assert load(result.folder / "policy.npz").act(given_to_act) == result.policy.act(flat)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_observation_changed_in_place_is_copied_and_an_episode_keeps_its_last_one(dtype):
    shared = np.zeros(1, dtype)

    def observe(env):
        shared[0] = env.t
        return shared

    batch = stored(train(Toy(observe=observe), n_step=1).policy)
    assert batch.s[0, :7].tolist() == [0, 1, 2, 3, 4, 0, 1]
    assert batch.s2[0, :7].tolist() == [1, 2, 3, 4, 5, 1, 2]


class Foreign:
    """Like a pandas table or a torch tensor: NumPy can read it, but its methods are its own."""

    def __init__(self, value):
        self.value, self.size, self.squeeze = value, lambda: None, lambda **_: self

    def __array__(self, dtype=None, copy=None):
        return np.array(self.value, dtype)


def test_observations_and_flags_are_whatever_numpy_can_read():
    class Tables(Toy):
        def step(self, action):
            s, r, terminated, truncated, info = super().step(action)
            return s, r, Foreign(truncated), Foreign(terminated), info

    space = Dict(a=Box(0, 9, (2, 2)), b=MultiDiscrete([2, 2]))
    observation = {"a": Foreign([[1, 2], [3, 4]]), "b": Foreign([0, 1])}
    batch = stored(train(Tables(space=space, observe=lambda env: observation)).policy)
    assert batch.s[:, 0].tolist() == [1, 2, 3, 4, 1, 0, 0, 1]
    assert batch.terminated[0, :5].tolist() == [0, 0, 0, 0, 1]


class NeedsGradient:
    """Like a torch tensor that requires a gradient."""

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")

    def detach(self):
        return Foreign(2)


@pytest.mark.parametrize(
    "reward",
    [
        2,
        np.float32(2),
        np.array(2.0),
        np.array([2.0]),
        np.int64(2),
        np.ma.array(2),
        NeedsGradient(),
    ],
)
def test_rewards_of_any_numeric_kind(reward):
    assert train(Toy(reward=lambda env: reward)).score == 10


@pytest.mark.parametrize(
    ("ends", "reward", "q"),
    [((0, 1), 1, 10), ((1, 0), 1, 1), ((1, 1), 1, 1), ((0, 1), 1000, 10_000)],
    ids=["truncated", "terminated", "both", "in the environment's units"],
)
@pytest.mark.slow
def test_only_termination_stops_the_bootstrap(ends, reward, q):
    env = Toy(observe=lambda env: [0], reward=lambda env: reward, length=1, ends=ends)
    result = train(env, steps=600, gamma=0.9, tau=0.5, critic_lr=0.03, lr_decay=0.5)
    policy = load(result.folder / "policy.npz")
    assert policy.q([0], policy.act([0])) == pytest.approx(q, rel=0.02)


@pytest.mark.parametrize("unit", [1000, 0.001])
def test_units_do_not_change_what_is_learned(unit):
    plain, other = (train(env, steps=200) for env in ("Pendulum-v1", Rescaled(unit)))
    assert_allclose(other.policy.actor.params, plain.policy.actor.params, atol=1e-3)
    assert other.score / unit == pytest.approx(plain.score, rel=1e-3)


# Instances and time limits


@pytest.mark.parametrize(("eval_every", "instances"), [(0, 1), (30, 2)])
def test_only_evaluation_builds_a_second_instance(eval_every, instances):
    built = []
    train(lambda: built.append(Toy()) or built[-1], eval_every=eval_every)
    assert len(built) == instances


def test_one_shared_instance_is_evaluated_without_changing_the_training():
    env = gym.make("Pendulum-v1", max_episode_steps=25)
    results = [
        train(env, eval_every=10),
        train(lambda: env, eval_every=10),
        train("Pendulum-v1", max_episode_steps=25, eval_every=0),
    ]
    assert len({result.policy.actor.params.tobytes() for result in results}) == 1


def test_a_time_limit_can_be_added_and_arguments_passed():
    assert train(Toy, env_kwargs={"length": 7}).score == 7
    assert train(Toy, env_kwargs={"length": 0}, max_episode_steps=3).score == 3


def test_arguments_arrive_in_the_order_given():
    seen = []
    train(lambda gains: seen.append(list(gains)) or Toy(), env_kwargs={"gains": {"p": 1, "i": 2}})
    assert seen == [["p", "i"]] * 2


def test_a_limit_that_an_inner_one_would_undercut_is_refused():
    gym.register("Inner-v0", lambda: gym.wrappers.TimeLimit(Toy(length=0), 4))
    for env in "Inner-v0", gym.wrappers.TimeLimit(gym.wrappers.TimeLimit(Toy(), 4), 99):
        with pytest.raises(DDPGError, match="own TimeLimit, 4"):
            train(env, max_episode_steps=9)


def test_an_environment_that_is_callable_is_not_a_factory():
    class Callable(Toy):
        def __call__(self):
            raise AssertionError

    assert train(Callable()).score == 5


def test_a_task_that_never_ends_trains_and_its_evaluation_stops(monkeypatch, capsys):
    monkeypatch.setattr("ddpg_tools.scoring.LONGEST_EPISODE", 7)
    result = train(Toy, env_kwargs={"length": 0})
    assert (result.score, stored(result.policy).s.max()) == (7, 59)
    assert "--max-episode-steps" in capsys.readouterr().err


def test_a_wrapper_that_runs_on_past_an_inner_limit_is_scored_whole():
    class ThreeLives(gym.Wrapper):
        def step(self, action):
            s, r, terminated, truncated, info = self.env.step(action)
            over = len(self.unwrapped.received) % 12 == 0
            return self.env.reset()[0] if truncated else s, r, terminated, over, info

    def env():
        return ThreeLives(gym.wrappers.TimeLimit(Toy(length=0), 4))

    assert (train(env).score, train(env, max_episode_steps=4).score) == (12, 4)


class Repeating(gym.Wrapper):
    def step(self, action):
        for _ in range(3):
            if (result := self.env.step(action.copy()))[3]:
                return result
        return self.env.step(action)


def test_a_time_limit_counts_the_agents_steps_or_the_run_says_where_it_is(capsys):
    wrapper = gym.envs.registration.WrapperSpec("Repeating", f"{__name__}:Repeating", {})
    gym.register(
        "Repeats-v0",
        Toy,
        max_episode_steps=40,
        kwargs={"length": 0},
        additional_wrappers=(wrapper,),
    )
    assert train("Repeats-v0", max_episode_steps=20).evaluation.lengths == [20, 20]
    assert "(limit 20)" in capsys.readouterr().out
    inner = Repeating(gym.wrappers.TimeLimit(Toy(length=0), 40))
    assert train(inner, max_episode_steps=20).evaluation.lengths == [10, 10]
    assert "(limit 20, limit 40 inside its wrappers)" in capsys.readouterr().out


def test_the_end_of_the_run_is_not_terminal():
    assert not stored(train(Toy(length=50)).policy).terminated.any()


def test_a_long_episode_is_fine_under_a_time_limit(monkeypatch):
    monkeypatch.setattr("ddpg_tools.scoring.LONGEST_EPISODE", 5)
    assert train(gym.wrappers.TimeLimit(Toy(length=0), 9)).score == 9


# Refusals


class OldStep(Toy):
    def step(self, action):
        return np.zeros(1), 0.0, False, {}


class OldReset(Toy):
    def reset(self):
        return np.zeros(1)


class NoOptions(Toy):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class Undecided(Toy):
    def step(self, action):
        return np.zeros(1), 0.0, None, False, {}


class Returning(Toy):
    def __init__(self, **results):
        super().__init__()
        vars(self).update({name: lambda *_, x=x, **__: x for name, x in results.items()})


class Narrowing(Toy):
    def reset(self, **arguments):
        self.action_space = Box(-0.5, 0.5) if self.received else self.action_space
        return super().reset(**arguments)


def late(bad, good):
    return lambda env: bad if len(env.received) == 33 else good


BIG = np.finfo(np.float32).max
REFUSED = [
    ("CartPole-v1", "continuous actions"),
    (Toy(Box(0, 5, (1,), np.int64)), "continuous actions"),
    (Toy(Dict(a=Box(0, 1))), "continuous actions"),
    (Toy(Box(-np.inf, 1, (1,))), "finite action bounds"),
    (Toy(Box(-BIG, BIG, (1,))), "finite action bounds"),
    (Toy(Box(1, 1, (1,))), "nothing to choose"),
    ("Pendulun-v1", "Did you mean"),
    ("no_such_module:Env-v0", "No module named 'no_such_module'"),
    ("my_env.py:Env-v0", r"with no \.py"),
    ("a:b:c", "cannot make"),
    (OldStep(), "five values"),
    (gym.wrappers.TimeLimit(OldStep(), 5), "five values"),
    (OldReset(), "unexpected keyword argument 'seed'.*old Gym"),
    (Returning(reset=([0], None)), "with a dict, not None"),
    (Returning(step=([0], 0, False, False, {}, 1)), "step must return 5 values, not 6"),
    (gym.wrappers.TimeLimit(Returning(step=(0,) * 6), 5), "too many values"),
    (Toy(space=Box(0, 1, (2, 3)), observe=lambda env: np.ones((3, 2))), r"shape is \(3, 2\)"),
    (Toy(space=Box(0, 9, (1,), np.uint8), observe=late([10], [1])), "step 33.*10 is not in"),
    (Toy(space=Box(0, 255, (1,), np.uint8), observe=late([256], [1])), "step 33.*256 is not in"),
    (Toy(space=OneOf([Discrete(2), Discrete(3)]), observe=late((0, 2), (1, 2))), "2 is not in"),
    (Toy(space=OneOf([Discrete(2)]), observe=late((-1, 0), (0, 0))), "-1 is not in"),
    (Toy(observe=late([1j], [1])), "step 33: the observation must be real numbers"),
    (Toy(space=Dict(x=Box(0, 1)), observe=late({"x": [1j]}, {"x": [1]})), "step 33.*not fit"),
    (Narrowing(), "step 6: the action space is now"),
    (lambda: "text", "gymnasium.Env"),
    (Toy(space=Dict(x=Tuple([gym.spaces.Text(5)]))), "Text observation"),
    (Toy(space=Sequence(Discrete(2))), "cannot be flattened"),
    (Toy(observe=late([1, 2], [1])), "step 33: the observation has size 2"),
    (Toy(space=Dict(x=Box(0, 1)), observe=late({"x": [1, 2]}, {"x": [1]})), "step 33.*size 2"),
    (Toy(space=Dict(x=Box(0, 1)), observe=late({}, {"x": [1]})), "step 33.*does not fit"),
    (Toy(observe=late([np.nan], [1])), "step 33: the observation is not finite"),
    (Toy(observe=late([1e39], [1])), "step 33: the observation is not finite"),
    (Toy(reward=late(-np.inf, 1)), "step 33: the reward is not finite"),
    (Toy(reward=late(np.ma.masked, 1)), "step 33: the reward is not finite.*masked"),
    (Toy(observe=late(np.ma.array([1], mask=True), [1])), "step 33: the observation.*masked"),
    (Toy(observe=late([np.ma.array(1, mask=True)], [1])), "step 33: the observation is not fin"),
    (Toy(space=Dict(x=Box(0, 1)), observe=late({"x": np.ma.masked}, {"x": [1]})), "33.*not fin"),
    (Toy(space=Discrete(3), observe=late(np.ma.array(1, mask=True), 1)), "33.*nan is not in"),
    (Toy(reward=late([1, 2], 1)), "step 33: the reward has size 2"),
    (Toy(space=MultiDiscrete([3, 3]), observe=late([4, 0], [1, 1])), "step 33.*does not fit"),
    (Toy(space=Discrete(3, start=1), observe=late(0, 1)), "step 33.*0 is not in"),
    (Toy(space=Discrete(3), observe=late(1.5, 1)), "step 33.*1.5 is not in"),
    (
        Toy(
            space=Dict(x=Box(0, 1, (2,)), y=Box(0, 1)),
            observe=late({"x": [1], "y": [1, 2]}, {"x": [1, 2], "y": [9]}),
        ),
        "step 33.*cannot reshape",
    ),
    (Undecided(), "terminated must be True or False, not None"),
    (gym.wrappers.TimeLimit(NoOptions(), 5), "keyword argument 'options'"),
    (lambda: gym.wrappers.NormalizeObservation(Toy()), "remove the NormalizeObservation"),
    (lambda: gym.wrappers.NormalizeReward(Toy()), "remove the NormalizeReward"),
    (gym.wrappers.ClipAction(Toy()), "remove the ClipAction"),
    ("toys.py", "module:Class or module:Id"),
    ("nowhere/Toy-v0", r"environment nowhere/Toy-v0: Namespace"),
    ("tests.envs:Tyo", "cannot make the environment tests.envs:Tyo"),
    (42, "env must be"),
    (gym.vector.SyncVectorEnv([Toy]), "vector environments"),
    (lambda: gym.vector.SyncVectorEnv([Toy]), "vector environments"),
]


@pytest.mark.parametrize(("env", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusal(env, message):
    with pytest.raises(DDPGError, match=message):
        train(env, eval_every=0)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(DDPGError, match=r"pip install .gymnasium\[box2d\]"):
        train("LunarLanderContinuous-v3")


@pytest.mark.parametrize(
    ("env", "settings", "message", "step"),
    [
        (Toy(reward=late(np.nan, 1)), {}, "step 33: the reward", 32),
        (Toy(), {"critic_lr": 1e30, "warmup": 31}, "step 3.: .* no longer finite", 30),
    ],
)
def test_a_nan_keeps_the_last_sound_policy(env, settings, message, step):
    with pytest.raises(DDPGError, match=message):
        train(env, out="run", checkpoint_every=10, eval_every=0, **settings)
    assert load("run/checkpoint.npz").steps == load("run/policy.npz").steps == step


@pytest.mark.parametrize(
    "settings",
    [{"steps": 10**12, "buffer_size": 10**12}, {"hidden": (10**6, 10**6)}, {"batch_size": 10**12}],
)
def test_a_run_too_large_for_memory_is_refused_at_the_start(settings):
    flag = "--" + list(settings)[-1].replace("_", "-")
    with pytest.raises(DDPGError, match=rf"needs [\d,.]+ GB.*{flag}"):
        train(**settings)
    assert not Path("runs").exists()


def test_a_nan_action_never_reaches_the_environment():
    policy = train(Toy).policy
    policy.actor.params[:] = np.nan
    with pytest.raises(DDPGError, match="the policy's action is not finite"):
        evaluate(policy, Toy)


def unpack_badly(*_):
    _, _, _, _, _ = range(4)  # the same ValueError that an old four-value step causes


def test_an_exception_in_the_users_own_code_keeps_its_traceback():
    gym.register("Broken-v0", unpack_badly)
    for env in "Broken-v0", Toy(reward=unpack_badly), Toy(observe=unpack_badly):
        with pytest.raises(ValueError, match="unpack") as caught:
            train(env)
        assert caught.traceback[-1].name == "unpack_badly"
