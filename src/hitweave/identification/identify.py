"""The tracks' columns for dE/dx and its likelihoods, and the choice of a species from them."""

from collections.abc import Mapping

import numpy as np

from hitweave.detectors.dedx import DedxCalibration
from hitweave.events.collection import Array, Collection
from hitweave.events.hypotheses import LIKELIHOODS, SPECIES
from hitweave.identification.dedx import MATERIALS, measure
from hitweave.identification.gains import log_gains
from hitweave.identification.likelihoods import (
    SPECIES_MASSES,
    expected,
    log_density,
    measured_variance,
    pulls,
)

_LEAST_POWER = 0.4  # charges that grow less with the ionisation do not tell particles apart
# Rough shares among the tracks of a collider, by `SPECIES`. They only decide close cases.
_ABUNDANCES = np.array([0.08, 0.05, 0.72, 0.1, 0.045, 0.005])
_CLEAR_ODDS = 10.0


def dedx_columns(
    tracks: Collection, track_hits: Collection, constants: DedxCalibration, n_groups: int
) -> dict[str, Array]:
    """`dedx` is the weighted mean of gas and silicon. The likelihoods take the two apart."""
    total, weight = np.zeros((2, len(tracks)))
    logs = np.full((len(SPECIES), len(tracks)), np.nan)
    for material in MATERIALS:
        if (response := getattr(constants, material)) is None:
            continue
        dedx = measure(tracks, track_hits, log_gains(response, material, n_groups))
        known = dedx.n_hits > 0
        precision = 1 / measured_variance(dedx.n_hits[known], response.resolution)
        total[known] += precision * dedx.log_mean[known]
        weight[known] += precision
        if response.power >= _LEAST_POWER:
            curve = expected(material, dedx)
            own = log_density(*pulls(dedx, curve, response.power, response.resolution))
            logs = np.where(np.isnan(logs), own, np.where(np.isnan(own), logs, logs + own))
    weight[weight == 0] = np.nan
    mean = np.exp(total / weight)
    relative = dict(zip(LIKELIHOODS, logs - logs.max(axis=0), strict=True))
    return {"dedx": mean, "dedx_error": mean / np.sqrt(weight), **relative}


def likeliest_mass(columns: Mapping[str, Array], assumed: float) -> Array:
    """The `assumed` mass, unless another is clearly likelier. One not of the `SPECIES` stands."""
    logs = np.array([columns[name] for name in LIKELIHOODS])
    is_assumed = np.equal(SPECIES_MASSES, assumed)
    if not is_assumed.any():
        return np.full(logs.shape[1], assumed)
    logs += np.log(np.where(is_assumed, _ABUNDANCES.max(), _ABUNDANCES))[:, None]
    clear = logs.max(axis=0) - logs[is_assumed][0] > np.log(_CLEAR_ODDS)
    return np.where(clear, SPECIES_MASSES[logs.argmax(axis=0)], assumed)
