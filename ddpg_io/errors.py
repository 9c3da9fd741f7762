"""The errors that the user can mend, as opposed to bugs."""

from collections.abc import Callable
from contextlib import AbstractContextManager


class DDPGError(ValueError):
    """A fault that the user can mend. The commands print it as one line, with no traceback."""


class Diverged(DDPGError):
    """Learning has blown up, so the networks are not worth saving."""


def damaged(cause: object) -> DDPGError:
    """The error for a saved file that does not hold what it should."""
    return DDPGError(f"it is damaged or is not a ddpg-np file ({cause})")


class prefix_errors(AbstractContextManager[None]):
    """Begin the message of any `DDPGError` with `place()`, which says where it happened."""

    def __init__(self, place: Callable[[], str]) -> None:
        self.place = place

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, DDPGError):
            error.args = (f"{self.place()}: {error}",)
