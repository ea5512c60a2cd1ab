"""The lengths and energies by which showers are judged, from a calorimeter's description."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.events.collection import Array

_ECAL_DEPTH = 22.44  # radiation lengths: whatever its absorber, an ECAL is built to hold a shower
_USUAL_ECAL, _TWO_MIPS = 0.8, 0.44  # GeV in a cell, times the number of the ECAL's layers
_USUAL_HCAL = 0.06 / 26.5  # GeV in a cell, for each mm of a layer


class Scales(NamedTuple):
    radiation_length: float  # mm in the ECAL
    dense_cell: float  # GeV: a photon's cells hold more on average, and a passing particle's less
    usual_cells: Array  # GeV in a cell of the ECAL and of the HCAL


def scales_of(calorimeter: Calorimeter) -> Scales:
    ecal, hcal = calorimeter.ecal, calorimeter.hcal
    ecal_depth, hcal_depth = (part.radius[1] - part.radius[0] for part in (ecal, hcal))
    usual = np.array([_USUAL_ECAL / ecal.layers, _USUAL_HCAL * hcal_depth / hcal.layers])
    return Scales(ecal_depth / _ECAL_DEPTH, _TWO_MIPS / ecal.layers, usual)
