"""`hitweave show`."""


def show() -> None:
    raise NotImplementedError
