"""Refuse cells and clusters that are not in GeV and mm.

Each event is judged by itself, so the verdict does not depend on the batches.
"""

import numpy as np

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.flow import ECAL, HCAL

# GeV in a cell. Most cells lie on a shower's rim, so even at a TeV the median is under 0.5 GeV.
_USUAL_CELL, _LEAST_CELL, _MOST_CELL = 0.02, 1e-4, 2.0
_FEWEST_CELLS = 10  # to judge their energies by
_MOST_ENERGY = 20  # times the collider's: a detector may also be studied at a later stage
_NEAREST, _FARTHEST = 0.4, 3.0  # times the distance of the ECAL's face; of the muon system's end
_ENERGY_UNITS = {"TeV": 1e3, "MeV": 1e-3, "keV": 1e-6, "eV": 1e-9}
_LENGTH_UNITS = {"m": 1e3, "cm": 10.0, "um": 1e-3}


def require_units(events: Events, calorimeter: Calorimeter) -> None:
    if (cells := events.flow.get("cells")) is not None:
        for name, part in (("ECAL cells", ECAL), ("HCAL cells", HCAL)):
            count = (cells["subdetector"] == part) & (cells["energy"] > 0)
            _require_mm(events, name, cells, count, calorimeter)
            _require_gev(events, name, cells, cells["energy"], count)
    if (clusters := events.flow.get("clusters")) is not None:
        raw, hits = clusters["energy_ecal"] + clusters["energy_hcal"], clusters["n_hits"]
        _require_mm(events, "clusters", clusters, clusters["energy"] > 0, calorimeter)
        # Hits of the muon system alone make faint clusters, and 0 or 1 hit may stand for unknown.
        count = np.where((hits > 1) & (raw > 0), hits, 0)
        for energy in (clusters["energy"], raw):
            _require_gev(events, "clusters", clusters, energy, count)
        _require_possible_sum(events, clusters, calorimeter)


def _require_mm(
    events: Events, name: str, rows: Collection, count: Array, calorimeter: Calorimeter
) -> None:
    face = min(calorimeter.ecal.radius[0], calorimeter.ecal.endcap_z[0])
    distance = np.sqrt(rows["x"] ** 2 + rows["y"] ** 2 + rows["z"] ** 2)
    wrong = (distance < _NEAREST * face) | (distance > _FARTHEST * calorimeter.muon.radius[1])
    for event in np.flatnonzero(_mostly(wrong, rows, count, 1))[:1]:
        found = np.median(distance[wrong & count & (rows.group == event)])
        raise InputError(
            f"{events.source}, event {events.event_id[event]}: its {name} lie about {found:.3g} mm"
            f" from the collision, and the calorimeter starts at {face:.0f} mm, so their positions"
            f" seem to be in {_unit(found / face, _LENGTH_UNITS)}, and must be in mm."
        )


def _require_gev(events: Events, name: str, rows: Collection, energy: Array, count: Array) -> None:
    """`count` is the number of cells in each row, or 0 for a row that says nothing of them."""
    each = energy / np.maximum(count, 1)
    wrong = (each > _MOST_CELL) | ((each > 0) & (each < _LEAST_CELL))
    for event in np.flatnonzero(_mostly(wrong, rows, count, _FEWEST_CELLS))[:1]:
        found = np.median(each[wrong & (count > 0) & (rows.group == event)])
        raise InputError(
            f"{events.source}, event {events.event_id[event]}: its {name} hold about {found:.3g}"
            f" GeV a cell, where {_USUAL_CELL} is usual, so their energies seem to be in"
            f" {_unit(found / _USUAL_CELL, _ENERGY_UNITS)}, and must be in GeV."
        )


def _require_possible_sum(events: Events, clusters: Collection, calorimeter: Calorimeter) -> None:
    total = _sums(clusters["energy"], clusters)
    for event in np.flatnonzero(total > _MOST_ENERGY * calorimeter.collision_energy)[:1]:
        raise InputError(
            f"{events.source}, event {events.event_id[event]}: its clusters hold {total[event]:.3g}"
            f" GeV, and a collision has at most {calorimeter.collision_energy:g}, so their energies"
            " seem to be in MeV or a smaller unit, and must be in GeV."
        )


def _mostly(wrong: Array, rows: Collection, count: Array, fewest: int) -> Array:
    """For each event: over half of what counts is wrong, and at least `fewest`."""
    if not (wrong & (count > 0)).any():
        return np.zeros(len(rows.counts), bool)
    n_wrong = _sums(wrong * count, rows)
    return np.asarray((n_wrong >= fewest) & (2 * n_wrong > _sums(count, rows)))


def _sums(values: Array, rows: Collection) -> Array:
    return np.bincount(rows.group, values, len(rows.counts))


def _unit(ratio: float, units: dict[str, float]) -> str:
    """The unit that brings a value nearest to its usual size, of which it is `ratio` times."""
    return min(units, key=lambda unit: abs(np.log(max(ratio, 1e-30) * units[unit])))
