"""`hitweave convert`."""


def convert() -> None:
    raise NotImplementedError
