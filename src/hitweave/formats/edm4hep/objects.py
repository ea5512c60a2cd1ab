"""What the experiment's own reconstruction made: tracks, Pandora's clusters and its particles."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.flow import CANDIDATES, CLUSTERS, ECAL, HCAL, HELICES, OTHER
from hitweave.formats.edm4hep.deposits import POSITION, Deposits
from hitweave.formats.edm4hep.podio import Entries
from hitweave.formats.edm4hep.tracks import track_places
from hitweave.formats.flow_source import BENDING
from hitweave.formats.mlpf.classes import signed_class

PANDORA_CLUSTERS, PANDORA_PARTICLES = "PandoraClusters", "PandoraPFOs"
MOMENTA = {f"p{axis}": f"momentum.{axis}" for axis in "xyz"}

_AT_FIRST_HIT = 2  # the `location` of a track's state
_ALONG_BEAM = 1e-3  # a smaller sine of a shower's polar angle counts as this: eta must be finite


def read_helices(entries: Entries, collection: str, field: float) -> Collection:
    tracks = entries.read(collection, chi2="chi2", ndf="ndf")
    name = entries.file.first_of(f"_{collection}_trackStates", f"{collection}_1")
    members = {"d0": "D0", "phi": "phi", "omega": "omega", "z0": "Z0", "tan_lambda": "tanLambda"}
    members |= {"time": "time"} if entries.spelling(name, "time") else {}
    where = {"location": "location", "x": "referencePoint.x", "y": "referencePoint.y"}
    states = entries.unchecked(name, **members, **where)
    used = entries.spans(collection, "trackStates", states)
    first = _firsts(used["owner"], used["row"], len(tracks))
    entries.refuse(tracks.group, first < 0, f"a track of {collection} has no state")
    columns = {"time": np.full(len(tracks), -1.0)} | {k: states[k][first] for k in members}
    entries.finite(name, tracks.with_columns(**columns), members)  # no other state is used
    straight = columns["omega"] == 0
    entries.refuse(tracks.group, straight, "a track has an omega of 0, so its pt is not finite")
    if entries.spelling(collection, "radiusOfInnermostHit"):
        radius = entries.read(collection, radius="radiusOfInnermostHit")["radius"]
    else:
        at_hit = states["location"][used["row"]] == _AT_FIRST_HIT
        inner = _firsts(used["owner"][at_hit], used["row"][at_hit], len(tracks))
        radius = np.hypot(states["x"], states["y"])[np.where(inner < 0, first, inner)]
        entries.finite(name, tracks.with_columns(r=radius), {"r": "referencePoint"})
    pt = BENDING * np.abs(field / columns["omega"])
    return tracks.with_columns(
        **columns,
        **_ionisation(entries, collection, tracks),
        track_id=tracks.place,
        ndf=tracks["ndf"].astype(np.float64),
        pt=pt,
        eta=np.arcsinh(columns["tan_lambda"]),
        p=pt * np.hypot(1, columns["tan_lambda"]),
        inner_radius=radius,
    ).only(list(HELICES))


def _ionisation(entries: Entries, collection: str, tracks: Collection) -> dict[str, Array]:
    """0 stands for no measurement, as in the files themselves."""
    if entries.spelling(collection, "dEdx"):
        return dict(entries.read(collection, dedx="dEdx", dedx_error="dEdxError").columns)
    columns = {"dedx": np.zeros(len(tracks)), "dedx_error": np.zeros(len(tracks))}
    if (name := f"{collection}_dQdx") in entries.file:
        values = entries.read(name, dedx="dQdx.value", dedx_error="dQdx.error")
        index = values.place
        if entries.file.has_relation(name, "track"):
            index = track_places(entries, name, "track", collection)["index"]
        rows = entries.rows_in(tracks, values.group, index, name)
        for key, column in columns.items():
            column[rows[rows >= 0]] = values[key][rows >= 0]
    return columns


def read_clusters(entries: Entries, cells: Deposits) -> tuple[Collection, Array]:
    """The clusters, and each cell's `cluster_id`."""
    name = PANDORA_CLUSTERS
    phi = entries.spelling(name, "iPhi") or "phi"
    clusters = entries.read(name, energy="energy", **POSITION, theta="iTheta", phi=phi)
    pointers = entries.pointers(name, "hits")
    used = entries.spans(name, "hits", pointers)
    place = cells.pointed_at(entries, pointers)[used["row"]]
    entries.refuse(used.group, place < 0, f"{name} has hits of a collection that is missing")
    owner, rows = used["owner"], cells.rows.offsets[used.group] + place
    energy, subdetector = cells.rows["energy"][rows], cells.rows["subdetector"][rows]

    def summed(values: Array) -> Array:
        return np.bincount(owner, values, len(clusters)).astype(np.float64)

    def mean(values: Array) -> Array:
        return np.asarray(summed(energy * values) / np.where(total > 0, total, 1))

    total, theta, is_muon = summed(energy), clusters["theta"], cells.rows["is_muon"][rows]
    parts = {"energy_ecal": ECAL, "energy_hcal": HCAL, "energy_other": OTHER}
    at = {axis: cells.rows[axis][rows] for axis in "xyz"}
    clusters = clusters.with_columns(
        cluster_id=clusters.place,
        eta=np.arcsinh(np.cos(theta) / np.maximum(np.sin(theta), _ALONG_BEAM)),
        n_hits=summed(np.ones(len(rows))),
        **{key: summed(energy * (subdetector == part)) for key, part in parts.items()},
        **{f"sigma_{k}": np.sqrt(mean((v - mean(v)[owner]) ** 2).clip(0)) for k, v in at.items()},
    ).only(list(CLUSTERS))
    cluster_id = np.full(len(cells.rows), -1)
    cluster_id[rows] = clusters["cluster_id"][owner]
    muon = {"n_muon_hits": summed(is_muon), "energy_muon": summed(energy * is_muon)}
    return clusters.with_columns(**muon), cluster_id


def read_reference(entries: Entries, tracks: str | None) -> Collection:
    """A particle has no id of a track or of a cluster that the file does not hold."""
    name = PANDORA_PARTICLES
    pdg = entries.spelling(name, "PDG") or "type"
    rows = entries.read(name, pdg=pdg, charge="charge", mass="mass", **MOMENTA)

    def firsts(relation: str, pointers: Collection) -> Array:
        used = entries.spans(name, relation, pointers)
        return _firsts(used["owner"], pointers["index"][used["row"]], len(rows))

    ids = {key: np.full(len(rows), -1) for key in ("track_id", "cluster_id")}
    if tracks is not None:
        ids["track_id"] = firsts("tracks", track_places(entries, name, "tracks", tracks))
    if PANDORA_CLUSTERS in entries.file:
        ids["cluster_id"] = firsts("clusters", entries.indices(name, "clusters", PANDORA_CLUSTERS))
        clusters = entries.unchecked(PANDORA_CLUSTERS, energy="energy")
        entries.rows_in(clusters, rows.group, ids["cluster_id"], name)
    pt, charge = np.hypot(rows["px"], rows["py"]), np.sign(rows["charge"]).astype(np.int8)
    real = np.flatnonzero(rows["pdg"] != 0)
    entries.refuse(rows.group[real], pt[real] == 0, f"{name} has a pt of 0, so eta is not finite")
    rows = rows.with_columns(**ids, pt=pt, charge=charge).take(real)
    return rows.with_columns(
        pdg=signed_class(rows["pdg"], rows["charge"]),
        eta=np.arcsinh(rows["pz"] / rows["pt"]),
        phi=np.arctan2(rows["py"], rows["px"]),
        energy=np.sqrt(rows["pt"] ** 2 + rows["pz"] ** 2 + rows["mass"] ** 2),
    ).only(list(CANDIDATES))


def _firsts(owner: Array, values: Array, n_owners: int) -> Array:
    """Each owner's first value, or -1."""
    firsts = np.full(n_owners, -1)
    owners, at = np.unique(owner, return_index=True)
    firsts[owners] = values[at]
    return firsts
