"""Check the homework, stage by stage. The exit status is 0 only if every stage passes."""

import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from ddpg_tools.cli import Parser
from ddpg_tools.errors import DDPGError, report_errors
from ddpg_tools.process import one_thread
from homework import loop, stages
from homework.compare import Wrong


def on_each_example(check: Callable[[Any, stages.Example], None]) -> Callable[[Any], None]:
    def checked(student: Any) -> None:
        for example in stages.examples():
            check(student, example)

    return checked


STAGES = {
    "The dense layer": on_each_example(stages.check_dense),
    "ReLU and tanh": on_each_example(stages.check_activations),
    "The walk back through a network": on_each_example(stages.check_network),
    "The TD target": on_each_example(stages.check_td_target),
    "The critic's gradient": on_each_example(stages.check_critic_gradient),
    "∇aQ": on_each_example(stages.check_action_gradient),
    "The actor's gradient": on_each_example(stages.check_actor_gradient),
    "Polyak averaging": on_each_example(stages.check_polyak),
    "The update": on_each_example(stages.check_update),
    "The loop": loop.check_loop,
    "Pendulum": loop.check_pendulum,
}


def check(file: Path) -> None:
    if not file.is_file():
        raise DDPGError(f"there is no file {file}")
    student = sys.modules["student"] = ModuleType("student")
    student.__file__, stage = str(file), "Reading the file"
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(student))
        for number, (name, check_stage) in enumerate(STAGES.items(), 1):
            stage = f"{number}. {name}"
            check_stage(student)
            print(f"{stage}: passed", flush=True)
    except NotImplementedError as error:
        function = traceback.extract_tb(error.__traceback__)[-1]
        print(f"{stage}: not written yet. Next is `{function.name}`, at line {function.lineno}.")
    except Wrong as wrong:
        print(f"{stage}: failed. {wrong}")
    except (Exception, SystemExit):  # an exit in the student's code must not count as a pass
        print(f"{stage}: an exception", flush=True)
        traceback.print_exc()
    else:
        print("Every stage passed. You have written DDPG.")
        return
    raise SystemExit(1)


def main() -> None:
    flags = Parser(prog="python -m homework.check", description=__doc__)
    default = Path(__file__).with_name("my_ddpg.py")
    flags.add_argument("file", nargs="?", type=Path, default=default, help="(default: my_ddpg.py)")
    with one_thread():
        check(flags.parse_args().file)


if __name__ == "__main__":
    raise SystemExit(report_errors(main))
