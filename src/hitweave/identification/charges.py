"""The charge that each hit of a track collected, over the track's path in that cell or sensor."""

import math

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import CDC, FITTED, STRIP, SVD, WIRE
from hitweave.fitting.measurements import incidence, wire_row
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.helix import Helix

# Hits that share a gain: these three groups, and then each described layer.
_KINDS = ("wire", "strip", "point")
WIRES, _STRIPS, _POINTS = range(3)
_LEAST_WEIGHT = 0.5  # in the fit
_LEAST_CHORD = 0.3  # of the longest in that direction: in a cell's corner the path is unsure
_GRAZING = 0.1  # the cosine to a sensor's normal, or the sine to a wire


def group_name(group: int) -> str:
    return _KINDS[group] if group < len(_KINDS) else f"layer {group - len(_KINDS)}"


def n_groups(detector: Detector) -> int:
    return len(_KINDS) + len(detector.layers)


def has_charges(hits: Collection) -> bool:
    return any((hits[name] > 0).any() for name in ("adc", "charge_u", "charge") if name in hits)


def charges_on_tracks(
    steps: Array,
    offsets: Array,
    fits: Array,
    fitted_hits: Array,
    hits: Collection,
    measurements: Array,
    detector: Detector,
) -> dict[str, Array]:
    """By step: its `gain_group`, its `charge`, and `log_ionisation`, which is NaN if of no use.

    Where a cell's size or a sensor's thickness is not known, paths are in units of it.
    """
    group, charge, sizes = _signals(hits, steps["hit"].copy(), detector)
    charge[fitted_hits["weight"] < _LEAST_WEIGHT] = np.nan
    ionisation = _log_ionisation(steps, offsets, fits, measurements, charge, *sizes)
    return {"gain_group": group, "charge": charge, "log_ionisation": ionisation}


def _signals(
    hits: Collection, rows: Array, detector: Detector
) -> tuple[Array, Array, tuple[Array, Array]]:
    """Each hit's group and charge, and the thickness and the cell width of each element."""
    if "wire" in hits:
        kind, layers = hits["subdetector"][rows], detector.wire_layers
        charge, on_strip = hits["adc"][rows].astype(np.float64), np.flatnonzero(kind == SVD)
        charge[on_strip] = 0.5 * sum(hits[f"charge_{side}"][rows[on_strip]] for side in "uv")
        height, width = (
            np.repeat(layers[f"cell_{k}"], layers["n_wires"]) for k in ("height", "width")
        )
        sizes = np.append(height, detector.sensors["thickness"]), width
        return np.where(kind == CDC, WIRES, _STRIPS), charge, sizes
    kind = hits["kind"][rows] if "kind" in hits else np.zeros(len(rows))
    layer, thickness = hits["layer"][rows], detector.layers["thickness"]
    group = np.select(
        [kind == WIRE, layer >= 0, kind == STRIP], [WIRES, len(_KINDS) + layer, _STRIPS], _POINTS
    )
    charge = hits["charge"][rows] if "charge" in hits else np.full(len(rows), np.nan)
    # A point on no layer and with no axes does not show at what angle its sensor was crossed.
    has_axes = "vx" in hits and np.isfinite(hits["vx"][rows])
    charge = np.where((group != _POINTS) | has_axes, charge, np.nan)
    return group, charge, (np.where(thickness > 0, thickness, 1.0), np.zeros(0))


@kernel
def _log_ionisation(
    steps: Array,
    offsets: Array,
    fits: Array,
    hits: Array,
    charge: Array,
    thickness: Array,
    width: Array,
) -> Array:
    values = np.full(len(steps), np.nan)
    for track in range(len(fits)):
        for i in range(offsets[track], offsets[track + 1]):
            if charge[i] > 0 and steps[i].reached and fits[track].status == FITTED:
                helix, hit = helix_of(steps[i].helix), hits[steps[i].hit]
                depth = thickness[hit.element] if hit.element >= 0 else 1.0
                if not hit.on_wire:
                    path = depth * _secant(incidence(helix, hit))
                elif hit.superlayer < 0:
                    path = _secant(_sine_to_wire(helix, hit))
                else:
                    # A finder learns the dip only when it has passed some stereo wires.
                    dip = 0.5 * (fits[track].first[5] + fits[track].last[5])
                    path = _chord(helix, hit, width[hit.element], depth) * math.sqrt(1 + dip * dip)
                values[i] = math.log(charge[i] / path)
    return values


@inline
def _secant(cosine: float) -> float:
    return 1 / cosine if cosine > _GRAZING else math.nan


@inline
def _sine_to_wire(helix: Helix, wire: Record) -> float:
    along = helix.cos_phi * wire.u[0] + helix.sin_phi * wire.u[1] + helix.tan_lambda * wire.u[2]
    return math.sqrt(1 - along * along / (1 + helix.tan_lambda**2))


@inline
def _chord(helix: Helix, wire: Record, width: float, height: float) -> float:
    """The path, seen along the wire, through a rectangular cell that faces the chamber's axis."""
    per_radius = 1 / math.sqrt(helix.x**2 + helix.y**2)
    across = width * abs(helix.x * helix.cos_phi + helix.y * helix.sin_phi) * per_radius
    along = height * abs(helix.x * helix.sin_phi - helix.y * helix.cos_phi) * per_radius
    distance = abs(wire_row(helix, wire, 0.0)[0])
    share = (0.5 * (across + along) - distance) / min(across, along)
    if not share > _LEAST_CHORD:
        return math.nan
    return min(share, 1.0) * width * height / max(across, along)
