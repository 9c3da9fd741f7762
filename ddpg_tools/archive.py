"""The saved form of policies and checkpoints: plain arrays and JSON in an .npz, with no pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddpg_tools.errors import DDPGError
from ddpg_tools.files import PathLike, replacing
from nn import Array

if TYPE_CHECKING:
    from ddpg_np import Agent, Policy

FORMAT, VERSION = "ddpg-np", 1
BLOCK_BYTES = 4_000_000  # the replay is saved in blocks, so that loading never holds it twice
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(LookupError, ValueError, TypeError),
)


def policy_arrays(policy: "Policy") -> dict[str, Array]:
    """The policy's own arrays, not copies: saving reads them and loading fills them."""
    return {
        "actor": policy.actor.params,
        "critic": policy.critic.params,
        "obs_mean": policy.scale.mean,
        "obs_var": policy.scale.var,
    }


def agent_arrays(agent: "Agent") -> dict[str, Array]:
    """What a checkpoint holds beyond the policy's arrays."""
    arrays = {
        "target_actor": agent.target_actor.params,
        "target_critic": agent.target_critic.params,
        "actor_adam_m": agent.actor_adam.m,
        "actor_adam_v": agent.actor_adam.v,
        "critic_adam_m": agent.critic_adam.m,
        "critic_adam_v": agent.critic_adam.v,
        "noise": agent.noise.x,
    }
    rows = agent.replay.rows[: len(agent.replay)]
    block = max(1, BLOCK_BYTES // agent.replay.rows[0].nbytes)
    return arrays | {f"replay_{i}": rows[i : i + block] for i in range(0, len(rows), block)}


def save_policy(path: PathLike, policy: "Policy") -> None:
    _write(path, policy, {}, {})


def save_checkpoint(path: PathLike, agent: "Agent", run: dict[str, Any]) -> None:
    """Save an agent that is between episodes. `run` is the run's own state, as JSON values."""
    state = {"steps": agent.steps, "updates": agent.updates, "rng": agent.rng.bit_generator.state}
    _write(path, agent, agent_arrays(agent), {"agent": state, "run": run})


def _write(path: PathLike, policy: "Policy", more: dict[str, Any], state: dict[str, Any]) -> None:
    arrays: dict[str, Any] = policy_arrays(policy) | more
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise DDPGError(f"not writing {path}, because its {name} array is not finite")
    meta = {
        "format": FORMAT,
        "version": VERSION,
        "settings": asdict(policy.settings),
        "obs_dim": policy.obs_dim,
        "scale_count": policy.scale.count,
        "reward_square": policy.scale.reward_square,
    }
    text = json.dumps(meta | state, default=lambda array: array.tolist())
    arrays |= {"action_low": policy.box.low, "action_high": policy.box.high}
    with replacing(path) as file:
        np.savez(file, meta=np.array(text.encode()), **arrays)


@contextmanager
def read(path: PathLike) -> Iterator[tuple[dict[str, Any], Mapping[str, Array]]]:
    """Open a saved file as (meta, arrays). Whatever fails inside the block counts as damage."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise DDPGError(f"cannot read {path}: {error.strerror}") from error
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            meta = json.loads(arrays["meta"].item())
            if meta["format"] != FORMAT:
                raise ValueError(f"its format is {meta['format']!r}")
            if meta["version"] > VERSION:
                raise DDPGError(
                    f"{path} has format version {meta['version']}, and this ddpg-np reads "
                    f"up to {VERSION}: upgrade ddpg-np"
                )
            yield meta, arrays
    except DDPGError:
        raise
    except DAMAGE as error:
        raise DDPGError(f"{path} is damaged or is not a ddpg-np file ({error})") from error


def fill_policy(policy: "Policy", meta: dict[str, Any], saved: Mapping[str, Array]) -> None:
    _fill(policy_arrays(policy), saved)
    policy.scale.count = float(meta["scale_count"])
    policy.scale.reward_square = float(meta["reward_square"])
    policy.scale.refresh()


def fill_agent(agent: "Agent", meta: dict[str, Any], saved: Mapping[str, Array]) -> None:
    fill_policy(agent, meta, saved)
    state = meta["agent"]
    agent.steps = agent.replay.added = state["steps"]
    agent.updates = agent.actor_adam.t = agent.critic_adam.t = state["updates"]
    agent.rng.bit_generator.state = state["rng"]
    _fill(agent_arrays(agent), saved)


def _fill(arrays: dict[str, Array], saved: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        values = saved[name]
        if values.shape != array.shape or not np.isfinite(values).all():
            raise ValueError(f"its {name} array has the wrong shape or is not finite")
        array[...] = values
