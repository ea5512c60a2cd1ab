"""Tracks and clusters as the nodes of one graph, each with features that no azimuth enters."""

from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.flow.helices import is_plausible
from hitweave.flow.kinematics import aimed_at, directions
from hitweave.flow.learned.outlines import ENDS, POINTS, TIMES, log_delay, track_delays, track_ends
from hitweave.flow.learned.shapes import SHAPES, shower_shapes
from hitweave.flow.surfaces import depth_of, entry_points
from hitweave.flow.track_origin import off_vertex, qualities
from hitweave.physics.angles import unit

# Whose tracks and clusters these are: the file's, ours, or our tracks and small patches of cells.
INPUTS = ("objects", "chain", "hits")

_SHARED = ("track", "chain", "hits", "field", "log_p", "log_pt", "eta", "end_cap", "strays")
_TRACK = ("d0", "z0", "chi2", "ndf", "inner_radius", "path", "arrives", "incidence", "too_fast")
_CLUSTER = (
    *("correction", "ecal", "hcal", "log_ecal", "log_hcal", "muon", "log_hits", "per_hit"),
    *("depth", "log_depth", "size", "size_z", "length", "width"),
)
NODE_FEATURES = (*_SHARED, *_TRACK, *_CLUSTER, *SHAPES, *TIMES, *ENDS, "due")

_SOFTEST = 1e-3  # GeV: muon hits alone make clusters of less, and those are no particles


def nodes_of(events: Events, detector: Detector, inputs: str) -> Collection:
    """Each event's plausible tracks and then its clusters, in an order that their values fix.

    `row` is the node's in `helices` or `clusters`. `p, pt, eta, phi` is the momentum it suggests,
    `place` is where it lies in the calorimeter, and `heading` its direction there.
    `axis` is a shower's own, `delay` is in ns after light or NaN, and `outline` has a few hits.
    A track may be `well_fitted` and `prompt`. Its azimuth changes by `turn` before its first hit.
    """
    helices, clusters = events.flow["helices"], events.flow["clusters"]
    rows = np.flatnonzero(is_plausible(helices, detector))
    helices = helices.take(rows)
    tracks = _tracks(helices, detector) | {"row": rows}
    # A file's own helices are not those of any `tracks` that it may also hold.
    fitted = replace(events, tracks=None) if inputs == "objects" else events
    tracks |= track_ends(fitted, helices, tracks["place"])
    rows = np.flatnonzero(clusters["energy"] >= _SOFTEST)
    showers = _clusters(clusters.take(rows), detector) | {"row": rows}
    if inputs != "objects":
        showers |= {k: v[rows] for k, v in shower_shapes(events, detector).items()}
    n_tracks = len(tracks["row"])
    shared = ("event", "row", "p", "eta", "phi", "sign", "place", "heading", "axis", "delay")
    columns = {name: np.concatenate([tracks[name], showers[name]]) for name in shared}
    columns["outline"] = np.concatenate([tracks["outline"], showers["outline"]], dtype=np.float32)
    for name in ("well_fitted", "prompt", "first_radius", "last_radius", "turn"):
        columns[name] = np.pad(tracks[name], (0, len(rows)))
    event, is_track = columns.pop("event"), np.arange(len(columns["p"])) < n_tracks

    log_p = np.log(columns["p"])
    strays = np.bincount(tracks["event"], tracks["stray"], len(events))
    both = {
        "track": is_track,
        "chain": inputs == "chain",
        "hits": inputs == "hits",
        "field": abs(detector.field[2]) / 2 - 1,
        "log_p": log_p / 1.5,
        "log_pt": (log_p - np.log(np.cosh(columns["eta"]))) / 1.5,
        "eta": np.abs(columns["eta"]).clip(max=4) - 1,
        "end_cap": np.abs(columns["place"][:, 2]) > calorimeter_of(detector).ecal.endcap_z[0] - 1,
        "strays": np.log1p(strays)[event],
    }
    features = np.zeros((len(event), len(NODE_FEATURES)), np.float32)
    for k, name in enumerate(NODE_FEATURES):
        if name in both:
            features[:, k] = both[name]
        elif name in (*_TRACK, *ENDS, "due"):
            features[:n_tracks, k] = tracks[name]
        elif name in showers:
            features[n_tracks:, k] = showers[name]
    columns |= {"is_track": is_track, "features": features}
    columns["pt"] = columns["p"] / np.cosh(columns["eta"])
    order = np.lexsort([columns["eta"], columns["phi"], -columns["p"], ~is_track, event])
    offsets = offsets_of(np.bincount(event, minlength=len(events)))
    return Collection(offsets, {name: values[order] for name, values in columns.items()})


def _tracks(helices: Collection, detector: Detector) -> dict[str, Array]:
    entry = entry_points(helices, detector)
    place, heading, path = entry[:, :3], entry[:, 3:6], entry[:, 6]
    d0, z0 = np.abs(helices["d0"]), off_vertex(helices)
    ndf, radius = helices["ndf"].clip(1, 30), helices["inner_radius"]
    delay = track_delays(helices["p"], path, place)
    return {
        "event": helices.group,
        **{name: helices[name] for name in ("p", "eta", "phi")},
        "place": place,
        "heading": heading,
        "axis": heading,
        "delay": delay,
        "due": log_delay(delay),
        **qualities(helices, detector),
        "turn": np.abs(helices["omega"]) * radius,
        "stray": (d0 < 0.15) & (z0 > 0.5),  # on the beam line, but from another collision
        "d0": np.log(d0.clip(max=2000) + 0.01) / 2,
        "z0": np.log(z0.clip(max=2000) + 0.01) / 2,
        "chi2": np.log((helices["chi2"] / ndf).clip(0.1, 100)) / 2,
        "ndf": np.log(ndf) - 2,
        "inner_radius": np.log(radius.clip(10, 3000) / 50) / 1.5,
        "path": np.log(path.clip(1000, 30_000) / 3000),
        "arrives": np.isfinite(path),
        "incidence": 2 * (unit(place) * heading).sum(axis=1) - 1,
        "too_fast": (helices["p"] / (0.25 * calorimeter_of(detector).collision_energy)).clip(max=4),
    }


def _clusters(clusters: Collection, detector: Detector) -> dict[str, Array]:
    x, y, z, energy = (clusters[name] for name in (*"xyz", "energy"))
    place, (eta, phi) = np.stack([x, y, z], axis=1), aimed_at(clusters)
    outward, n_hits = unit(place), clusters["n_hits"].clip(min=1)
    ecal, hcal = clusters["energy_ecal"].clip(min=0), clusters["energy_hcal"].clip(min=0)
    raw = (ecal + hcal).clip(min=_SOFTEST)
    depth = depth_of(x, y, z, calorimeter_of(detector).ecal).clip(0, 2000)
    spread = np.stack([clusters[f"sigma_{axis}"] for axis in "xyz"], axis=1) ** 2
    along = (spread * outward**2).sum(axis=1)
    return {
        "event": clusters.group,
        "p": energy,
        "eta": eta,
        "phi": phi,
        "sign": np.zeros(len(energy)),
        "place": place,
        "heading": outward,
        "axis": directions(clusters["eta"].clip(-20, 20), clusters["phi"]),
        "delay": np.full(len(energy), np.nan),
        "outline": place[:, None].repeat(POINTS, axis=1),
        "correction": 3 * np.log(energy / raw).clip(-1, 1),
        "ecal": 2 * ecal / raw - 1,
        "hcal": hcal > 0,
        "log_ecal": np.log(ecal + 0.02) / 1.5,
        "log_hcal": np.log(hcal + 0.02) / 1.5,
        "muon": np.log1p(clusters["energy_other"].clip(0, 2e-3) / 1e-4),
        "log_hits": np.log(n_hits / 30),
        "per_hit": 2 * np.log(raw / n_hits / 0.025).clip(-2, 2),
        "depth": depth / 400,
        "log_depth": np.log(depth / 80 + 0.1),
        "size": _log_length(spread.sum(axis=1)),
        "size_z": _log_length(spread[:, 2]),
        "length": _log_length(along),
        "width": _log_length(spread.sum(axis=1) - along),
    }


def _log_length(variance: Array) -> Array:
    return 0.5 * np.log((variance.clip(0, 4e6) + 25) / 1600)
