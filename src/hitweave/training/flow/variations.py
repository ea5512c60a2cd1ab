"""Make a new event from a labelled one, so that a few hundred are not learned by heart."""

import numpy as np

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.flow import ECAL
from hitweave.events.indexing import marked, pick
from hitweave.flow.surfaces import apothem
from hitweave.formats.rows import find_rows
from hitweave.physics.angles import wrapped
from hitweave.simulation.flow.imperfections import is_dead

_MOVED_HADRONS, _MOVED_PHOTONS, _TURN = 0.7, 0.3, 0.15  # shares of those with no hit; radians
_SCALE_SPREAD, _CELL_SPREAD, _MOST_LOST = 0.007, 0.05, 0.02  # relative
_UNTIMED, _BLURRED, _TIME_SPREAD = 0.12, 0.25, 0.25  # shares of the events; ns at most
_WITH_DEAD, _MOST_DEAD = 0.12, 0.06  # of the events; of their cells


def with_moved_showers(
    events: Events, calorimeter: Calorimeter, rng: np.random.Generator
) -> Events:
    """Turn some neutral targets about the axis with their cells, which gives new overlaps."""
    targets, cells, hits = events.flow["targets"], events.flow["cells"], events.hits
    owner, seen = (
        find_rows(rows.group, rows["particle_number"], targets.group, targets["particle_number"])
        for rows in (cells, hits)
    )
    share = np.where(targets["pdg"] == 22, _MOVED_PHOTONS, _MOVED_HADRONS)
    free = (targets["charge"] == 0) & ~marked(seen, len(targets))
    turn = rng.normal(0, _TURN, len(targets)) * (free & (rng.random(len(targets)) < share))
    x, y, ecal = cells["x"], cells["y"], calorimeter.ecal
    place = (x + 1j * y) * np.exp(1j * pick(turn, owner, 0.0))
    # In the barrel a cell keeps its depth behind the flat sides, and its polar angle.
    stretch = apothem(x, y, ecal.sides) / apothem(place.real, place.imag, ecal.sides)
    stretch = np.where(np.abs(cells["z"]) < ecal.half_length, stretch, 1.0)
    moved = {"x": place.real * stretch, "y": place.imag * stretch, "z": cells["z"] * stretch}
    return events.with_flow(
        cells=cells.with_columns(**moved),
        targets=targets.with_columns(phi=wrapped(targets["phi"] + turn)),
    )


def with_worse_cells(events: Events, rng: np.random.Generator) -> Events:
    """Miscalibrate the cells, blur or remove their times, and lose some, singly and in patches."""
    cells, n = events.flow["cells"], len(events)
    event = cells.group

    def some(share: float, most: float) -> Array:
        return np.asarray(((rng.random(n) < share) * rng.uniform(0, most, n))[event])

    scale = rng.normal(0, _SCALE_SPREAD, (2, n))[(cells["subdetector"] != ECAL).astype(int), event]
    scale += rng.normal(0, _CELL_SPREAD, len(cells))
    time = cells["time"] + some(_BLURRED, _TIME_SPREAD) * rng.normal(size=len(cells))
    untimed = (rng.random(n) < _UNTIMED)[event] | (cells["time"] == -1)
    dead = is_dead(rng, cells, some(_WITH_DEAD, _MOST_DEAD))
    kept = ~dead & (rng.random(len(cells)) > some(0.5, _MOST_LOST))
    cells = cells.with_columns(
        energy=cells["energy"] * np.exp(scale), time=np.where(untimed, -1.0, time)
    )
    return events.with_flow(cells=cells.take(np.flatnonzero(kept)))
