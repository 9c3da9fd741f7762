"""Check every stage of the homework. The exit status is 0 only if all of them pass."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ddpg_tools.cli import Parser
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.process import one_thread
from homework import loop, stages
from homework.explain import explanation, unwritten_function


class Stage(NamedTuple):
    name: str
    check: Callable[[Any], None]  # it takes the student's module, and raises if that is wrong
    builds_on: tuple[int, ...] = ()
    slow: bool = False  # then it is not tried until all that it builds on has passed


def on_each_example(check: Callable[[Any, stages.Example], None]) -> Callable[[Any], None]:
    def checked(student: Any) -> None:
        for example in stages.examples():
            check(student, example)

    return checked


STAGES = {
    1: Stage("The dense layer", on_each_example(stages.check_dense)),
    2: Stage("ReLU and tanh", on_each_example(stages.check_activations)),
    3: Stage("The walk back through a network", on_each_example(stages.check_network), (1, 2)),
    4: Stage("The TD target", on_each_example(stages.check_td_target), (3,)),
    5: Stage("The critic's gradient", on_each_example(stages.check_critic_gradient), (3,)),
    6: Stage("∇aQ", on_each_example(stages.check_action_gradient), (3,)),
    7: Stage("The actor's gradient", on_each_example(stages.check_actor_gradient), (3, 6)),
    8: Stage("Polyak averaging", on_each_example(stages.check_polyak)),
    9: Stage("The update", on_each_example(stages.check_update), (4, 5, 7, 8)),
    10: Stage("The loop", loop.check_loop, (3, 8)),
    11: Stage("Pendulum", loop.check_pendulum, (9, 10), slow=True),
}


@dataclass
class Outcome:
    stage: int
    name: str
    status: str  # "passed", "failed", "not written" or "blocked"
    message: str = ""

    def __str__(self) -> str:
        return f"{self.stage}. {self.name}: {self.status}" + (self.message and f". {self.message}")


def attempt(work: Callable[[], None]) -> BaseException | None:
    try:
        work()
    except (Exception, SystemExit) as error:  # an exit in the student's code is not a pass
        return error
    return None


def outcomes(file: Path) -> Iterator[Outcome]:
    student = sys.modules["student"] = ModuleType("student")
    student.__file__ = str(file)
    if error := attempt(lambda: exec(compile(file.read_bytes(), file, "exec"), vars(student))):
        message = f"The file cannot be run.\n{explanation(error, file)}"
        for number, stage in STAGES.items():
            yield Outcome(number, stage.name, "failed" if number == 1 else "blocked", message)
            message = "The file cannot be run."
        return
    unpassed: set[int] = set()
    unwritten: set[str] = set()
    for number, stage in STAGES.items():
        waits_for = [str(earlier) for earlier in stage.builds_on if earlier in unpassed]
        untried = stage.slow and waits_for
        error = None if untried else attempt(lambda: stage.check(student))  # noqa: B023
        if not (error or untried):
            yield Outcome(number, stage.name, "passed")
            continue
        unpassed.add(number)
        function = unwritten_function(error, file)
        if function and function not in unwritten:
            unwritten.add(function)
            yield Outcome(number, stage.name, "not written", f"Write {function}.")
        elif error is None or waits_for:
            message = f"It builds on stage {' and '.join(waits_for)}, which must pass first."
            yield Outcome(number, stage.name, "blocked", message)
        else:
            yield Outcome(number, stage.name, "failed", explanation(error, file))


def main() -> None:
    flags = Parser(prog="python -m homework.check", description=__doc__)
    default = Path(__file__).with_name("my_ddpg.py")
    flags.add_argument("file", nargs="?", type=Path, default=default, help="(default: my_ddpg.py)")
    flags.add_argument("--json", action="store_true", help="print one JSON object, for a grader")
    args = flags.parse_args()
    if not args.file.is_file():
        raise DDPGError(f"there is no file {args.file}")
    results = []
    # With --json, all other output goes to stderr, including whatever the student's code prints.
    with one_thread(), redirect_stdout(sys.stderr if args.json else sys.stdout):
        for outcome in outcomes(args.file):
            print(outcome, flush=True)
            results.append(outcome)
    unpassed = [outcome for outcome in results if outcome.status != "passed"]
    passed = len(results) - len(unpassed)
    if args.json:
        report = {"passed": passed, "total": len(results), "stages": [*map(asdict, results)]}
        print(json.dumps(report, indent=2))
    elif unpassed:
        print(f"{passed} of {len(results)} stages passed. Next is stage {unpassed[0].stage}.")
    else:
        print(f"You have written DDPG. To see your pendulum, run: python {args.file}")
    if unpassed:
        raise SystemExit(1)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
