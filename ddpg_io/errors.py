"""The errors that the user can mend, as opposed to bugs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class DDPGError(ValueError):
    """A fault that the user can mend. The commands print it as one line, with no traceback."""


class Diverged(DDPGError):
    """Learning has blown up, so the networks are not worth saving."""


def damaged(cause: object) -> DDPGError:
    """The error for a saved file that does not hold what it should."""
    return DDPGError(f"it is damaged or is not a ddpg-np file ({cause})")


@contextmanager
def prefix_errors(place: Callable[[], str]) -> Iterator[None]:
    """Begin the message of any `DDPGError` with `place()`, which says where it happened."""
    try:
        yield
    except DDPGError as error:
        error.args = (f"{place()}: {error}",)
        raise
