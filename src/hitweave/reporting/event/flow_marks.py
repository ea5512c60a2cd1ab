"""Calorimeter deposits, particles, jets and missing momentum as marks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.flow import ECAL, HCAL, OTHER
from hitweave.events.tracked import as_tracked
from hitweave.flow.jets import RADIUS
from hitweave.flow.kinematics import cartesian, directions, missing_momentum
from hitweave.formats.rows import find_rows
from hitweave.physics.units import BENDING
from hitweave.reporting.event.flights import flights, states
from hitweave.reporting.event.flow_reasons import class_name
from hitweave.reporting.event.outline import ACROSS, ALONG
from hitweave.reporting.event.scene import (
    CONSTITUENTS,
    CURVES,
    FOUND,
    SPACE,
    TRUE,
    Items,
    Marks,
    parted,
    strokes,
)
from hitweave.reporting.event.track_marks import LOOKS
from hitweave.reporting.event.verdicts import LOST, MARKS, UNGRADED, Verdicts

_CELLS = {ECAL: ("ECAL", "teal"), HCAL: ("HCAL", "blue"), OTHER: ("Other cells", "pink")}
_CLASSES = {
    "Charged hadrons": ("sky", "lines"),
    "Neutral hadrons": ("blue", "dashes"),
    "Photons": ("teal", "dashes"),
    "Electrons": ("green", "lines"),
    "Muons": ("pink", "lines"),
}
_LEAST_MISSING, _PUNCHING = 1.0, 3.0  # GeV of pT: to be drawn; for a muon to pass the calorimeter


def flow_marks(event: Events, verdicts: Verdicts, detector: Detector, items: Items) -> list[Marks]:
    """Both sides' marks; `items` gains the candidates, targets, clusters and jets."""
    flow, own = event.flow, {}
    marks: list[Marks] = []
    for side, name, noun, entries in (
        (FOUND, "candidates", "candidate", verdicts.found),
        (TRUE, "targets", "target", verdicts.true),
    ):
        own[side] = np.array([-1], np.int32)
        if name in flow:
            rows = flow[name]
            notes = [
                f"{'' if mark == UNGRADED else MARKS[mark] + ', '}{class_name(pdg)}, {note}"
                for mark, pdg, note in zip(entries["mark"], rows["pdg"], _notes(rows), strict=True)
            ]
            own[side] = items.add(noun, entries["id"], notes, rows["pt"])
            marks += _particles(rows, entries["mark"], own[side], side, detector)
            marks += _missing(missing_momentum(rows), side, detector, items)
    items.pair(own[FOUND], own[TRUE][verdicts.found["partner"]])
    items.pair(own[TRUE], own[FOUND][verdicts.true["partner"]])

    def target_of(rows: Collection) -> Array:
        if "particle_number" not in rows:
            return np.full(len(rows), -1, np.int32)
        return own[TRUE][_rows(rows["particle_number"], verdicts.true["id"])]

    under: list[Marks] = []
    in_cluster = np.array([-1], np.int32)
    if (clusters := flow.get("clusters")) is not None:
        notes = [f"{energy:.3g} GeV" for energy in clusters["energy"]]
        in_cluster = items.add("cluster", clusters["cluster_id"], notes)
        if "candidate" in clusters and len(own[FOUND]) > 1:
            items.pair(in_cluster, own[FOUND][clusters["candidate"].clip(-1, len(own[FOUND]) - 1)])
            items.hold(np.array(items.partner)[in_cluster[:-1]], "cluster", clusters["cluster_id"])
        size = (4 + 3 * np.sqrt(clusters["energy"].clip(0))).clip(max=24)
        rings = Marks("Clusters", "rings", "plain", _positions(clusters), size, 0.7, (FOUND,))
        under.append(replace(rings, item=in_cluster[:-1], other=target_of(clusters)))
    if (cells := flow.get("cells")) is not None:
        known = np.zeros(0, np.int64) if clusters is None else clusters["cluster_id"]
        cluster, target = in_cluster[_rows(cells["cluster_id"], known)], target_of(cells)
        size = (1.4 + 9 * np.sqrt(cells["energy"].clip(0))).clip(max=8)
        for part, (kind, colour) in _CELLS.items():
            at = cells["subdetector"] == part
            dots = Marks(kind, "dots", colour, _positions(cells)[at], size[at], 0.75, noun="Cell")
            dots = replace(dots, ids=cells["cell_id"][at], energy=cells["energy"][at])
            under.insert(0, replace(dots, item=cluster[at], other=target[at]))
    if "helices" in flow and "candidates" not in flow and event.tracks is None:
        under += _helices(flow["helices"], detector, items)
    if "candidates" in flow:
        tracked, row = as_tracked(flow)
        for noun in ("track", "cluster"):
            items.hold(own[FOUND][row], noun, tracked[f"{noun}_id"])
    if CONSTITUENTS in flow:
        jets = items.add("jet", flow["jets"].place, _notes(flow["jets"]))
        items.hold(jets[flow[CONSTITUENTS]["row"]], "candidate", flow[CONSTITUENTS]["value"])
        under += _jets(flow["jets"], jets, FOUND, detector)
    if (true := flow.get("target_jets")) is not None:
        jets = items.add("target jet", true.place, _notes(true))
        if "targets" in flow:
            jet = flow["targets"]["jet"].clip(-1, len(true))
            items.hold(jets[jet], "target", verdicts.true["id"])
        under += _jets(true, jets, TRUE, detector)
    return under + marks


def _rows(ids: Array, among: Array) -> Array:
    return find_rows(0 * ids, ids, 0 * among, among)


def _positions(rows: Collection) -> Array:
    return np.column_stack([rows[axis] for axis in "xyz"])


def _notes(rows: Collection) -> list[str]:
    values = zip(*(rows[name].tolist() for name in ("energy", "pt", "eta", "phi")), strict=True)
    return ["{:.3g} GeV, pT {:.3g} GeV, eta {:.2f}, phi {:.2f}".format(*row) for row in values]


def _bounds(detector: Detector, deep: Array | bool) -> tuple[Array, Array]:
    """The radius and |z| of the calorimeter's face or, where `deep`, of its back."""
    ecal, hcal = calorimeter_of(detector).ecal, calorimeter_of(detector).hcal
    return (
        np.where(deep, hcal.radius[1], ecal.radius[0]),
        np.where(deep, hcal.endcap_z[1], ecal.endcap_z[0]),
    )


def _rays(unit: Array, detector: Detector, deep: bool) -> Array:
    """Where lines from the origin end."""
    radius, half = _bounds(detector, deep)
    return unit / np.maximum(np.hypot(*unit.T[:2]) / radius, np.abs(unit[:, 2]) / half)[:, None]


def _outward(starts: Array, detector: Detector, deep: Array | bool = False) -> Collection:
    """Flights from near the axis to the calorimeter, or for one turn if they never reach it."""
    radius, half = _bounds(detector, deep)
    bend = np.maximum(np.abs(BENDING * detector.field[2] * starts[:, 6]), 1e-12)
    with np.errstate(divide="ignore", invalid="ignore"):
        to_barrel = np.where(bend * radius < 2, 2 * np.arcsin(bend * radius / 2), 2 * np.pi) / bend
        return flights(starts, np.minimum(to_barrel, half / np.abs(starts[:, 5])), detector)


def _particles(
    rows: Collection, mark: Array, item: Array, side: str, detector: Detector
) -> Iterator[Marks]:
    """From the origin, since neither candidates nor targets say where they began."""
    pdg, charged = np.abs(rows["pdg"]), rows["charge"] != 0
    starts = states(np.zeros((len(rows), 3)), cartesian(rows)[:, :3], rows["charge"], detector)
    curves = _outward(starts, detector, (pdg == 13) & (rows["pt"] > _PUNCHING))
    kind = np.select([pdg == 22, pdg == 11, pdg == 13, charged], [2, 3, 4, 0], 1)
    looks = [
        (name, *look, (kind == k) & (mark < LOST))
        for k, (name, look) in enumerate(_CLASSES.items())
    ]
    for fault in np.unique(mark[mark >= LOST]).tolist():
        (colour,), _, shape = LOOKS[fault]
        name, own = MARKS[fault].capitalize(), mark == fault
        looks += [(name, colour, shape, own & charged), (name, colour, "dashes", own & ~charged)]
    for name, colour, shape, chosen in looks:
        points, entry = parted(curves, chosen)
        width, opacity = (1.4, 0.95) if shape == "lines" or name == "Lost" else (1.0, 0.7)
        yield Marks(
            name, shape, colour, points, width, opacity, (side,), item=item[entry], part=CURVES
        )


def _helices(helices: Collection, detector: Detector, items: Items) -> Iterator[Marks]:
    phi, d0, pt = helices["phi"], helices["d0"], helices["pt"]
    perigee = np.column_stack([-d0 * np.sin(phi), d0 * np.cos(phi), helices["z0"]])
    momentum = pt[:, None] * np.column_stack([np.cos(phi), np.sin(phi), helices["tan_lambda"]])
    charge = np.sign(helices["omega"])
    notes = [f"pT {gev:.3g} GeV, charge {q:+g}" for gev, q in zip(pt, charge, strict=True)]
    item = items.add("track", helices["track_id"], notes, pt)
    curves = _outward(states(perigee, momentum, charge, detector), detector)
    points, entry = parted(curves, np.ones(len(helices), bool))
    yield Marks("Tracks", "lines", "sky", points, 1.3, 0.9, (FOUND,), item=item[entry], part=CURVES)


def _jets(jets: Collection, item: Array, side: str, detector: Detector) -> Iterator[Marks]:
    """Cones of the jet algorithm's radius, as far as the calorimeter."""
    axes = directions(jets["eta"], jets["phi"])
    turn = np.linspace(0, 2 * np.pi, 49)[:, None]
    cones, rims, owners = [], [], []
    for k, (axis, end) in enumerate(zip(axes, _rays(axes, detector, False), strict=True)):
        u = np.array([-np.sin(jets["phi"][k]), np.cos(jets["phi"][k]), 0.0])
        around = np.cos(turn) * u + np.sin(turn) * np.cross(axis, u)
        rim = np.linalg.norm(end) * (np.cos(RADIUS) * axis + np.sin(RADIUS) * around)
        cones.append(strokes([rim, *(np.linspace(0 * at, at, 2) for at in rim[:-1:2])]))
        rims.append(np.concatenate([np.zeros((1, 3)), rim, [end]]))
        owners.append(np.full(len(cones[-1]), item[k]))
    if cones:
        points, owner = np.concatenate(cones), np.concatenate(owners)
        yield Marks("Jets", "lines", "orange", points, 1.0, 0.4, (side,), (SPACE,), owner)
        for view in (ACROSS, ALONG):
            shadows = [_shadow(rim, view) for rim in rims]
            yield Marks("Jets", "areas", "orange", strokes(shadows), 1.0, 0.16, (side,), (view,))
            owner = np.repeat(item[:-1], [len(shadow) + 1 for shadow in shadows])
            yield Marks(
                "Jets", "lines", "orange", strokes(shadows), 1.0, 0.6, (side,), (view,), owner
            )
        texts = [f"jet {energy:.0f} GeV" for energy in jets["energy"]]
        ends = 0.97 * _rays(axes, detector, True)
        tags = Marks("Jets", "tags", "orange", ends, 1.0, 1.0, (side,), (SPACE, ACROSS), item[:-1])
        yield replace(tags, texts=texts)


def _shadow(points: Array, view: str) -> Array:
    """The closed outline of some points in a view."""
    seen = (
        points[:, :2]
        if view == ACROSS
        else np.column_stack([np.hypot(*points.T[:2]), points[:, 2]])
    )
    corners = ConvexHull(seen, qhull_options="QJ").vertices
    return points[np.append(corners, corners[0])]


def _missing(met: Collection, side: str, detector: Detector, items: Items) -> Iterator[Marks]:
    if met["pt"][0] >= _LEAST_MISSING:
        item = items.add("missing momentum of", np.array(["the event"]), _notes(met))[:1]
        end = 0.8 * _rays(directions(met["eta"], met["phi"]), detector, True)
        line = Marks("Missing momentum", "dashes", "ink", np.linspace(0 * end[0], end[0], 12), 2.0)
        yield replace(line, sides=(side,), item=item.repeat(12))
        tag = replace(line, shape="tags", points=end, sides=(side,), item=item)
        yield replace(tag, texts=[f"missing pT {met['pt'][0]:.0f} GeV"])
