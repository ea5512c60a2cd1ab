"""`flow-rules`: particles from tracks and clusters, by linking, subtracting and identifying."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.flow import CANDIDATES
from hitweave.events.indexing import pick, rows_at
from hitweave.flow.calorimeter_scales import scales_of
from hitweave.flow.helices import arrivals, is_plausible
from hitweave.flow.kinematics import aimed_at, mass_of
from hitweave.flow.linking import BLOB, LinkCuts, link
from hitweave.flow.patches import behind_face
from hitweave.flow.track_origin import missed_tracks, qualities
from hitweave.formats.mlpf.classes import signed_class
from hitweave.jit.kernel import kernel

_MUON_HIT = 9e-5  # GeV: a usual hit of the muon system
_VERTEX_DETECTOR = 110.0  # mm
_DEEPEST, _LARGEST, _GROWTH = 12.775, 6.11, 0.555  # radiation lengths, of a photon's cluster
_TUNED = LinkCuts()


def apply_rules(events: Events, detector: Detector, cuts: LinkCuts = _TUNED) -> Events:
    """Add `candidates`, by falling energy, and each cluster's `candidate`."""
    helices, clusters = events.flow["helices"], events.flow["clusters"]
    helices = helices.take(np.flatnonzero(is_plausible(helices, detector) & ~_is_stub(helices)))
    tracks, arrives = arrivals(helices, detector)
    distinct = np.flatnonzero(~_is_clone(helices, tracks))
    helices, tracks, arrives = helices.take(distinct), tracks[distinct], arrives[distinct]
    sure, blobs = _needs_no_cluster(helices, detector, cuts), _blobs(clusters, detector)

    kind, own = np.zeros(len(helices), np.int64), np.full(len(helices), -1)
    owner, neutral = np.full(len(clusters), -1), np.zeros(len(clusters))
    for event in range(len(events)):
        t, c = (slice(*rows.offsets[event : event + 2]) for rows in (helices, clusters))
        kind[t], own[t], owner[c], neutral[c] = link(tracks[t], sure[t], arrives[t], blobs[c], cuts)
    own = rows_at(clusters, helices.group, own)
    owner = rows_at(helices, clusters.group, owner)

    photon = blobs["photon"]
    neutral *= np.where(photon, cuts.photon_scale, cuts.hadron_scale)
    is_neutral = neutral > np.where(photon, cuts.least_photon, cuts.least_hadron)
    parts = (
        _charged(helices, kind, pick(clusters["cluster_id"], own, -1)),
        _neutral(clusters, photon, neutral),
    )
    group = np.concatenate([helices.group, clusters.group])
    both: dict[str, Array] = {
        k: np.concatenate([part[k] for part in parts]).astype(t) for k, t in CANDIDATES.items()
    }
    rows = np.flatnonzero(np.concatenate([kind > 0, is_neutral]))
    rows = rows[np.lexsort([-both["energy"][rows], group[rows]])]
    offsets = offsets_of(np.bincount(group[rows], minlength=len(events)))
    candidates = Collection(offsets, {name: values[rows] for name, values in both.items()})
    place = np.full(len(group) + 1, -1)
    place[rows] = candidates.place
    candidate = np.where(owner >= 0, place[owner], place[len(helices) : -1])
    return events.with_flow(
        candidates=candidates, clusters=clusters.with_columns(candidate=candidate)
    )


def _is_stub(helices: Collection) -> Array:
    """Too stiff to curl up, yet seen only near the beam: a clone, or a particle that collided."""
    few = helices["ndf"] < 6
    return np.asarray(few & (helices["inner_radius"] < _VERTEX_DETECTOR) & (helices["pt"] > 0.25))


def _needs_no_cluster(helices: Collection, detector: Detector, cuts: LinkCuts) -> Array:
    """Tracks that are particles by themselves. The rest may be secondaries, or badly measured."""
    prompt = (helices["inner_radius"] < cuts.prompt_radius) & (np.abs(helices["z0"]) < 200)
    fair = helices["chi2"] < cuts.worst_chi2 * np.maximum(helices["ndf"], 3)
    sure: Array = prompt & fair & (helices["ndf"] >= 3)
    sure[missed_tracks(helices.with_columns(**qualities(helices, detector)), sure)] = True
    return sure


def _is_clone(helices: Collection, tracks: Array) -> Array:
    """Of two pieces of one track, the one that starts later or has fewer hits."""
    order = np.lexsort(
        [helices["chi2"], -helices["ndf"], helices["inner_radius"].round(-2), helices.group]
    )
    clone = np.zeros(len(helices), bool)
    clone[order] = _repeats(tracks[order], helices["omega"][order], helices.offsets)
    return clone


@kernel
def _repeats(tracks: Array, omega: Array, offsets: Array) -> Array:
    repeats = np.zeros(len(tracks), np.bool_)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            for j in range(offsets[event], i):
                if abs(omega[i] - omega[j]) < 0.05 * abs(omega[j]):
                    apart = tracks[i].point - tracks[j].point
                    repeats[i] |= (apart * apart).sum() < (10 + 20 / tracks[j].energy) ** 2
    return repeats


def _blobs(clusters: Collection, detector: Detector) -> Array:
    blobs = np.zeros(len(clusters), BLOB)
    blobs["centre"] = np.stack([clusters[axis] for axis in "xyz"], axis=1)
    ecal, hcal = clusters["energy_ecal"], clusters["energy_hcal"]
    blobs["energy"], blobs["measured"] = clusters["energy"], ecal + hcal
    blobs["size"] = np.sqrt(sum(clusters[f"sigma_{axis}"] ** 2 for axis in "xyz"))
    counted = "n_muon_hits" in clusters
    blobs["muon_hits"] = (
        clusters["n_muon_hits"] if counted else clusters["energy_other"] / _MUON_HIT
    )
    depth = behind_face(blobs["centre"], calorimeter_of(detector).ecal)
    log_energy, scales = np.log(np.maximum(ecal, 0.05)), scales_of(calorimeter_of(detector))
    blobs["photon"] = (
        (hcal < 0.1 * ecal)
        & (depth < (_DEEPEST + log_energy) * scales.radiation_length)
        & (blobs["size"] < (_LARGEST + _GROWTH * log_energy) * scales.radiation_length)
        & (ecal > scales.dense_cell * clusters["n_hits"])
    )
    return blobs


def _charged(helices: Collection, kind: Array, cluster_id: Array) -> dict[str, Array]:
    charge = np.where(helices["omega"] > 0, 1, -1)
    return {
        **helices.only(("pt", "eta", "phi", "track_id")).columns,
        "pdg": signed_class(kind, charge),
        "charge": charge,
        "energy": np.hypot(helices["pt"] * np.cosh(helices["eta"]), mass_of(kind)),
        "cluster_id": cluster_id,
    }


def _neutral(clusters: Collection, photon: Array, energy: Array) -> dict[str, Array]:
    """Aimed from the collision at the cluster's centre, with its energy as their momentum."""
    eta, phi = aimed_at(clusters)
    pdg = np.where(photon, 22, 130)
    return {
        "pdg": pdg,
        "charge": np.zeros(len(clusters)),
        "pt": energy / np.cosh(eta),
        "eta": eta,
        "phi": phi,
        "energy": np.hypot(energy, mass_of(pdg)),
        "track_id": np.full(len(clusters), -1),
        "cluster_id": clusters["cluster_id"],
    }
