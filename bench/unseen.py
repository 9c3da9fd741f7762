"""Eight nonlinear tasks from different fields. Never tune on them.

A figure is the final noise-free policy's shortfall: the percentage that it misses of the gain that
dynamic programming makes over the best constant action.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from bench import known
from bench.grid import Model
from ddpg_tools.errors import report_errors


def fishery(fish: Any, effort: Any, weather: Any) -> Any:
    """Tonnes of fish grow logistically, but poorly when they are few. Effort has a price."""
    catch = fish * (1 - np.exp(-effort))
    left = fish - catch
    growth = 0.5 * left * (1 - left / 1000) * left / (left + 100)
    return (left + growth) * np.exp(0.1 * weather), catch - 150 * effort


def savings(capital: Any, share_spent: Any, luck: Any) -> Any:
    """Output is spent or invested, and the joy of spending is its logarithm."""
    output = capital**0.35
    invested = (1 - share_spent) * output * np.exp(0.1 * luck)
    return 0.9 * capital + invested, np.log(share_spent * output)


def epidemic(susceptible: Any, ill: Any, distancing: Any, _: Any) -> Any:
    """Immunity fades. Distancing costs, and so do more cases than the hospitals can take."""
    cases = 0.6 * (1 - distancing) * susceptible * ill + 0.0005
    cost = 5 * ill + 100 * np.maximum(ill - 0.06, 0) + 2 * distancing**2
    return susceptible - cases + 0.02 * (1 - susceptible - ill), 0.8 * ill + cases, -cost


def reactor(reactant: Any, kelvin: Any, coolant: Any, _: Any) -> Any:
    """Hold an exothermic reaction in a stirred tank at 350 K, where it is unstable."""
    for _ in range(4):
        burnt = reactant * (1 - np.exp(-0.0125 * 7.2e10 * np.exp(-8750 / kelvin)))
        reactant = reactant + 0.0125 * (1 - reactant) - burnt
        kelvin = kelvin + 0.0125 * (350 - kelvin + 2.09 * (coolant - kelvin)) + 209 * burnt
    return reactant, kelvin, -np.abs(kelvin - 350)


def anaesthetic(blood: Any, brain: Any, dose: Any, _: Any) -> Any:
    """A drug reaches the brain late, and its effect follows a steep curve. Hold that at 50."""
    blood, brain = 0.85 * blood + 0.02 * dose, brain + 0.2 * (blood - brain)
    alertness = 100 / (1 + (brain / 3) ** 3)
    return blood, brain, -np.abs(alertness - 50) - 0.01 * dose


def ramp(density: Any, queue: Any, admitted: Any, traffic: Any) -> Any:
    """Meter a motorway's ramp. Flow collapses in a jam, and the cars that wait cost too."""
    admitted = np.minimum(admitted, queue + 6)
    flow = density * np.exp(-((density / 33) ** 2) / 2)
    density = density + 0.25 * (13 + 1.5 * traffic + admitted - flow)
    return density, queue + 6 - admitted, flow - 0.1 * density - 0.05 * queue


def turbine(speed: Any, wind: Any, torque: Any, gust: Any) -> Any:
    """A rotor takes most from the wind at one ratio of speeds. The generator has losses."""
    captured = 0.01 * wind**3 * np.exp(-(((speed / wind - 1) / 0.4) ** 2))
    power = torque * speed - 2 * torque**2
    return speed + captured / speed - torque, wind + 0.1 * (8 - wind) + 0.5 * gust, power


def levitation(gap: Any, speed: Any, current: Any, _: Any) -> Any:
    """Hang a ball 10 mm below a magnet, whose pull falls with the square of the gap."""
    speed = speed + 0.5 * (1 - (current * 15 / (gap + 5)) ** 2)
    return gap + 0.5 * speed, speed, -np.abs(gap - 10) - 0.1 * current**2


MODELS = {
    "fishery": Model(fishery, [(1, 1500)], [(100, 1000)], (0, 1), random=True),
    "savings": Model(savings, [(0.1, 30)], [(0.5, 20)], (0.05, 1), random=True, length=50),
    "epidemic": Model(epidemic, [(0, 1), (0, 0.4)], [(0.5, 0.9), (0.005, 0.08)], (0, 0.9)),
    "reactor": Model(reactor, [(0, 1), (300, 450)], [(0.3, 0.7), (335, 355)], (270, 330)),
    "anaesthetic": Model(anaesthetic, [(0, 16), (0, 10)], [(0, 5), (0, 5)], (0, 100), length=60),
    "ramp": Model(ramp, [(5, 100), (0, 200)], [(15, 50), (0, 80)], (0, 15), random=True),
    "turbine": Model(turbine, [(2, 18), (3, 14)], [(5, 11), (6, 10)], (0, 1.5), random=True),
    "levitation": Model(levitation, [(0, 25), (-6, 6)], [(6, 14), (-0.5, 0.5)], (0, 2.5)),
}


@cache
def yardstick(name: str) -> tuple[float, float]:
    make = partial(replace, MODELS[name])
    best = max(MODELS[name].controllers(), key=partial(known.mean_return, make))
    return known.reference_and_gain(make, best)


def shortfall(name: str, act: known.Act) -> float:
    return known.shortfall(partial(replace, MODELS[name]), act, *yardstick(name))


def main() -> None:
    cases = {
        name: known.Case(partial(replace, model), 10_000, partial(shortfall, name))
        for name, model in MODELS.items()
    }
    known.report_shortfalls(cases, known.parser("unseen", __doc__))


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
