"""Calorimeter cells into clusters, from their positions and energies and from the tracks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.flow import HELICES, OTHER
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
from hitweave.flow.surfaces import calorimeter_of, depth_of


class Style(NamedTuple):
    voxel: float  # mm in the ECAL: about the least distance at which two peaks are seen
    contrast: float  # how many times its noise a peak must rise above the pass to the next
    seed_cells: int  # a peak with fewer is a stray, unless it has much energy
    stray_reach: float  # mm in the ECAL, within which a stray joins the nearest patch
    reach: float  # scales the links between patches; with 0, each is a cluster
    excess: float  # by how many sigma a cluster may outgrow its track
    least_hadron: float  # GeV: a smaller cluster with no track is dropped, unless it is a photon


EXPERIMENT = Style(12.0, 1.5, 4, 45.0, 0.85, 2.0, 0.3)
CHAIN = Style(12.0, 1.5, 4, 120.0, 1.0, 2.0, 0.2)
FINE = Style(12.0, 1.5, 5, np.inf, 0.0, 0.0, 0.0)

_COARSER = np.array([1.0, 3.5])  # lengths in the ECAL and the HCAL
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
    )


def with_clusters(events: Events, detector: Detector, style: Style | Sequence[Style]) -> Events:
    """Set `clusters`, by falling energy, and each cell's `cluster_id`. Each event may have a style."""
    calorimeter, cells = calorimeter_of(detector), events.flow["cells"]
    styles = [style] * len(events) if isinstance(style, Style) else style
    helices = events.flow.get("helices", Collection.empty(len(events), HELICES))
    helices = helices.take(np.flatnonzero(is_plausible(helices, detector)))
    helices = helices.take(np.lexsort([helices["phi"], helices["p"], helices.group]))
    tracks, arrives = arrivals(helices, detector)
    points = np.stack([cells[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    label, found = np.full(len(cells), -1), []
    for event, own_style in enumerate(styles):
        rows, own = (
            slice(*cells.offsets[event : event + 2]),
            slice(*helices.offsets[event : event + 2]),
        )
        measured = points[rows], cells["energy"][rows], cells["subdetector"][rows]
        label[rows], showers = _cluster(
            *measured, tracks[own][arrives[own]], calorimeter, own_style
        )
        found.append(showers)
    offsets = offsets_of(np.array([len(showers) for showers in found], np.int64))
    clusters = Collection(offsets, _columns(np.concatenate([np.zeros(0, SHOWER), *found])))
    outer = np.flatnonzero((cells["subdetector"] == OTHER) & (label >= 0))
    outer = outer[np.argsort(cells["energy"][outer])]  # so that rounding is that of one order
    row = offsets[np.searchsorted(cells.offsets, outer, "right") - 1] + label[outer]
    n_muon_hits = np.bincount(row, minlength=len(clusters)).astype(np.float64)
    clusters = clusters.with_columns(
        cluster_id=clusters.place,
        energy_other=np.bincount(row, cells["energy"][outer], len(clusters)).astype(np.float64),
        n_hits=clusters["n_hits"] + n_muon_hits,
        n_muon_hits=n_muon_hits,
    )
    return events.with_flow(cells=cells.with_columns(cluster_id=label), clusters=clusters)


def _cluster(
    points: Array, energy: Array, part: Array, tracks: Array, calorimeter: Calorimeter, style: Style
) -> tuple[Array, Array]:
    """One event's labels and showers."""
    labels = np.full(len(points), -1)
    rows = np.flatnonzero((part != OTHER) & (energy > 0))
    if not len(rows):
        return labels, np.zeros(0, SHOWER)
    inner, sizes = points.take(rows, axis=0), style.voxel * _COARSER
    depth = behind_face(inner, calorimeter.ecal)
    places, keys = squeezed(inner, depth, part[rows], sizes)
    order = np.argsort(keys)
    rows, places = rows[order], places.take(order, axis=0)
    inner, weight, kind = inner.take(order, axis=0), energy[rows], part[rows]
    cells = (inner, places, depth[order], weight, hadronic_energy(weight, kind), kind)

    peak = climb(keys[order], places, weight, sizes, style.contrast)
    label = _cluster_of_peaks(summarise(peak, peak.max() + 1, *cells), tracks, style)[peak]
    showers = summarise(label, label.max() + 1, *cells)
    ranked = np.argsort(-_energy(showers), kind="stable")
    labels[rows] = np.append(np.argsort(ranked), -1)[label]

    outer = np.flatnonzero(part == OTHER)
    outer = outer[depth_of(*points[outer].T, calorimeter.hcal) > _thickness(calorimeter) / 2]
    if len(outer) and len(showers):
        cone = _MUON_CONE if style.stray_reach < np.inf else np.pi
        labels[outer] = _pointing_at(points[outer], inner, cells[2], labels[rows], cone)
    return labels, showers[ranked]


def _thickness(calorimeter: Calorimeter) -> float:
    return calorimeter.hcal.radius[1] - calorimeter.hcal.radius[0]


def _cluster_of_peaks(peaks: Array, tracks: Array, style: Style) -> Array:
    """Large peaks are patches, and take the strays. Then patches merge."""
    energy = peaks["ecal"] + peaks["hcal"]
    is_seed = (peaks["n"] >= style.seed_cells) | (energy > _SEED_ENERGY)
    if style.stray_reach == np.inf:
        is_seed[energy.argmax()] = True
    seeds = np.flatnonzero(is_seed)
    seeds = seeds[np.argsort(peaks["place"][seeds, 0], kind="stable")]
    places = np.ascontiguousarray(peaks["place"])
    reach = style.stray_reach * _COARSER[(peaks["hcal"] > 0).astype(np.int64)]
    patch = nearest(places, places[seeds], reach)
    if not style.reach or not len(seeds):
        return patch
    patches = peaks[seeds]
    photon = looks_electromagnetic(patches)
    patches["hadronic"] = np.bincount(patch + 1, peaks["hadronic"], len(seeds) + 1)[1:]
    roots, cluster = np.unique(
        merge(patches, photon, tracks, style.reach, style.excess), return_inverse=True
    )
    kept = (roots >= len(seeds)) | np.append(photon, False)[np.minimum(roots, len(seeds))]
    kept |= np.bincount(cluster, patches["hadronic"]) > style.least_hadron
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


def _energy(showers: Array) -> Array:
    measured = PHOTON_SCALE * (showers["ecal"] + showers["hcal"])
    return np.where(looks_electromagnetic(showers), measured, showers["hadronic"])


def _columns(showers: Array) -> dict[str, Array]:
    x, y, z = showers["axis"].T
    theta = np.arctan2(np.hypot(x, y), z).clip(1e-9, np.pi - 1e-9)
    columns = {
        "eta": -np.log(np.tan(theta / 2)),
        "phi": np.arctan2(y, x),
        "theta": theta,
        "energy": _energy(showers),
        **dict(zip("xyz", showers["centre"].T, strict=True)),
        "energy_ecal": showers["ecal"],
        "energy_hcal": showers["hcal"],
        "n_hits": showers["n"],
        **dict(zip(("sigma_x", "sigma_y", "sigma_z"), showers["sigma"].T, strict=True)),
    }
    return {name: np.ascontiguousarray(values) for name, values in columns.items()}
