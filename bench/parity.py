"""Stable-Baselines3's DDPG and our `DDPG`, given the same weights and the same batches.

Each figure is the distance between the two libraries' weights, over the distance that ours moved.
"""

import importlib
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from ddpg_np import DDPG
from ddpg_tools.cli import Parser, positive
from ddpg_tools.display import print_table
from ddpg_tools.errors import DDPGError, report_errors
from nn import Array, Network, flatten

RATE = 1e-3  # Stable-Baselines3 has one rate for both networks


def linears(module: Any) -> list[Any]:
    return [layer for layer in module.modules() if hasattr(layer, "weight")]


def give(network: Network, module: Any) -> None:
    matrices = [p for layer in network.layers for p in layer.params]
    for matrix, linear in zip(matrices, linears(module), strict=True):
        linear.weight.data.numpy()[:], linear.bias.data.numpy()[:] = matrix[:, :-1], matrix[:, -1]


def weights(module: Any) -> Array:
    return flatten([np.c_[x.weight.data.numpy(), x.bias.data.numpy()] for x in linears(module)])


def main() -> None:
    flags = Parser(prog="python -m bench.parity", description=__doc__)
    flags.add_argument("--updates", type=positive, default=100, help="(default: %(default)s)")
    updates = flags.parse_args().updates
    if not find_spec("stable_baselines3"):
        raise DDPGError("this needs the witness: pip install stable-baselines3")
    sb3, torch = map(importlib.import_module, ["stable_baselines3", "torch"])
    agent, env = DDPG(3, [-2], [2], actor_lr=RATE, critic_lr=RATE), gym.make("Pendulum-v1")
    peer = sb3.DDPG(
        "MlpPolicy",
        env,
        RATE,
        tau=agent.tau,
        gamma=agent.gamma,
        policy_kwargs={"net_arch": list(agent.hidden)},
        device="cpu",
    )
    peer.set_logger(sb3.common.logger.Logger(None, []))
    pairs = {
        "actor": (agent.actor, peer.actor),
        "critic": (agent.critic, peer.critic),
        "target actor": (agent.target_actor, peer.actor_target),
        "target critic": (agent.target_critic, peer.critic_target),
    }
    start = {name: ours.params.copy() for name, (ours, _) in pairs.items()}
    for ours, theirs in pairs.values():
        give(ours, theirs)
    batch = agent.replay.batch

    def shared_batch(rows: Array) -> Any:
        """Our agent's next batch, from which the peer takes one update first."""
        b = batch(rows)
        tensors = [torch.tensor(x.T) for x in (b.s, b.a, b.s2, b.terminated, b.r)]
        samples = sb3.common.type_aliases.ReplayBufferSamples(*tensors)
        with patch.object(peer.replay_buffer, "sample", return_value=samples):
            peer.train(gradient_steps=1, batch_size=len(rows))
        return b

    with patch.object(agent.replay, "batch", shared_batch):
        s, _ = env.reset(seed=0)
        while agent.updates < updates:
            s2, r, terminated, truncated, _ = env.step(a := agent.explore(s))
            agent.remember(s, a, float(r), s2, terminated, truncated)
            agent.update()
            s = env.reset()[0] if truncated else s2
    rows = []
    for name, (ours, theirs) in pairs.items():
        moved, apart = (np.linalg.norm(ours.params - x) for x in (start[name], weights(theirs)))
        rows.append([name, f"{moved:.3f}", f"{apart / moved:.1e}"])
    print_table([f"after {agent.updates} updates", "distance moved", "difference, over that"], rows)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
