"""Events with targets as MLPF's matrices."""

from pathlib import Path

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.flow import CANDIDATES, DEPOSIT, OTHER
from hitweave.formats.mlpf.classes import particle_class
from hitweave.formats.mlpf.layouts import HITS, IN_TRACKER, JET, OBJECTS, PARTICLE, Layout
from hitweave.formats.mlpf.records import Records
from hitweave.formats.rows import find_rows

_TRUTH = ("targets", "target_jets", "gen_jets", "gen_met")
_NEEDS = {OBJECTS: ("helices", "clusters"), HITS: ("cells",)}


def representations(events: Events) -> list[str]:
    """Those that the events have the elements of."""
    return [name for name, needs in _NEEDS.items() if all(key in events.flow for key in needs)]


def to_records(events: Events, *layouts: Layout) -> Records:
    """No two of the `reference` may stand on one element: see `flow.contract.records_of`."""
    flow = events.flow
    needs = [name for layout in layouts for name in _NEEDS[layout.representation]]
    if missing := [name for name in (*_TRUTH, *needs) if name not in flow]:
        raise InputError(f"{events.source} has no {missing[0]}, which MLPF's data need.")
    if unlabelled := [name for name in needs if "representative" not in flow[name]]:
        raise InputError(
            f"The {unlabelled[0]} of the events from {events.source} have no labels, as after a"
            " reconstruction from raw hits, so give the file that was reconstructed."
        )
    fields = {}
    for layout in layouts:
        is_hits = layout.representation == HITS
        elements = _hits(events, layout.width) if is_hits else _objects(events)
        for kind, rows in elements.items():
            if lacking := [name for name in layout.features[kind] if name not in rows]:
                raise InputError(
                    f"{events.source} has no '{lacking[0]}', which version {layout.version} needs."
                )
            fields[f"X_{kind}"] = rows.only(layout.features[kind])
            fields[f"ytarget_{kind}"] = _targets(rows, flow["targets"], is_hits).only(
                layout.particle
            )
            if not is_hits:
                fields[f"ycand_{kind}"] = _candidates(rows, events).only(layout.particle)
    fields["genmet"] = flow["gen_met"].only(["pt"])
    fields["genjet"], fields["targetjet"] = (
        flow["gen_jets"].only(JET),
        flow["target_jets"].only(JET),
    )
    return Records(Path(events.source), events.event_id, fields)


def _objects(events: Events) -> dict[str, Collection]:
    helices, clusters = events.flow["helices"], events.flow["clusters"]
    cells = events.flow.get("cells")
    # Cells that were read from MLPF's own files do not know their clusters.
    knowing = cells is not None and (not len(clusters) or (cells["cluster_id"] >= 0).any())
    if "energy_muon" not in clusters and cells is not None and knowing:
        cells = cells.take(np.flatnonzero(cells["subdetector"] == OTHER))
        row = 1 + find_rows(
            cells.group, cells["cluster_id"], clusters.group, clusters["cluster_id"]
        )
        clusters = clusters.with_columns(
            n_muon_hits=np.bincount(row, minlength=len(clusters) + 1)[1:],
            energy_muon=np.bincount(row, cells["energy"], len(clusters) + 1)[1:],
        )
    et = clusters["energy"] * np.abs(np.sin(clusters["theta"]))
    return {
        "track": _turned(helices).with_columns(kind=np.full(len(helices), 1)),
        "cluster": _turned(clusters).with_columns(kind=np.full(len(clusters), 2), et=et),
    }


def _hits(events: Events, width: int) -> dict[str, Collection]:
    n = len(events.hits)
    # The narrower versions give tracker hits the calorimeter's kind.
    tracker = {"kind": np.full(n, 1 if width > 12 else 2), "subdetector": np.full(n, IN_TRACKER)}
    tracker |= {name: np.full(n, -1) for name in DEPOSIT if name not in events.hits}
    cells = events.flow["cells"]
    return {
        "hit_tracker": _seen_from_origin(events.hits.with_columns(**tracker)),
        "hit_calo": _seen_from_origin(cells.with_columns(kind=np.full(len(cells), 2))),
    }


def _seen_from_origin(hits: Collection) -> Collection:
    """As MLPF defines them, a hit's `sin_phi` and `cos_phi` carry a factor of sin(theta)."""
    x, y, z = hits["x"], hits["y"], hits["z"]
    across = np.hypot(x, y)
    r = np.hypot(across, z)
    with np.errstate(divide="ignore", invalid="ignore"):  # the check of all values reports these
        angles = {"eta": np.arcsinh(z / across), "sin_phi": y / r, "cos_phi": x / r}
        return hits.with_columns(et=hits["energy"] * across / r, **angles)


def _turned(rows: Collection) -> Collection:
    return rows.with_columns(sin_phi=np.sin(rows["phi"]), cos_phi=np.cos(rows["phi"]))


def _on_rows(elements: Collection, particles: Collection, row: Array) -> Collection:
    """For each element the particle in `row`, and zeros for -1 and for what it does not have."""
    particles, filled = _turned(particles), np.flatnonzero(row >= 0)
    columns = dict(zip(PARTICLE, np.zeros((len(PARTICLE), len(elements))), strict=True))
    for name in (name for name in PARTICLE if name in particles):
        columns[name][filled] = particles[name][row[filled]]
    return Collection(elements.offsets, columns)


def _targets(elements: Collection, targets: Collection, is_hits: bool) -> Collection:
    number = elements["particle_number"]
    row = find_rows(elements.group, number, targets.group, targets["particle_number"])
    row = np.where(elements["representative"], row, -1)
    rows = _on_rows(elements, targets, row)
    jet = np.zeros(len(rows)) if is_hits else np.where(row < 0, -1, rows["jet"])
    return rows.with_columns(particle_number=number.astype(np.float64), jet=jet)


def _candidates(elements: Collection, events: Events) -> Collection:
    found = events.flow.get("reference") or Collection.empty(len(events), CANDIDATES)
    on_track = "track_id" in elements
    key = "track_id" if on_track else "cluster_id"
    found = found.take(np.flatnonzero((found["track_id"] >= 0) == on_track))
    found = found.only(list(CANDIDATES)).with_columns(
        pdg=particle_class(found["pdg"], np.asarray(on_track)), charge=found["charge"] * on_track
    )
    return _on_rows(
        elements, found, find_rows(elements.group, elements[key], found.group, found[key])
    )
