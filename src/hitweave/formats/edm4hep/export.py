"""Events as EDM4hep's collections. `docs/edm4hep.md` lists them."""

from collections.abc import Mapping

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import pick, rows_at
from hitweave.events.schema import FITTED, WIRE
from hitweave.events.tracked import as_tracked
from hitweave.events.vectors import vectors_of
from hitweave.formats.collections import list_name
from hitweave.formats.edm4hep import datatypes
from hitweave.formats.edm4hep.rntuple import Objects, object_ids
from hitweave.formats.edm4hep.states import helix_states, lower_triangles, track_states
from hitweave.formats.edm4hep.tracker_hits import plane_hits, wire_hits
from hitweave.formats.rows import find_rows
from hitweave.physics.units import MASSES

_TRACKS, _OF_TRACKS, _CANDIDATES = "Tracks", "TrackParticles", "ReconstructedParticles"
_TRUTH, _CELLS, _CLUSTERS = "MCParticles", "CalorimeterHits", "Clusters"
_DECAY_VERTICES, _DAUGHTERS = "DecayVertices", "DecayDaughters"
# The PDG code of each positive particle.
_CODES = {
    **{"electron": -11, "muon": -13, "pion": 211, "kaon": 321, "proton": 2212},
    **{"deuteron": 1000010020, "triton": 1000010030, "helium3": 1000020030, "alpha": 1000020040},
}
_PHOTON, _LAMBDA = 22, 3122
_NO_HELICITY = 9


def collections_of(events: Events, shapes: Collection, field: float) -> dict[str, Objects]:
    """`shapes` describes each hit as `tracker_hits.py` needs it. `field` is along z, in tesla."""
    flow, n = events.flow, len(events)
    header = {"eventNumber": events.event_id.astype(np.uint64), "weight": np.ones(n)}
    made = {"EventHeader": Objects(datatypes.EVENT_HEADER, Collection(np.arange(n + 1), header))}
    on_wire = shapes["kind"] == WIRE
    made["TrackerHits"] = plane_hits(shapes.take(np.flatnonzero(~on_wire)))
    made["WireHits"] = wire_hits(shapes.take(np.flatnonzero(on_wire)))
    if events.particles is not None:
        made[_TRUTH] = _true_particles(events.particles)
    tracks = Collection.empty(n, {"track_id": np.int64})
    if events.tracks is not None and events.track_hits is not None:
        fitted = np.flatnonzero(events.tracks["status"] == FITTED)
        tracks, hits = events.tracks.take(fitted), _hit_lists(events, fitted, on_wire, made)
        made[_TRACKS] = _tracks(tracks, trackStates=track_states(tracks, field), trackerHits=hits)
        made |= _of_tracks(tracks, events.particles)
    elif "helices" in flow:
        tracks = flow["helices"]
        made[_TRACKS] = _tracks(tracks, trackStates=helix_states(tracks))
    made |= _calorimeter(flow)
    if "candidates" in flow:
        made[_CANDIDATES] = _candidates(flow, tracks)
    if "vertices" in flow:
        members = _named_tracks(flow, "vertices", tracks, _OF_TRACKS)
        made["PrimaryVertices"] = _vertices(flow["vertices"], datatypes.PRIMARY, members)
    if "decays" in flow:
        made |= _decays(flow, tracks)
    if "jets" in flow:
        made["Jets"] = _jets(events, tracks)
    return made


def _pointers(
    owner: Array, n_owners: int, name: str, target: Collection, rows: Array
) -> Collection:
    """For each owner, its pointers to `rows` of the target. Those that are -1 are left out."""
    real = np.flatnonzero((rows >= 0) & (owner >= 0))
    real = real[np.argsort(owner[real], kind="stable")]
    offsets = offsets_of(np.bincount(owner[real], minlength=n_owners))
    return Collection(offsets, object_ids(name, target, rows[real]))


def _one_each(name: str, target: Collection, rows: Array) -> Collection:
    return _pointers(np.arange(len(rows)), len(rows), name, target, rows)


def _rows_named(rows: Collection, column: str, target: Collection, key: str = "") -> Array:
    """The target's row for each id in a column, or -1."""
    return find_rows(rows.group, rows[column], target.group, target[key or column])


def _listed(flow: Mapping[str, Collection], name: str, column: str) -> tuple[Array, Collection]:
    """The items of a collection's list, with the row that owns each."""
    items = flow[list_name(name, column)]
    return rows_at(flow[name], items.group, items["row"]), items


def _named_tracks(
    flow: Mapping[str, Collection], name: str, tracks: Collection, target: str
) -> Collection:
    owner, ids = _listed(flow, name, "track_id")
    rows = _rows_named(ids, "value", tracks, "track_id")
    return _pointers(owner, len(flow[name]), target, tracks, rows)


def _hit_lists(
    events: Events, fitted: Array, on_wire: Array, made: Mapping[str, Objects]
) -> Collection:
    assert events.tracks is not None and events.track_hits is not None
    listed, hits = events.track_hits, events.hits
    kept = np.isin(listed.group, fitted)
    event = events.tracks.group[listed.group[kept]]
    rows = find_rows(event, listed["hit_id"][kept], hits.group, hits["hit_id"])
    planes, wires = (
        object_ids(name, made[name].rows, np.where(own, np.cumsum(own) - 1, -1)[rows])
        for name, own in (("TrackerHits", ~on_wire), ("WireHits", on_wire))
    )
    ids = {key: np.where(on_wire[rows], wires[key], planes[key]) for key in planes}
    return Collection(offsets_of(listed.counts[fitted]), ids)


def _tracks(tracks: Collection, **lists: Collection) -> Objects:
    members = {"chi2": tracks["chi2"], "ndf": np.rint(tracks["ndf"])}
    members |= {"Nholes": tracks["holes"]} if "holes" in tracks else {}
    return Objects(datatypes.TRACK, Collection(tracks.offsets, members), lists)


def _of_tracks(tracks: Collection, truth: Collection | None) -> dict[str, Objects]:
    """A particle for each track, its dE/dx, and the link to its true particle."""
    rows = np.arange(len(tracks))
    code = np.select([tracks["mass"] == MASSES[k] for k in _CODES], [*_CODES.values()], 0)
    members = _momenta(vectors_of(tracks, "perigee_p"), tracks["mass"])
    members |= {"PDG": code * np.sign(tracks["charge"]), "charge": tracks["charge"]}
    phi, d0 = tracks["phi0"], tracks["d0"]
    offset = np.column_stack([-d0 * np.sin(phi), d0 * np.cos(phi), tracks["z0"]])
    members["referencePoint"] = vectors_of(tracks, "reference_") + offset
    made = {_OF_TRACKS: _particles(tracks, members, tracks=_one_each(_TRACKS, tracks, rows))}
    if "dedx_error" in tracks:  # a run with no charges has only a `dedx` of NaN
        own = rows[np.isfinite(tracks["dedx"])]
        values = np.column_stack([0 * rows, tracks["dedx"], tracks["dedx_error"]])
        measured = Collection(tracks.offsets, {"dQdx": values}).take(own)
        track = {"track": object_ids(_TRACKS, tracks, own)}
        made[f"{_TRACKS}_dQdx"] = Objects(datatypes.DQDX, measured, references=track)
    if truth is not None and "particle_id" in tracks:
        true = _rows_named(tracks, "particle_id", truth)
        own = rows[true >= 0]
        links = Collection(tracks.offsets, {"weight": np.ones(len(rows))}).take(own)
        ends = {
            "from": object_ids(_TRACKS, tracks, own),
            "to": object_ids(_TRUTH, truth, true[own]),
        }
        made[f"{_TRACKS}MCTruthLink"] = Objects(datatypes.TRACK_LINK, links, references=ends)
    return made


def _momenta(momentum: Array, mass: Array) -> dict[str, Array]:
    energy = np.hypot(np.linalg.norm(momentum, axis=1), mass)
    return {"momentum": momentum, "mass": mass, "energy": energy}


def _polar_momenta(rows: Collection) -> dict[str, Array]:
    pt, phi, energy = rows["pt"], rows["phi"], rows["energy"]
    momentum = pt[:, None] * np.column_stack([np.cos(phi), np.sin(phi), np.sinh(rows["eta"])])
    mass = np.sqrt((energy**2 - (momentum**2).sum(axis=1)).clip(0))
    return {"momentum": momentum, "mass": mass, "energy": energy}


def _particles(rows: Collection, members: dict[str, Array], **lists: Collection) -> Objects:
    return Objects(datatypes.PARTICLE, Collection(rows.offsets, members), lists)


def _true_particles(truth: Collection) -> Objects:
    code, n = np.abs(truth["pdg"]), len(truth)
    masses = {abs(own): MASSES[name] for name, own in _CODES.items()} | {_PHOTON: 0.0}
    members = {"PDG": truth["pdg"], "generatorStatus": truth["primary"], "charge": truth["charge"]}
    members |= {"vertex": vectors_of(truth, "v"), "momentum": vectors_of(truth, "p")}
    members["mass"] = np.select([code == own for own in masses], [*masses.values()], np.nan)
    members["helicity"] = np.full(n, _NO_HELICITY)
    lists = {}
    if "parent_id" in truth:
        parent = _rows_named(truth, "parent_id", truth, "particle_id")
        lists["parents"] = _one_each(_TRUTH, truth, parent)
        lists["daughters"] = _pointers(parent, n, _TRUTH, truth, np.arange(n))
    return Objects(datatypes.MC_PARTICLE, Collection(truth.offsets, members), lists)


def _calorimeter(flow: Mapping[str, Collection]) -> dict[str, Objects]:
    made, lists = {}, {}
    if (cells := flow.get("cells")) is not None:
        members = {**cells.only(("energy", "time", "type")).columns, "position": vectors_of(cells)}
        made[_CELLS] = Objects(datatypes.CALORIMETER_HIT, Collection(cells.offsets, members))
    if (clusters := flow.get("clusters")) is not None:
        if cells is not None:
            owner = _rows_named(cells, "cluster_id", clusters)
            lists["hits"] = _pointers(owner, len(clusters), _CELLS, cells, np.arange(len(cells)))
        members = {"energy": clusters["energy"], "position": vectors_of(clusters)}
        members |= {"iTheta": clusters["theta"], "iPhi": clusters["phi"]}
        made[_CLUSTERS] = Objects(datatypes.CLUSTER, Collection(clusters.offsets, members), lists)
    return made


def _candidates(flow: Mapping[str, Collection], tracks: Collection) -> Objects:
    found = flow["candidates"]
    tracked, row = as_tracked(flow)
    held = _rows_named(tracked, "track_id", tracks)
    lists = {"tracks": _pointers(row, len(found), _TRACKS, tracks, held)}
    if "candidate" in (clusters := flow.get("clusters", Collection.empty(0, {}))):
        owner, rows = (
            rows_at(found, clusters.group, clusters["candidate"]),
            np.arange(len(clusters)),
        )
        lists["clusters"] = _pointers(owner, len(found), _CLUSTERS, clusters, rows)
    members = _polar_momenta(found) | {"PDG": found["pdg"], "charge": found["charge"]}
    return _particles(found, members, **lists)


def _vertices(rows: Collection, kind: int, particles: Collection) -> Objects:
    members = {"type": np.full(len(rows), kind), "chi2": rows["chi2"]}
    # A fit that failed has no degrees of freedom, and keeps its NaN chi2.
    members["ndf"] = np.rint(np.where(np.isfinite(rows["ndf"]), rows["ndf"], -1))
    members["position"] = vectors_of(rows)
    members["covMatrix"] = lower_triangles(rows["covariance"].reshape(-1, 3, 3))
    return Objects(datatypes.VERTEX, Collection(rows.offsets, members), {"particles": particles})


def _decays(flow: Mapping[str, Collection], tracks: Collection) -> dict[str, Objects]:
    """The daughters have their momenta at the vertex, and the masses that the decay gives them."""
    decays, (owner, ids) = flow["decays"], _listed(flow, "decays", "track_id")
    track, parent = _rows_named(ids, "value", tracks, "track_id"), decays["pdg"][owner]
    charge = pick(tracks["charge"], track, 0)
    kinds = {"electron": parent == _PHOTON, "proton": parent * charge == _LAMBDA}
    code, mass = (
        np.select([*kinds.values()], [table[name] for name in kinds], table["pion"])
        for table in (_CODES, MASSES)
    )
    momentum = np.column_stack([flow[list_name("decays", f"track_p{k}")]["value"] for k in "xyz"])
    members = _momenta(momentum, mass) | {"PDG": code * charge, "charge": charge}
    members["referencePoint"] = vectors_of(decays)[owner]
    daughters = _pointers(owner, len(decays), _DAUGHTERS, ids, np.arange(len(ids)))
    own = _momenta(vectors_of(decays, "p"), decays["mass"])
    own |= {"PDG": decays["pdg"], "referencePoint": vectors_of(decays)}
    lists = {"particles": daughters, "tracks": _named_tracks(flow, "decays", tracks, _TRACKS)}
    vertex = {"decayVertex": object_ids(_DECAY_VERTICES, decays, np.arange(len(decays)))}
    return {
        "Decays": Objects(datatypes.PARTICLE, Collection(decays.offsets, own), lists, vertex),
        _DECAY_VERTICES: _vertices(decays, datatypes.SECONDARY, daughters),
        _DAUGHTERS: _particles(ids, members, tracks=_one_each(_TRACKS, tracks, track)),
    }


def _jets(events: Events, tracks: Collection) -> Objects:
    flow, jets = events.flow, events.flow["jets"]
    if list_name("jets", "constituents") not in flow:
        return _particles(jets, _polar_momenta(jets))
    owner, items = _listed(flow, "jets", "constituents")
    if "candidates" in flow:
        name, target = _CANDIDATES, flow["candidates"]
        rows = rows_at(target, items.group, items["value"])
    else:
        assert events.tracks is not None
        name, target = _OF_TRACKS, tracks
        among_all = rows_at(events.tracks, items.group, items["value"])
        rows = _rows_named(events.tracks, "track_id", tracks)[among_all]
    members = _polar_momenta(jets)
    members["charge"] = np.bincount(owner, pick(target["charge"], rows, 0), len(jets))
    return _particles(jets, members, particles=_pointers(owner, len(jets), name, target, rows))
