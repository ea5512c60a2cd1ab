"""The error that users can mend themselves."""


class InputError(ValueError):
    """Bad input. The message is one sentence that names the cause."""
