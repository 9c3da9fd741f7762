"""What a run borrows from its process, and gives back: threads, signals, a lock and memory."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from types import FrameType

import numpy as np
from threadpoolctl import threadpool_limits

from ddpg_io import DDPGError, reporting_os_errors
from ddpg_np import Agent, Settings

GRACE_SECONDS = 3  # so that a stop takes under 5 s; schedulers commonly send SIGKILL after 10
SIGNALS = signal.SIGINT, signal.SIGTERM
LOCK = ".lock"
_releases: list[Callable[[], None]] = []  # what a forked child must let go of


@contextmanager
def one_thread() -> Iterator[None]:
    """Idle BLAS threads spin, so runs side by side would starve one another."""
    # Once glibc has freed one large block, it keeps smaller ones for reuse. Otherwise it returns
    # each update's temporaries to the system, and wide networks fault them in again every step.
    with suppress(MemoryError):
        np.empty(30_000_000, np.uint8)
    names = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "GOTO", "MKL", "BLIS")]
    with threadpool_limits(None if any(map(os.environ.get, names)) else 1, "blas"):
        yield


@contextmanager
def _held(release: Callable[[], None]) -> Iterator[None]:
    """Call `release` at the end of the block, and in any child that is forked during it."""
    _releases.append(release)
    try:
        yield
    finally:
        _releases.remove(release)
        release()


if sys.platform != "win32":
    _forking = threading.local()

    def _before_fork() -> None:  # signals wait until the child has its own handlers back
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)

    def _after_fork() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)

    def _in_child() -> None:
        while _releases:
            _releases.pop()()
        _after_fork()

    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)


class StopRequest:
    """Ctrl-C or SIGTERM. The run stops between episodes, or at once if that takes too long."""

    def __init__(self) -> None:
        self.signal, self.urgent, self.saving = 0, False, False
        self.timer = threading.Timer(GRACE_SECONDS, self._repeat)
        main = threading.current_thread() is threading.main_thread()  # no other may set handlers
        handlers = {number: signal.getsignal(number) for number in SIGNALS if main}
        self.previous = {number: x for number, x in handlers.items() if x != signal.SIG_IGN}

    @contextmanager
    def listening(self) -> Iterator[None]:
        with _held(self._restore_handlers):
            self.set_handlers()
            yield

    def set_handlers(self) -> None:
        for number in self.previous:
            signal.signal(number, self._receive)

    def _restore_handlers(self) -> None:
        self.timer.cancel()
        for number, handler in self.previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.urgent, self.signal = bool(self.signal), self.signal or number
        if not self.urgent:
            self.timer.start()
        # Breaking into these would leave the agent half changed, so `Run.record` stops after them.
        indivisible = {"remember", "update"}
        inside = any(
            x.f_code.co_name in indivisible and isinstance(x.f_locals.get("self"), Agent)
            for x, _ in traceback.walk_stack(frame)
        )
        if self.urgent and not (inside or self.saving):  # the last save is what a stop is for
            self.stop_if_asked()

    def _repeat(self) -> None:
        if sys.platform == "win32":
            signal.raise_signal(self.signal)
        else:  # aimed at the main thread, it also breaks off a blocking call
            signal.pthread_kill(threading.main_thread().ident or 0, self.signal)

    def stop_if_asked(self) -> None:
        if number := self.signal:
            self.saving = True
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder. The system drops the lock when the process ends, however it ends."""
    with reporting_os_errors("write", folder):
        file = (folder / LOCK).open("ab")
    with _held(file.close):
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise DDPGError(f"another process is training in {folder}") from None
        except OSError:  # some clusters' file systems have no locks
            pass
        yield


def check_memory(settings: Settings, obs_dim: int, act_dim: int) -> None:
    """NumPy reserves pages lazily, so without this an oversized run would die hours in."""
    row = 2 * obs_dim + act_dim + 3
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
