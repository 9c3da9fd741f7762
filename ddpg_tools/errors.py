"""The one exception that this project raises on purpose."""


class DDPGError(ValueError):
    """A fault that the user can mend. The commands print it as one line, with no traceback."""
