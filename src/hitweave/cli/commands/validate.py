"""`hitweave validate`."""


def validate() -> None:
    raise NotImplementedError
