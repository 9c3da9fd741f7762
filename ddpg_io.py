"""The core's plumbing: its error, checks on input, action bounds and the file format."""

import inspect
import json
import math
import os
import time
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, field, fields
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from nn import Array, Network

PathLike = str | os.PathLike[str]


class DDPGError(ValueError):
    """A fault that the user can mend. The commands print it as one line, with no traceback."""


class Diverged(DDPGError):
    """Learning has blown up, so the networks are not worth saving."""


# Checks


def setting(default: Any, allowed: str, meaning: str) -> Any:
    """A dataclass field. `allowed` is an interval, "(0, 1]", or choices, "a|b", or "" for any.

    A type in place of the default stands for None, which a rule will replace.
    """
    kind, default = (default, None) if isinstance(default, type) else (type(default), default)
    return field(default=default, metadata={"kind": kind, "allowed": allowed, "meaning": meaning})


def check_settings(settings: Any) -> None:
    """Refuse a value that a field does not allow, and store the others as plain Python values."""
    for spec in fields(settings):
        value = getattr(settings, spec.name)
        kind, allowed = spec.metadata["kind"], spec.metadata["allowed"]
        if value is None is spec.default:
            continue
        if kind is tuple:
            items = value if isinstance(value, list | tuple | np.ndarray) else [value]
            value = tuple(checked(spec.name, item, int, allowed) for item in items)
        else:
            value = checked(spec.name, value, kind, allowed)
        object.__setattr__(settings, spec.name, value)


def checked(name: str, value: Any, kind: type, allowed: str) -> Any:
    if kind in (int, float):
        low, high = map(float, allowed[1:-1].split(","))
        expected = f"a {'whole ' if kind is int else ''}number in {allowed}"
        good = bool(
            isinstance(value, int | float | np.integer | np.floating)
            and not isinstance(value, bool)
            and (low <= value if allowed[0] == "[" else low < value)
            and (value <= high if allowed[-1] == "]" else value < high)
            and (kind is float or value == int(value))
        )
    elif allowed:
        expected, good = allowed.replace("|", " or "), value in allowed.split("|")
    else:
        expected, good = f"a {kind.__name__}", isinstance(value, kind)
    if not good:
        raise DDPGError(f"{name} must be {expected}, not {value!r}")
    return kind(value)


def vector(value: Any, size: int, name: str) -> Array:
    """A flat float64 copy of `value`, which must hold `size` numbers that float32 can store."""
    try:
        x = np.array(value, np.float64).ravel()
    except (TypeError, ValueError):
        raise DDPGError(f"the {name} must be numeric, not this {type(value).__name__}") from None
    if x.size != size:
        raise DDPGError(f"the {name} has size {x.size}, but size {size} is expected")
    if not math.hypot(*x.tolist()) < 3e38:
        worst = np.abs(x).argmax()  # the first NaN, if there is one
        shown = "None" if value is None else x[worst]
        raise DDPGError(f"the {name} is not finite in float32: element {worst} is {shown}")
    return x


def reward(r: Any) -> float:
    return float(r) if isinstance(r, float) and abs(r) < 3e38 else vector(r, 1, "reward").item()


def check_ends(terminated: Any, truncated: Any) -> None:
    for name, flag in ("terminated", terminated), ("truncated", truncated):
        if not (flag is False or (np.size(flag) == 1 and flag in (0, 1))):
            raise DDPGError(f"{name} must be True or False, not {flag!r}")


def check_finite(step: int, **gradients: Array) -> None:
    for name, gradient in gradients.items():
        if not math.isfinite(gradient.dot(gradient)):
            raise Diverged(
                f"step {step}: the {name}'s loss is no longer finite: lower the learning rates"
            )


@contextmanager
def located(where: Callable[[], str]) -> Iterator[None]:
    """Begin the message of any refusal with where it happened."""
    try:
        yield
    except DDPGError as error:
        if not isinstance(error, Diverged):
            error.args = (f"{where()}: {error}",)
        raise


class Spaces:
    """The border with the environment: it checks what comes in, and maps actions to and from ±1.

    An action dimension with low = high is hidden from the networks: the critic would never see it
    vary, so its opinion of other values would be arbitrary, and the actor would chase that opinion.
    """

    def __init__(self, obs_dim: int, low: ArrayLike, high: ArrayLike) -> None:
        self.obs_dim = checked("obs_dim", obs_dim, int, "[1, inf)")
        self.layout = ""  # the order of a composite observation's parts, if known
        self.low, self.high = (
            np.array(x, None if isinstance(x, np.ndarray) else np.float32) for x in (low, high)
        )
        if self.low.dtype.kind != "f":
            raise DDPGError(f"DDPG needs continuous actions, but these are {self.low.dtype}")
        if self.low.shape != self.high.shape:
            raise DDPGError(f"action bounds differ in shape: {self.low.shape}, {self.high.shape}")
        self._low, self._high = (x.astype(np.float64).ravel() for x in (self.low, self.high))
        self._bounds = f"low {self._low.tolist()}, high {self._high.tolist()}"
        if not (np.abs([self._low, self._high]) < 1e38).all():
            raise DDPGError(f"DDPG needs real, finite action bounds, not {self._bounds}")
        free = np.flatnonzero(self._low < self._high)
        self.act_dim = len(free)
        if self.act_dim == 0 or (self._low > self._high).any():
            raise DDPGError(f"the action bounds leave nothing to choose: {self._bounds}")
        self._middle, self._half = (self._high + self._low) / 2, (self._high - self._low) / 2
        self._free, self._free_half = free, self._half[free]
        self._source = np.zeros(self.low.size, int)  # which network output drives each dimension
        self._source[free] = np.arange(self.act_dim)
        self._checked: tuple[Array, Array] = np.empty(0), np.empty(0)
        self._action: tuple[Any, bytes] = None, b""  # the last one given out, and what it held

    def observation(self, value: Any) -> Array:
        """A checked, read-only copy. The two newest copies, s and s′, pass without a new check."""
        older, newer = self._checked
        if value is not newer and value is not older:
            value = vector(value, self.obs_dim, "observation")
            value.flags.writeable = False
            self._checked = newer, value
        return value

    def to_env(self, a: Array) -> Array:
        """Scale in float64, then clip, then cast: in that order rounding cannot leave the box."""
        if math.isnan(a.dot(a)):
            raise Diverged("the policy's action is not finite")
        scaled = self._middle + self._half * a[self._source]
        action = np.minimum(np.maximum(scaled, self._low), self._high).astype(self.low.dtype)
        self._action = (action := action.reshape(self.low.shape)), action.tobytes()
        return action

    def from_env(self, action: Any) -> Array:
        return self._unit(vector(action, self.low.size, "action"))

    def _unit(self, action: Array) -> Array:
        return (action - self._middle)[self._free] / self._free_half

    def transition(
        self, s: Any, a: Any, r: Any, s2: Any, *ends: Any
    ) -> tuple[Array, Array, float, Array]:
        """Catch the ways in which a user's own loop could go quietly wrong."""
        if s is s2 or (type(s) is type(s2) is np.ndarray and np.shares_memory(s, s2)):
            raise DDPGError("s and s2 share memory: copy each observation that the env returns")
        check_ends(*ends)
        given, as_given = self._action
        if a is given is not None:
            if a.tobytes() != as_given:
                raise DDPGError("the action was changed in place: change a copy, or give env one")
            unit_a = self._unit(a.ravel())
        elif np.abs(unit_a := self.from_env(a)).max() > 1.001:
            raise DDPGError(f"the action {a} is outside its bounds: {self._bounds}")
        return self.observation(s), unit_a, reward(r), self.observation(s2)

    def require_same(self, other: "Spaces") -> None:
        """Refuse an environment, `other`, that a saved policy would misread."""
        ours, theirs = ((x.obs_dim, x.low.tolist(), x.high.tolist()) for x in (self, other))
        if ours != theirs:
            raise DDPGError(
                f"the saved observation size and action bounds are {ours}, "
                f"but the environment's are {theirs}"
            )
        if self.layout and other.layout and self.layout != other.layout:
            raise DDPGError(
                f"the saved observation's parts are {self.layout}, "
                f"but the environment's are {other.layout}"
            )


# Files: plain arrays and JSON in an .npz, with no pickle

FORMAT, VERSION = "ddpg-np", 2
BLOCK_BYTES = 4_000_000  # the replay is saved in blocks, so that loading never holds it twice
NOT_IN_FORMAT_1 = {"noise_decay": 0, "weight_decay": 0}  # settings, at the values that it implies
Saved = tuple[dict[str, Any], Mapping[str, Array]]
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(LookupError, ValueError, TypeError),
)


def parts(holder: Any, keys: Collection[Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """(name, holder, key) of each array, generator, network and plain value under `holder`.

    Saving and loading both take this walk, so whatever is added to an agent is kept too.
    """
    for key in keys:
        name, value = f"{prefix}{key}", holder[key]
        if name in ("settings", "spaces"):  # these rebuild the agent, and have their own place
            continue
        if isinstance(value, Network):
            yield name, holder, key
            value = [p for layer in value.layers for p in layer.params]
        elif hasattr(value, "everything"):  # a replay. Its count is loaded before it is used here
            yield f"{name}.added", vars(value), "added"
            rows, size = value.rows[: len(value)], max(1, BLOCK_BYTES // value.rows[0].nbytes)
            value = {i: rows[i : i + size] for i in range(0, len(rows), size)}
        elif isinstance(value, np.ndarray | np.random.Generator) or _is_plain(value):
            yield name, holder, key
            continue
        elif not isinstance(value, dict | list | tuple):
            if inspect.isroutine(value) or not hasattr(value, "__dict__"):
                raise DDPGError(f"cannot save the agent's {name}, a {type(value).__name__}")
            value = vars(value)
        yield from parts(value, value if isinstance(value, dict) else range(len(value)), f"{name}.")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | np.number | np.bool_)


def _layers(network: Network) -> str:
    return " ".join(type(layer).__name__ for layer in network.layers)


def write(path: PathLike, agent: Any, names: Collection[str], **more: Any) -> None:
    """Save the attributes of `agent` that are in `names`. `more` joins the file's JSON."""
    spaces = agent.spaces
    values: dict[str, Any] = {}
    arrays = {"action_low": spaces.low, "action_high": spaces.high}
    for name, holder, key in parts(vars(agent), names):
        value = holder[key]
        if isinstance(value, Network):
            values[name] = _layers(value)
        elif isinstance(value, np.random.Generator):
            values[name] = value.bit_generator.state
        elif _is_plain(value):
            values[name] = value
        elif np.isfinite(value).all():
            arrays[name] = value
        else:
            raise Diverged(f"not writing {path}, because its {name} array is not finite")
    meta = {"format": FORMAT, "version": VERSION, "settings": asdict(agent.settings)}
    meta |= {"obs_dim": spaces.obs_dim, "layout": spaces.layout, "values": values, **more}
    text = json.dumps(meta, default=lambda number: number.tolist())
    with replacing(path) as file:
        np.savez(file, meta=np.array(text.encode()), **arrays)


def fill(agent: Any, saved: Saved) -> None:
    """The reverse of `write`, into an agent that this code has built."""
    meta, arrays = saved
    values, agent.spaces.layout = meta["values"], meta["layout"]
    unused = {*values, *arrays} - {"meta", "action_low", "action_high"}
    if "replay.added" in values and not hasattr(agent, "replay"):  # a checkpoint's policy alone
        unused = {name for name in unused if hasattr(agent, name.split(".")[0])}
    for name, holder, key in parts(vars(agent), vars(agent)):
        value = holder[key]
        if name not in unused:
            raise DDPGError(f"the file has no {name}, so other code saved it")
        unused.remove(name)
        if isinstance(value, Network):
            if values[name] != _layers(value):
                raise DDPGError(
                    f"the file's {name} is {values[name]}, but the one here is {_layers(value)}"
                )
        elif isinstance(value, np.random.Generator):
            value.bit_generator.state = values[name]
        elif not isinstance(value, np.ndarray):
            holder[key] = values[name] if name in values else arrays[name]
        elif (array := arrays[name]).shape != value.shape:
            raise DDPGError(f"the file's {name} has shape {array.shape}, not {value.shape}")
        elif np.isfinite(array).all():
            value[...] = array
        else:
            raise ValueError(f"its {name} array is not finite")
    if unused:
        raise DDPGError(f"this code has no place for the file's {min(unused)}")


@contextmanager
def read(path: PathLike) -> Iterator[Saved]:
    """Open a saved file as (meta, arrays). Whatever fails inside the block counts as damage."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise DDPGError(f"cannot read {path}: {error.strerror}") from error
    try:
        with file, np.lib.npyio.NpzFile(file) as arrays, located(lambda: str(path)):
            meta = json.loads(arrays["meta"].item())
            if meta["format"] != FORMAT:
                raise ValueError(f"its format is {meta['format']!r}")
            if meta["version"] > VERSION:
                raise DDPGError(
                    f"it has format version {meta['version']}, and this ddpg-np reads "
                    f"up to {VERSION}: upgrade ddpg-np"
                )
            yield _from_format_1(meta, arrays) if meta["version"] == 1 else (meta, arrays)
    except DDPGError:
        raise
    except DAMAGE as error:
        raise DDPGError(f"{path} is damaged or is not a ddpg-np file ({error})") from error


def _from_format_1(meta: dict[str, Any], old: Mapping[str, Array]) -> Saved:
    """Format 1 had flat networks, running statistics, and sums in place of Adam's averages."""
    c, state, count = meta["settings"], meta.get("agent"), meta["scale_count"]
    c |= {"warmup": min(c["warmup"], c["steps"] - 1), **NOT_IN_FORMAT_1}
    new = {name: old[name] for name in ("action_low", "action_high")}
    obs_dim, act_dim = meta["obs_dim"], int(np.sum(old["action_low"] < old["action_high"]))
    new["scale.shift"] = old["obs_mean"][:, None]
    new["scale.gain"] = (np.sqrt(old["obs_var"]) / (old["obs_var"] + 1e-60))[:, None]
    new["scale.high"] = np.array(10 if count else 3e38)
    new["scale.low"] = -new["scale.high"]
    values: dict[str, Any] = {"steps": state["steps"] if state else int(count), "scale.kept": []}
    values |= {"scale.count": int(count), "scale.reward": math.sqrt(meta["reward_square"]) or 1.0}
    values["scale.ceiling"] = 1e6 * math.sqrt(meta["reward_square"]) or 1e-25
    for name, sizes, block, end in [
        ("actor", [obs_dim, act_dim], "ReLU", " Penalty Tanh" if c["tanh_penalty"] else " Tanh"),
        ("critic", [obs_dim + act_dim, 1], "LayerNorm ReLU" if c["layer_norm"] else "ReLU", ""),
    ]:
        sizes[1:1] = c["hidden"]
        for copy in [name, f"target_{name}"] if state else [name]:
            values[copy], flat = f"Dense {block} " * len(c["hidden"]) + "Dense" + end, old[copy]
            for i, n_out in enumerate(sizes[1:]):
                matrix, flat = np.split(flat, [n_out * (sizes[i] + 1)])
                new[f"{copy}.{i}"] = matrix.reshape(n_out, sizes[i] + 1)
        if state:
            new[f"{name}_adam.m"] = 0.1 * old[f"{name}_adam_m"]
            new[f"{name}_adam.v"] = 0.001 * old[f"{name}_adam_v"]
            values[f"{name}_adam.t"] = state["updates"]
    if state:
        values |= {"updates": state["updates"], "rng": state["rng"], "episode_steps": 0}
        if state["updates"] and count:  # its networks go on with the scale that they learned on
            values["scale.kept"] = np.flatnonzero(old["obs_var"]).tolist()
            values["scale.kept"] += [-1] * (meta["reward_square"] > 0)
        values["replay.added"], new["noise.x"] = state["steps"], old["noise"][None]
        new["noise.keep"] = np.full((1, 1), 1 - c["noise_theta"] if c["noise"] == "ou" else 0)
        new["noise.weights"] = np.ones(1)
        new |= {name.replace("_", "."): old[name] for name in old if name.startswith("replay_")}
        run = meta["run"]
        run["config"] |= c | {"final_episodes": run["config"]["eval_episodes"]}
        scores = {row["step"]: x for row in run["rows"] if (x := row["eval_return"]) is not None}
        episodes, finished = run["config"]["eval_episodes"], state["steps"] == c["steps"]
        run |= {"evaluated": max(scores, default=0), "spent": 0}
        run["best"] = sorted(scores.values())[-1:] * episodes
        run["final"] = list(scores.values())[-1:] * episodes if finished else None
    return meta | {"layout": "", "values": values}, new


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Report the operating system's refusals as one line that names `path`."""
    try:
        yield
    except OSError as error:
        raise DDPGError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a scratch file that takes the place of `path` once it is safely on the disk."""
    target = Path(path).expanduser()
    scratch = Path(f"{target}.partial")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            try:
                scratch.replace(target)
            except PermissionError:  # Windows refuses while a reader has the file open
                time.sleep(0.5)
                scratch.replace(target)
        finally:
            with suppress(OSError):
                scratch.unlink()
