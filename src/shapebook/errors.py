"""The error that the command line prints as one line."""


class ShapebookError(ValueError):
    """Something that the user can put right: a file, a setting or a line of input."""
