"""What a run borrows from its process, and gives back: threads, signals, a lock and memory."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from types import FrameType

import numpy as np
from threadpoolctl import ThreadpoolController

from ddpg_io import DDPGError, reporting_os_errors
from ddpg_np import Settings

GRACE_SECONDS = 3  # for an episode to end in; schedulers commonly send SIGKILL after 10
SIGNALS = signal.SIGINT, signal.SIGTERM
LOCK = ".lock"
_locked: set[Path] = set()  # the system's lock keeps out only other processes


@contextmanager
def one_thread() -> Iterator[None]:
    """Idle BLAS threads spin, so runs side by side would starve one another."""
    # Once glibc has freed one large block, it keeps smaller ones for reuse. Otherwise it returns
    # each update's temporaries to the system, and wide networks fault them in again every step.
    with suppress(MemoryError):
        np.empty(30_000_000, np.uint8)
    blas = ThreadpoolController().select(user_api="blas")
    with ExitStack() as stack:
        for library in blas.info():
            threads = min(chosen_threads(library["internal_api"]), library["num_threads"])
            stack.enter_context(blas.select(filepath=library["filepath"]).limit(limits=threads))
        yield


def chosen_threads(library: str) -> int:
    """1, unless a variable asks for more. The library misses one that was set after it loaded."""
    text = os.environ.get(f"{library.upper()}_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    outermost = text.split(",")[0].strip()  # OpenMP allows a count for each level of nesting
    return max(int(outermost), 1) if outermost.isdecimal() else 1


if sys.platform != "win32":  # Python would drop a signal that reached a child as it was forked
    _mask = threading.local()

    def _block_signals() -> None:
        _mask.before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)

    def _unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _mask.before)

    os.register_at_fork(before=_block_signals, after_in_parent=_unblock, after_in_child=_unblock)


class StopRequest:
    """Ctrl-C or SIGTERM sets a flag, which the loop reads between steps. A second stops at once."""

    def __init__(self) -> None:
        self.signal, self.deadline, self.process = 0, float("inf"), os.getpid()
        self.forced = self.saving = False
        main = threading.current_thread() is threading.main_thread()  # no other may set handlers
        handlers = {number: signal.getsignal(number) for number in SIGNALS if main}
        self.previous = {number: x for number, x in handlers.items() if x != signal.SIG_IGN}

    def set_handlers(self) -> None:
        for number in self.previous:
            signal.signal(number, self._receive)

    def restore_handlers(self) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self.process:  # a forked child, which has no run to save
            self.restore_handlers()
            signal.raise_signal(number)
        elif not self.signal:
            self.signal, self.deadline = number, time.monotonic() + GRACE_SECONDS
        elif not self.saving:  # the last save is what a stop is for
            self.forced = True
            self.stop_if_asked()

    def stop_if_asked(self) -> None:
        if number := self.signal:
            self.saving = True
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder. The system drops the lock when the process ends, however it ends."""
    if (folder := folder.resolve()) in _locked:
        raise DDPGError(f"another process or thread is training in {folder}")
    with reporting_os_errors("write", folder):
        file = (folder / LOCK).open("ab")
    with file:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # a forked child does not share it
        except (BlockingIOError, PermissionError):
            raise DDPGError(f"another process is training in {folder}") from None
        except OSError:  # some clusters' file systems have no locks
            pass
        _locked.add(folder)
        try:
            yield
        finally:
            _locked.remove(folder)


def check_memory(settings: Settings, obs_dim: int, act_dim: int) -> None:
    """NumPy reserves pages lazily, so without this an oversized run would die hours in."""
    row = 2 * obs_dim + act_dim + 6
    nets = [obs_dim, *settings.hidden, act_dim], [obs_dim + act_dim, *settings.critic_hidden, 1]
    weights = sum((n_in + 1) * n_out for widths in nets for n_in, n_out in pairwise(widths))
    floats = {
        "the replay buffer (--buffer-size)": min(settings.buffer_size, settings.steps) * row,
        "the networks (--hidden)": 8 * weights,  # with targets, Adam's moments and temporaries
        "a batch (--batch-size)": settings.batch_size * (2 * row + 3 * sum(map(sum, nets))),
    }
    needed, largest = 4 * sum(floats.values()), max(floats, key=floats.__getitem__)
    with suppress(MemoryError, ValueError):  # Windows and `ulimit -v` refuse the reservation
        np.empty(needed, np.uint8)
        if sys.platform == "win32":
            return
        if needed < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            return
    raise DDPGError(
        f"this run needs {needed / 1e9:,.1f} GB, mostly for {largest}, "
        "which is more memory than it can have"
    )
