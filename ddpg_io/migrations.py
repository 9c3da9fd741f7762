"""Each released file format, turned into the next one. tests/format-N holds their fixtures."""

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ddpg_io.errors import damaged
from nn import Array

Saved = tuple[dict[str, Any], Mapping[str, Array]]
BLOCK_BYTES = 4_000_000
OLD_RECIPE = """replay.worst replay.best replay.any_terminated rare_costs.rows rare_costs.share
runaways.floor runaways.kept_share fitted_range relative_gap noise_factor n_step"""
REMOVED_SETTINGS = "refine", "spread_rare_costs"
# The settings that older formats lack take today's defaults. A run without additions takes these.
ADDITIONS_OFF = {"noise_decay": 0, "weight_decay": 0, "actor_every": 1}
ADDITIONS_OFF |= {"quiet_noise": 1, "recency": 0}


def blocks_of(rows: Array) -> dict[int, Array]:
    """The replay is saved in blocks, named by first row, so that loading never holds it twice."""
    size = max(1, BLOCK_BYTES // max(1, rows[:1].nbytes))
    return {first: rows[first : first + size] for first in range(0, len(rows), size)}


def todays_config(config: dict[str, Any]) -> dict[str, Any]:
    """A run's settings, as saved by any release."""
    config = {name: x for name, x in config.items() if name not in REMOVED_SETTINGS}
    preset = {"preset": "general"} if config.get("preset") == "auto" else {}
    lacking = {} if config.get("normalize", True) else ADDITIONS_OFF
    # A saved critic keeps its layers, and before this setting they were all ReLU.
    return {"smooth_critic": False} | lacking | config | preset


def from_format_1(meta: dict[str, Any], old: Mapping[str, Array]) -> Saved:
    """Format 1 had flat networks, running statistics, and sums in place of Adam's averages."""
    c, state, count = meta["settings"], meta.get("agent"), meta["scale_count"]
    c["warmup"] = min(c["warmup"], c["steps"] - 1)
    new = {name: old[name] for name in ("action_low", "action_high")}
    obs_dim, act_dim = meta["obs_dim"], int(np.sum(old["action_low"] < old["action_high"]))
    new["scale.shift"] = old["obs_mean"][:, None]
    new["scale.gain"] = (np.sqrt(old["obs_var"]) / (old["obs_var"] + 1e-60))[:, None]
    new["scale.high"] = np.array(10 if count else 3e38)
    new["scale.low"] = -new["scale.high"]
    values: dict[str, Any] = {"steps": state["steps"] if state else int(count)}
    values |= {"scale.count": int(count), "scale.reward": math.sqrt(meta["reward_square"]) or 1.0}
    for name, sizes, block, end in [
        ("actor", [obs_dim, act_dim], "ReLU", " Tanh"),
        ("critic", [obs_dim + act_dim, 1], "LayerNorm ReLU" if c["layer_norm"] else "ReLU", ""),
    ]:
        sizes[1:1] = c["hidden"]
        for copy in [name, f"target_{name}"] if state else [name]:
            values[copy], flat = f"Dense {block} " * len(c["hidden"]) + "Dense" + end, old[copy]
            for i, n_out in enumerate(sizes[1:]):
                matrix, flat = np.split(flat, [size := n_out * (sizes[i] + 1)])
                if matrix.size != size:
                    raise damaged(f"its {copy} has too few weights")
                new[f"{copy}.{i}"] = matrix.reshape(n_out, sizes[i] + 1)
        if state:
            new[f"{name}_adam.m"] = 0.1 * old[f"{name}_adam_m"]
            new[f"{name}_adam.v"] = 0.001 * old[f"{name}_adam_v"]
            values[f"{name}_adam.t"] = state["updates"]
    if state:
        values |= {"updates": state["updates"], "rng": state["rng"], "episode_steps": 0}
        values["replay.added"], new["noise.x"] = state["steps"], old["noise"][None]
        new["noise.keep"] = np.full((1, 1), 1 - c["noise_theta"] if c["noise"] == "ou" else 0)
        new["noise.weights"] = np.ones(1)
        new |= {name.replace("_", "."): old[name] for name in old if name.startswith("replay_")}
        run = meta["run"]
        run["config"] |= c | {"final_episodes": run["config"]["eval_episodes"]}
        scores = {row["step"]: x for row in run["rows"] if (x := row["eval_return"]) is not None}
        episodes, finished = run["config"]["eval_episodes"], state["steps"] == c["steps"]
        run.pop("env_rng")
        run |= {"evaluated": max(scores, default=0), "spent": 0}
        run["best"] = sorted(scores.values())[-1:] * episodes
        run["final"] = list(scores.values())[-1:] * episodes if finished else None
    meta |= {"layout": "", "values": values}
    return meta, new


def from_format_2(meta: dict[str, Any], old: Mapping[str, Array]) -> Saved:
    """Format 2 named the tanh penalty as a layer, and held n-step returns in one replay array."""
    values, blocks = meta["values"], [name for name in old if name.startswith("replay.")]
    new = {name.replace("noise.", "noise_process."): old[name] for name in old.keys() - blocks}
    for name in {"actor", "target_actor"} & values.keys():
        values[name] = values[name].replace(" Penalty", "")
    values |= {"value.unit": values["scale.reward"], "scale.fitted": bool(old["scale.high"] < 1e38)}
    for name in "reward", "count", "kept", "ceiling":
        values.pop(f"scale.{name}", None)
    if run := meta.get("run"):
        new |= _one_step_replay(meta, [old[name] for name in blocks])
        final, evaluated = run.pop("final"), run.pop("evaluated")
        run["episodes"] = [[x] for x in run.pop("returns")]
        run["scores"] = [(evaluated, {"returns": final or []})] if evaluated else []
        run |= {"baselines": {}, "finished": final is not None, "printed": values["steps"]}
        del run["spent"]
    return meta, new


def _one_step_replay(meta: dict[str, Any], blocks: list[Array]) -> dict[str, Array]:
    """A row was s, a, the discounted sum of k rewards, the state k steps on, terminated, and k."""
    if not blocks:
        return {}
    rows, obs_dim, gamma = np.concatenate(blocks), meta["obs_dim"], meta["settings"]["gamma"]
    s, a, sums, s2, terminated, k = np.split(
        rows, [obs_dim, -obs_dim - 3, -obs_dim - 2, -2, -1], axis=1
    )
    count, added, continues = len(rows), meta["values"]["replay.added"], k[:, 0] > 1
    s2[continues], terminated[continues] = np.roll(s, -1, axis=0)[continues], 0
    r, lengths = sums[:, 0].tolist(), k[:, 0].astype(int).tolist()
    for t in reversed(range(added - count, added)):  # newest first, so the later rewards are known
        r[t % count] -= sum(gamma**i * r[(t + i) % count] for i in range(1, lengths[t % count]))
    sums[:, 0] = r
    fields = {"s": s, "a": a, "r": sums, "s2": s2, "terminated": terminated, "continues": continues}
    starts = np.arange(count) * ~np.roll(continues, 1)
    fields["age"] = np.arange(count) - np.maximum.accumulate(starts)
    return {f"replay.{name}.{i}": x for name in fields for i, x in blocks_of(fields[name]).items()}


def from_format_3(meta: dict[str, Any], old: Mapping[str, Array]) -> Saved:
    """Format 3 kept the state of an older recipe. The next fit, if any is left, makes today's."""
    values, settings, added = meta["values"], meta["settings"], {}
    values |= {"value.log": "value.centre" in values, "value.centre": values.get("value.centre", 0)}
    values["scale.inherited"] = False
    if "run" in meta:
        for name in OLD_RECIPE.split():
            values.pop(name, None)
        values |= {"runaways.high": 0, "runaways.depth": 1e100, "value_limits": []}
        values |= {"noise_process.factor": 1, "noise_process.evenness": 1, "rates.backlog": 0}
        values |= {"next_fit": settings["warmup"], "env_random_state": "", "actor_share": 1}
        for name in [name for name in old if name.startswith("replay.continues.")]:
            added[name.replace("continues", "extends")] = np.zeros_like(old[name])
    return meta, ChainMap(added, old)  # type: ignore[arg-type]  # `old` is read only when needed


def from_format_4(meta: dict[str, Any], old: Mapping[str, Array]) -> Saved:
    """Format 4 capped no reward, and kept fine-tuning as a flag of the input scale."""
    values, run = meta["values"], meta.get("run")
    meta["settings"] = todays_config(meta["settings"])
    if run:
        run["config"] = todays_config(run["config"])
    for settings in [meta["settings"], run["config"]] if run else [meta["settings"]]:
        if not settings["normalize"]:  # without it, these had no effect
            settings |= {"log_costs": False, "clip_values": False, "skip_runaways": False}
            settings["quiet_noise"] = 1
    fine_tuning = values.pop("scale.inherited")
    if run:
        values["fine_tuning.active"] = fine_tuning
        values["fine_tuning.actor_share"] = values.pop("actor_share")
        # Only rules that the verdict no longer has read these.
        run.pop("recent_returns", None)
        for score in [*(x for _, x in run["scores"]), *run["baselines"].values()]:
            for name in "last_rewards", "one_start", "action_spread":
                score.pop(name, None)
        values["critic_adam.first_layer_size"] = old["critic.0"].size
        values |= {"reward_cap.low": -1e100, "reward_cap.high": 1e100}
    old_names = {}
    for name in old:
        new_name = name.replace("replay.continues.", "replay.next_in_episode.")
        old_names[new_name.replace("replay.extends.", "replay.next_near_policy.")] = name
        if name.startswith("replay.r."):
            old_names[name.replace(".r.", ".capped_r.")] = name
    return meta, _Renamed(old, old_names)


class _Renamed(Mapping[str, Array]):
    """A file's arrays under new names. Each is read only when it is needed."""

    def __init__(self, arrays: Mapping[str, Array], old_names: dict[str, str]) -> None:
        self.arrays = arrays
        self.old_names = old_names

    def __getitem__(self, name: str) -> Array:
        return self.arrays[self.old_names.get(name, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.old_names)

    def __len__(self) -> int:
        return len(self.old_names)


MIGRATIONS = [from_format_1, from_format_2, from_format_3, from_format_4]
