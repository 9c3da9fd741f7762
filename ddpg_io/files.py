"""The file format: plain arrays and JSON in an .npz, with no pickle. docs/runs.md describes it."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_io.disk import PathLike, replacing, reporting_os_errors
from ddpg_io.errors import DDPGError, Diverged, damaged, prefix_errors
from ddpg_io.migrations import MIGRATIONS, Saved, blocks_of
from ddpg_io.tagged import is_data, tagged, untagged
from nn import Array, Network
from replay import Replay

FORMAT, VERSION = "ddpg-np", 5


def parts(agent: Any) -> Iterator[tuple[str, Any, Any]]:
    """(name, holder, key) of each array, generator, network and piece of data in an agent.

    Saving and loading both take this walk, so whatever is added to an agent is kept too. A policy
    is walked in the same way.
    """
    rebuilt = {"spaces", "bounds", "latest_mu"}  # a new agent makes these for itself
    if hasattr(agent, "replay"):
        rebuilt |= {argument.name for argument in fields(agent)}  # those of `DDPG`
    for name in vars(agent):
        if name not in rebuilt:
            yield from _parts(name, vars(agent), name, agent.settings)


def _parts(name: str, holder: Any, key: Any, settings: object) -> Iterator[tuple[str, Any, Any]]:
    value = holder[key]
    if value is settings:  # they are saved once, in the file's JSON
        return
    if isinstance(value, np.ndarray | np.random.Generator):
        yield name, holder, key
    elif is_data(value):
        if isinstance(holder, tuple):  # loading could not put it back
            raise DDPGError(f"cannot save the agent's {name}: change its tuple to a list")
        yield name, holder, key
    elif isinstance(value, Network):
        yield name, holder, key
        arrays = [p for layer in value.layers for p in layer.params]
        for i in range(len(arrays)):
            yield f"{name}.{i}", arrays, i
    elif isinstance(value, Replay):
        yield from _replay_parts(name, value, settings)
    else:
        members = _members(name, value)
        for inner in members if isinstance(members, dict) else range(len(members)):
            yield from _parts(f"{name}.{inner}", members, inner, settings)


def _replay_parts(name: str, replay: Replay, settings: object) -> Iterator[tuple[str, Any, Any]]:
    """Only the rows that are in use. The counters come first, so `len` is right when loading."""
    arrays = {field: x for field, x in vars(replay).items() if isinstance(x, np.ndarray)}
    for field in sorted(vars(replay).keys() - arrays):
        yield from _parts(f"{name}.{field}", vars(replay), field, settings)
    for field, array in arrays.items():
        blocks = blocks_of(array[: len(replay)])
        for first_row in blocks:
            yield f"{name}.{field}.{first_row}", blocks, first_row


def _members(name: str, value: Any) -> Any:
    """A container itself, or an object's attributes."""
    if type(value) in (dict, list, tuple):
        return value
    hides_state = isinstance(value, dict | list | tuple | set | Enum | type | partial)
    if hides_state or inspect.isroutine(value) or not hasattr(value, "__dict__"):
        raise DDPGError(f"cannot save the agent's {name}, a {type(value).__name__}")
    return vars(value)


def _layers(network: Network) -> str:
    return " ".join(type(layer).__name__ for layer in network.layers)


def write(path: PathLike, agent: Any, **more: Any) -> None:
    """Save an agent or a policy. `more` joins the file's JSON."""
    spaces = agent.spaces
    values: dict[str, Any] = {"steps": agent.steps}
    arrays = {"action_low": spaces.low, "action_high": spaces.high}
    for name, holder, key in parts(agent):
        value = holder[key]
        if isinstance(value, Network):
            values[name] = _layers(value)
        elif isinstance(value, np.random.Generator):
            values[name] = value.bit_generator.state
        elif not isinstance(value, np.ndarray):
            values[name] = tagged(value)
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
    """The reverse of `write`, into an agent or a policy that this code has built."""
    meta, arrays = saved
    values, agent.spaces.layout = meta["values"], meta["layout"]
    unused = {*values, *arrays} - {"meta", "action_low", "action_high"}
    if "replay.added" in values and not hasattr(agent, "replay"):  # a checkpoint's policy alone
        unused = {name for name in unused if hasattr(agent, name.split(".")[0])}
    for name, holder, key in parts(agent):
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
        elif name in values:
            holder[key] = untagged(values[name])
        elif not np.isfinite(array := arrays[name]).all():
            raise damaged(f"its {name} array is not finite")
        elif isinstance(value, np.ndarray) and array.shape == value.shape:
            value[...] = array
        elif isinstance(value, np.ndarray) and value.base is not None:  # of a network or a replay
            raise DDPGError(f"the file's {name} has shape {array.shape}, not {value.shape}")
        else:
            holder[key] = array
    for name in sorted(unused - {"steps"}):  # an agent counts its steps in its replay
        if "." in name:
            raise DDPGError(f"this code has no place for the file's {name}")
        # A callback set it.
        vars(agent)[name] = untagged(values[name]) if name in values else arrays[name]


@contextmanager
def read(path: PathLike) -> Iterator[Saved]:
    """Open a file of any released version as today's (meta, arrays)."""
    with reporting_os_errors("read", path):
        file = Path(path).expanduser().open("rb")
    with file, prefix_errors(lambda: str(path)):
        arrays: Mapping[str, Array] = _Arrays(file)
        with _decoding():
            meta = json.loads(arrays["meta"].item(), object_hook=_Object)
            known, version = meta["format"] == FORMAT, int(meta["version"])
        if not known or version < 1:
            raise damaged(f"its format is {meta['format']!r}, version {version}")
        if version > VERSION:
            raise DDPGError(
                f"it has format version {version}, and this ddpg-np reads "
                f"up to {VERSION}: upgrade ddpg-np"
            )
        for migrate in MIGRATIONS[version - 1 :]:
            meta, arrays = migrate(meta, arrays)
        yield meta, arrays


@contextmanager
def _decoding() -> Iterator[None]:
    """Only libraries' parsers run in this block, so whatever they raise is the file's fault."""
    try:
        yield
    except DDPGError:
        raise
    except Exception as error:
        raise damaged(error) from error


class _Object(dict[str, Any]):
    """A JSON object from a file. A key that it lacks is damage."""

    def __missing__(self, key: str) -> Any:
        raise damaged(f"it has no {key}")


class _Arrays(np.lib.npyio.NpzFile):
    """The arrays of a file. One that is missing or cannot be decoded is damage."""

    def __init__(self, file: Any) -> None:
        with _decoding():
            super().__init__(file)

    def __getitem__(self, name: str) -> Any:
        with _decoding():
            return super().__getitem__(name)
