"""What must hold in every event. A function gives None where the fields for it are absent."""

from collections.abc import Iterator, Sequence

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.flow import CLASSES
from hitweave.flow.gates.kinds import Faults
from hitweave.flow.targets import ENDED
from hitweave.formats.mlpf.layouts import HITS, KINDS, OBJECTS
from hitweave.formats.mlpf.records import Records, misaligned, repeated_numbers
from hitweave.formats.mlpf.to_events import unknown_classes
from hitweave.formats.rows import find_rows

ON_OBJECTS, ON_HITS = ([f"ytarget_{kind}" for kind in KINDS[name]] for name in (OBJECTS, HITS))

_ROUNDING = 1e-5  # relative, of float32


def targets_of(records: Records) -> Collection | None:
    return next(map(records.particles, records.views("ytarget")), None)


def numbered_views(records: Records) -> list[list[str]]:
    return [view for view in records.views("ytarget") if "particle_number" in records[view[0]]]


def target_rows(rows: Collection, targets: Collection) -> Array:
    """The target that each row's number names, or -1."""
    own, known = (
        np.nan_to_num(c["particle_number"], nan=-1).astype(np.int64) for c in (rows, targets)
    )
    return np.where(own > 0, find_rows(rows.group, own, targets.group, known), -1)


def missing_fields(records: Records) -> Faults:
    kinds = [name[2:] for view in records.views("X") for name in view]
    needed = [*(f"ytarget_{kind}" for kind in kinds), "genmet", "genjet", "targetjet"]
    if any(name.startswith("ycand") for name in records.fields):
        needed += ["ycand_track", "ycand_cluster"]
    missing = [name for name in needed if name not in records]
    return [(np.arange(len(records)), f"it lacks {', '.join(missing)}")] if missing else []


def lengths(prefix: str, records: Records) -> Faults | None:
    return misaligned(records, prefix) if records.views(prefix) else None


def numbering(records: Records) -> Faults | None:
    views = numbered_views(records)
    faults = [fault for view in views for fault in _numbering(records, view)]
    return faults + list(_differing(records, ["pdg"]) or []) if views else None


def _numbering(records: Records, view: Sequence[str]) -> Iterator[tuple[Array, str]]:
    targets = records.particles(view)
    yield from repeated_numbers(targets)
    yield unknown_classes(targets, CLASSES), "a target has an unknown class"
    for name in view:
        rows = records[name]
        filled = (rows["pdg"] != 0) | (rows["energy"] != 0)
        yield (
            rows.group[filled & ~(rows["particle_number"] > 0)],
            f"{name} has a target of number 0",
        )
    yield from _unrepresented(records, view, targets)


def _unrepresented(records: Records, names: Sequence[str], targets: Collection) -> Faults:
    for name in names:
        rows = records[name]
        lost = (rows["particle_number"] > 0) & (target_rows(rows, targets) < 0)
        yield rows.group[lost], f"{name} has a number with no representative"


def representation(records: Records) -> Faults | None:
    if ON_OBJECTS not in records.views("ytarget"):
        return None
    targets = records.particles(ON_OBJECTS)
    empty = (targets["pt"] <= 0) | (targets["energy"] <= 0)
    names = [name for view in numbered_views(records) for name in view]
    faults = [(targets.group[empty], "a target has no positive pt or energy")]
    return faults + list(_unrepresented(records, names, targets))


def agreement(records: Records) -> Faults | None:
    return _differing(records, ["charge", "pt", "eta", "sin_phi", "cos_phi", "energy"])


def _differing(records: Records, columns: Sequence[str]) -> Faults | None:
    if len(views := numbered_views(records)) < 2:
        return None
    on_objects, on_hits = map(records.particles, views)
    row = target_rows(on_hits, on_objects)
    on_hits, row = on_hits.take(np.flatnonzero(row >= 0)), row[row >= 0]
    same = {k: np.isclose(on_hits[k], on_objects[k][row], _ROUNDING, _ROUNDING) for k in columns}
    return [
        (on_hits.group[~v], f"a target's {k} differs between its views") for k, v in same.items()
    ]


def positions(records: Records) -> Faults | None:
    placed = {name: rows for name, rows in records.fields.items() if "x" in rows}
    return [
        (rows.group[~np.isfinite(rows["x"] + rows["y"] + rows["z"])], f"{name} has no position")
        for name, rows in placed.items()
    ] or None


def cluster_charges(records: Records) -> Faults | None:
    if (rows := records.fields.get("ytarget_cluster")) is None:
        return None
    return [(rows.group[rows["charge"] != 0], "a cluster's target is charged")]


def jet_numbers(records: Records) -> Faults | None:
    if ON_OBJECTS not in records.views("ytarget") or "targetjet" not in records:
        return None
    targets = records.particles(ON_OBJECTS)
    beyond = (targets["jet"] < -1) | (targets["jet"] >= records["targetjet"].counts[targets.group])
    return [(targets.group[beyond], "a target names a jet that does not exist")]


def endpoints(records: Records) -> Faults | None:
    if (targets := targets_of(records)) is None:
        return None
    status = np.nan_to_num(targets["simulator_status"]).astype(np.int64)
    return [(targets.group[status & ENDED == 0], "a target was never simulated")]


def candidate_classes(records: Records) -> Faults | None:
    names = [name for view in records.views("ycand") for name in view]
    return [
        (unknown_classes(records[k], CLASSES), f"{k} has an unknown class") for k in names
    ] or None


def missing_momenta(collision_energy: float, records: Records) -> Faults | None:
    if "genmet" not in records:
        return None
    met = records["genmet"]["pt"]
    return [(np.flatnonzero((met < 0) | (met > collision_energy)), "genmet is out of range")]
