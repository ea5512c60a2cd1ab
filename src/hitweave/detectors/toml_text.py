"""TOML as people write it."""

import re

_NUMBERS = re.compile(r"\[\n((?: +[-+.e\d]+,\n)+) *\]")


def compact(text: str) -> str:
    """With each list of numbers on one line, where `tomli_w` gives each number its own."""
    return _NUMBERS.sub(lambda found: f"[{' '.join(found[1].split()).rstrip(',')}]", text)
