"""Calorimeter cells into clusters, from their positions and energies and from the tracks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.flow import HELICES, OTHER
from hitweave.flow.calorimeter_scales import Scales, scales_of
from hitweave.flow.helices import arrivals, is_plausible
from hitweave.flow.merging import merge
from hitweave.flow.patches import behind_face, climb, nearest, squeezed
from hitweave.flow.showers import (
    PHOTON_SCALE,
    SHOWER,
    hadronic_energy,
    looks_electromagnetic,
    summarise,
)
from hitweave.flow.surfaces import depth_of


class Style(NamedTuple):
    voxel: float  # mm in the ECAL: about the least distance at which two peaks are seen
    contrast: float  # how many times its noise a peak must rise above the pass to the next
    seed_cells: int  # a peak with fewer is a stray, unless it has much energy
    stray_reach: float  # mm in the ECAL, within which a stray joins the nearest patch
    reach: float  # scales the links between patches; with 0, each is a cluster
    excess: float  # by how many sigma a cluster may outgrow its track
    least_hadron: float  # GeV: a smaller cluster with no track is dropped, unless it is a photon
    least_cells: int  # and so is one with fewer cells, photon or not


EXPERIMENT = Style(12.0, 1.5, 5, 45.0, 1.0, 2.0, 0.3, 7)
CHAIN = EXPERIMENT  # no other style gave better jets
FINE = Style(10.0, 0.5, 4, np.inf, 0.0, 0.0, 0.0, 0)

# Lengths in the ECAL and the HCAL are at least these multiples of a style's. They grow with cells
# that are wider than `_WIDEST_CELL` mm times that multiple, so that neighbours share a peak.
_COARSER, _WIDEST_CELL = np.array([1.0, 3.5]), 8.6
_SEED_ENERGY = 0.25  # GeV
_MUON_CONE = 0.3  # radians about a cluster's last cell


def varied(style: Style, rng: np.random.Generator) -> Style:
    """A style near this one, so that a network does not learn one algorithm's habits."""
    voxel, contrast, stray_reach, reach, excess, least = np.exp(
        rng.normal(0, (0.08, 0.2, 0.25, 0.2, 0.2, 0.2)).clip(-0.5, 0.5)
    ).tolist()
    return Style(
        style.voxel * voxel,
        style.contrast * contrast,
        style.seed_cells + int(rng.choice((-1, 0, 0, 1))),
        style.stray_reach * stray_reach,
        style.reach * reach,
        style.excess * excess,
        style.least_hadron * least,
        style.least_cells,
    )


def calibrated_energy(cells: Collection, detector: Detector) -> Array:
    scales = np.array([detector.calibration.ecal_scale, detector.calibration.hcal_scale, 1.0])
    return np.asarray(cells["energy"] * scales[cells["subdetector"]])


def with_clusters(events: Events, detector: Detector, style: Style | Sequence[Style]) -> Events:
    """Set `clusters`, by falling energy, and the cells' `cluster_id`. A style may be per event."""
    calorimeter, cells = calorimeter_of(detector), events.flow["cells"]
    styles = [style] * len(events) if isinstance(style, Style) else style
    helices = events.flow.get("helices", Collection.empty(len(events), HELICES))
    helices = helices.take(np.flatnonzero(is_plausible(helices, detector)))
    helices = helices.take(np.lexsort([helices["phi"], helices["p"], helices.group]))
    tracks, arrives = arrivals(helices, detector)
    points = np.stack([cells[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    label, found, energy = np.full(len(cells), -1), [], calibrated_energy(cells, detector)
    for event, own_style in enumerate(styles):
        c, t = (slice(*rows.offsets[event : event + 2]) for rows in (cells, helices))
        measured = points[c], energy[c], cells["subdetector"][c]
        label[c], showers = _cluster(*measured, tracks[t][arrives[t]], calorimeter, own_style)
        found.append(showers)
    offsets = offsets_of(np.array([len(showers) for showers in found], np.int64))
    showers = np.concatenate([np.zeros(0, SHOWER), *found])
    clusters = Collection(offsets, _columns(showers, scales_of(calorimeter)))
    cells = cells.with_columns(cluster_id=label)
    clusters = _with_muon_hits(clusters, cells).with_columns(cluster_id=clusters.place)
    return events.with_flow(cells=cells, clusters=clusters)


def _with_muon_hits(clusters: Collection, cells: Collection) -> Collection:
    hits = np.flatnonzero((cells["subdetector"] == OTHER) & (cells["cluster_id"] >= 0))
    hits = hits[np.argsort(cells["energy"][hits])]  # so that rounding is that of one order
    event = np.searchsorted(cells.offsets, hits, "right") - 1
    row = clusters.offsets[event] + cells["cluster_id"][hits]
    count, energy = (
        np.bincount(row, weights, len(clusters)).astype(np.float64)
        for weights in (None, cells["energy"][hits])
    )
    return clusters.with_columns(
        energy_other=energy, n_hits=clusters["n_hits"] + count, n_muon_hits=count
    )


def _cluster(
    points: Array, energy: Array, part: Array, tracks: Array, calorimeter: Calorimeter, style: Style
) -> tuple[Array, Array]:
    """One event's labels and showers."""
    labels = np.full(len(points), -1)
    rows = np.flatnonzero((part != OTHER) & (energy > 0))
    if not len(rows):
        return labels, np.zeros(0, SHOWER)
    coarser = np.maximum(
        _COARSER, np.array([calorimeter.ecal.cell, calorimeter.hcal.cell]) / _WIDEST_CELL
    )
    inner, sizes = points.take(rows, axis=0), style.voxel * coarser
    depth = behind_face(inner, calorimeter.ecal)
    places, keys = squeezed(inner, depth, part[rows], sizes)
    order = np.argsort(keys)
    rows, places = rows[order], places.take(order, axis=0)
    inner, weight, kind = inner.take(order, axis=0), energy[rows], part[rows]
    cells = (inner, places, depth[order], weight, hadronic_energy(weight, kind), kind)

    scales = scales_of(calorimeter)
    peak = climb(keys[order], places, weight, sizes, style.contrast * np.sqrt(scales.usual_cells))
    peaks = summarise(peak, peak.max() + 1, *cells)
    label = _cluster_of_peaks(peaks, tracks, style, coarser, scales)[peak]
    showers = summarise(label, label.max() + 1, *cells)
    ranked = np.argsort(-_energy(showers, scales), kind="stable")
    labels[rows] = np.append(np.argsort(ranked), -1)[label]

    outer = np.flatnonzero(part == OTHER)  # LumiCal's cells, before the HCAL, join nothing
    x, y, z = points[outer].T
    outer = outer[depth_of(x, y, z, calorimeter.hcal) > np.ptp(calorimeter.hcal.radius) / 2]
    if len(outer) and len(showers):
        cone = _MUON_CONE if style.stray_reach < np.inf else np.pi
        labels[outer] = _pointing_at(points[outer], inner, cells[2], labels[rows], cone)
    return labels, showers[ranked]


def _cluster_of_peaks(
    peaks: Array, tracks: Array, style: Style, coarser: Array, scales: Scales
) -> Array:
    """Large peaks are patches, and take the strays. Then patches merge."""
    energy = peaks["ecal"] + peaks["hcal"]
    is_seed = (peaks["n"] >= style.seed_cells) | (energy > _SEED_ENERGY)
    if style.stray_reach == np.inf:
        is_seed[energy.argmax()] = True
    seeds = np.flatnonzero(is_seed)
    seeds = seeds[np.argsort(peaks["place"][seeds, 0], kind="stable")]
    places = np.ascontiguousarray(peaks["place"])
    reach = style.stray_reach * coarser[(peaks["hcal"] > 0).astype(np.int64)]
    patch = nearest(places, places[seeds], reach)
    if not style.reach or not len(seeds):
        return patch
    patches = peaks[seeds]
    photon = looks_electromagnetic(patches, scales)
    for name in ("hadronic", "n"):
        patches[name] = np.bincount(patch + 1, peaks[name], len(seeds) + 1)[1:]
    roots, cluster = np.unique(
        merge(patches, photon, tracks, style.reach, style.excess), return_inverse=True
    )
    is_photon = np.append(photon, False)[np.minimum(roots, len(seeds))]
    large = is_photon | (np.bincount(cluster, patches["hadronic"]) > style.least_hadron)
    kept = (roots >= len(seeds)) | large & (np.bincount(cluster, patches["n"]) >= style.least_cells)
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1)[cluster], -1)[patch]


def _pointing_at(hits: Array, points: Array, depth: Array, label: Array, cone: float) -> Array:
    """For hits of the muon system, the cluster whose last cell is nearest, if it is in line."""
    deepest = np.full(label.max() + 2, -np.inf)
    np.maximum.at(deepest, label, depth)
    last = np.flatnonzero((depth == deepest[label]) & (label >= 0))
    last = last[np.argsort(points[last, 0], kind="stable")]
    last = last[nearest(hits, points[last], np.full(len(hits), np.inf))]
    sizes = np.linalg.norm(hits, axis=1) * np.linalg.norm(points[last], axis=1)
    return np.where((hits * points[last]).sum(axis=1) >= np.cos(cone) * sizes, label[last], -1)


def _energy(showers: Array, scales: Scales) -> Array:
    measured = PHOTON_SCALE * (showers["ecal"] + showers["hcal"])
    return np.where(looks_electromagnetic(showers, scales), measured, showers["hadronic"])


def _columns(showers: Array, scales: Scales) -> dict[str, Array]:
    x, y, z = showers["axis"].T
    theta = np.arctan2(np.hypot(x, y), z).clip(1e-9, np.pi - 1e-9)
    columns = {
        "eta": -np.log(np.tan(theta / 2)),
        "phi": np.arctan2(y, x),
        "theta": theta,
        "energy": _energy(showers, scales),
        **dict(zip("xyz", showers["centre"].T, strict=True)),
        "energy_ecal": showers["ecal"],
        "energy_hcal": showers["hcal"],
        "n_hits": showers["n"],
        **dict(zip(("sigma_x", "sigma_y", "sigma_z"), showers["sigma"].T, strict=True)),
    }
    return {name: np.ascontiguousarray(values) for name, values in columns.items()}
