"""The actor climbing the critic: plain DDPG on a task of one state and one step, so that Q is r."""

from typing import TYPE_CHECKING

import numpy as np

from ddpg_np import DDPG, join
from ddpg_tools.display import print_table
from ddpg_tools.errors import report_errors
from ddpg_tools.figures import BLUE, GREY, RED
from ddpg_tools.process import one_thread
from experiments import common
from nn import Adam

if TYPE_CHECKING:
    from matplotlib.figure import Figure

S, START, RATE = [1.0], -0.8, 2e-4  # the state, and the actor's first action and learning rate


def main() -> None:
    args = common.parser("climb", __doc__).parse_args()
    agent, path = DDPG(1, [-1], [1], actor_lr=0, warmup=200), []
    agent.actor.params[-1] = np.arctanh(START)  # the output's bias
    with one_thread():
        for step in range(1100):  # the critic learns alone for a while
            if step == 900:
                agent.actor_lr = RATE
                agent.actor_adam = Adam(agent.actor.params)
            if step >= 900 and step % 20 == 0:
                path.append(agent.act(S).item())
            a = agent.explore(S)
            agent.remember(S, a, agent.rng.normal(-((a[0] - 0.4) ** 2), 0.1), S, True, False)
            agent.update()
    print_table(["updates", "μ(s)"], [[20 * i, f"{a:.2f}"] for i, a in enumerate(path)])

    def draw(figure: "Figure") -> None:
        axes, grid = figure.subplots(), np.linspace(-1, 1, 200)
        q, along = (
            agent.critic(join(np.ones((1, len(a))), np.array([a])))[0] for a in (grid, path)
        )
        axes.plot(agent.replay.a[:200], agent.replay.r[:200], ".", color=GREY, label="rewards seen")
        axes.plot(grid, q, color=BLUE, lw=2, label="the critic, Q(s, a)")
        axes.plot(path, along, "o", color=RED, label="the actor, μ(s), every 20 updates")
        axes.annotate("it starts here", (path[0], along[0]), (10, -12), textcoords="offset points")
        axes.set(xlabel="action a, in one state s", ylabel="value")
        axes.legend()

    common.plot(args.plot, 6.5, draw)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
