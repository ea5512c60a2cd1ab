"""The factors that bring a calorimeter's cells to the scale on which particle flow works."""

from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.flow import ECAL, HCAL
from hitweave.formats.rows import find_rows

# On that scale, the cells of a photon and of a hadron hold these shares of its energy.
PHOTON_RESPONSE, HADRON_RESPONSE = 0.983, 0.95
FEWEST_SHOWERS = 50  # of each kind
_LEAST_PHOTON, _LEAST_HADRON, _MOST_ETA = 2.0, 5.0, 2.0  # GeV; and away from the beam's hole
_LEAST_IN_HCAL = 0.5  # of a hadron's deposit


def energy_scales(batches: Iterable[Events]) -> dict[str, float]:
    """`ecal_scale` from true photons and then `hcal_scale` from hadrons, if there are enough."""
    labelled = takewhile(lambda events: "particle_number" in events.flow.get("cells", ()), batches)
    parts = [*map(_showers, labelled)]
    pdg, energy, ecal, hcal = np.concatenate([np.zeros((4, 0)), *parts], axis=1)
    photon = (pdg == 22) & (energy > _LEAST_PHOTON) & (ecal > hcal)
    if np.count_nonzero(photon) < FEWEST_SHOWERS:
        return {}
    scale = float(np.median(PHOTON_RESPONSE * energy[photon] / ecal[photon]))
    hadron = np.isin(pdg, (211, 130)) & (energy > _LEAST_HADRON)
    hadron &= hcal > _LEAST_IN_HCAL * (ecal + hcal)
    scales = {"ecal_scale": scale}
    if np.count_nonzero(hadron) >= FEWEST_SHOWERS:
        rest = (HADRON_RESPONSE * energy - scale * ecal)[hadron]
        scales["hcal_scale"] = float(np.median(rest / hcal[hadron]))
    return {name: round(value, 4) for name, value in scales.items()}


def _showers(events: Events) -> Array:
    """The class and energy of each central target, and its cells' sums in the ECAL and HCAL."""
    targets, cells = events.flow["targets"], events.flow["cells"]
    own = find_rows(
        cells.group, cells["particle_number"], targets.group, targets["particle_number"]
    )
    sums = [
        np.bincount(own + 1, cells["energy"] * (cells["subdetector"] == part), len(targets) + 1)[1:]
        for part in (ECAL, HCAL)
    ]
    return np.stack([targets["pdg"], targets["energy"], *sums])[:, abs(targets["eta"]) < _MOST_ETA]
