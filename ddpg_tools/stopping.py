"""Ctrl-C and SIGTERM as requests that the run answers at a safe moment."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

GRACE_SECONDS = 5  # schedulers commonly follow SIGTERM with SIGKILL after 10 s or more


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0
        self.deadline = float("inf")

    @contextmanager
    def listening(self) -> Iterator[None]:
        main = threading.current_thread() is threading.main_thread()  # no other may set handlers
        numbers = [signal.SIGINT, signal.SIGTERM] if main else []
        previous = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.signal:  # asked twice: do not wait
            self.stop()
        self.signal, self.deadline = number, time.monotonic() + GRACE_SECONDS

    def stop_if_overdue(self) -> None:
        if self.signal and time.monotonic() > self.deadline:
            self.stop()

    def stop(self) -> None:
        raise KeyboardInterrupt if self.signal == signal.SIGINT else SystemExit(128 + self.signal)
