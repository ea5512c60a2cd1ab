"""A search's folder. Each file appears whole or not at all, so a kill spoils nothing."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hitweave.errors import InputError
from hitweave.formats.atomic import atomic_output

PLAN, REPORTS = "plan.json", ("search.html", "search.json", "search.png")


def claim(out: Path, plan: Mapping[str, Any]) -> None:
    """Start a search in `out`, unless the same one has been started there."""
    if (out / PLAN).is_file():
        require_same(out / PLAN, plan)
        return
    if out.exists() and not (out.is_dir() and all(p.name[0] == "." for p in out.iterdir())):
        raise InputError(f"{out} is neither an empty folder nor that of a search.")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The folder {out} cannot be made: {error.strerror}.") from None
    write_json(out / PLAN, plan)


def require_same(path: Path, expected: Mapping[str, Any]) -> dict[str, Any]:
    """The file's contents, if they include what is expected."""
    try:
        stored = dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError):
        raise InputError(f"{path} is damaged, so the search needs another folder.") from None
    wanted = json.loads(json.dumps(expected))
    if changed := [key for key, value in wanted.items() if stored.get(key) != value]:
        raise InputError(
            f"{path} belongs to a search that differs in: {', '.join(changed)};"
            " repeat that one's command, or name another folder."
        )
    return stored


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    with atomic_output(path) as partial:
        partial.write_text(json.dumps(values, indent=1, allow_nan=False) + "\n", "utf-8")
