"""Calibrate dE/dx without truth, by fitting the bands of all species to a sample of tracks."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.dedx import DedxCalibration, DedxResponse
from hitweave.events.collection import Array, Collection
from hitweave.events.hypotheses import SPECIES
from hitweave.identification.charges import group_name
from hitweave.identification.dedx import MATERIALS, Dedx, groups_in, measure
from hitweave.identification.likelihoods import DEGREES, Expected, expected, log_density, pulls

_FEWEST_HITS, _FEWEST_TRACKS = 10, 5  # for a group's gain; for a material's constants
_MOST_EQUAL = 0.25  # of a group's charges: with more, its readout is binary
_LARGEST_MOMENTUM_ERROR = 0.2
_ROUNDS, _POLISHES = 15, 3
_POWER_SIGMA = 0.15  # of the prior round 1, which decides where all tracks ionise alike
_USUAL_RESOLUTION, _PRIOR_TRACKS = {"gas": 0.6, "silicon": 0.17}, 5.0
# The commonest species and the power. Some simulations give charges that follow the path alone.
_STARTS = (("pion", 1.0), ("kaon", 1.0), ("proton", 1.0), ("pion", 0.0))
# Electrons ionise alike at any momentum, so a free share of them would explain such charges too.
_ELECTRON, _MOST_ELECTRONS = SPECIES.index("electron"), 0.2
_PION_ODDS = 4.0  # as a logarithm: one band alone is the pions', unless its shape says otherwise
# The log-likelihood by which new constants must beat the given ones: in all, and for each track.
_MARGIN, _MARGIN_A_TRACK = 10.0, 0.1


class _Bands(NamedTuple):
    """One material's tracks, and the constants so far."""

    dedx: Dedx  # with the groups' gains, but for the common `log_gain`
    curve: Expected
    log_gain: float
    power: float
    resolution: float

    def pulls(self) -> tuple[Array, Array]:
        shifted = self.dedx._replace(log_mean=self.dedx.log_mean - self.log_gain)
        return pulls(shifted, self.curve, self.power, self.resolution)


def log_gains(response: DedxResponse, material: str, n_groups: int) -> Array:
    """By group; NaN for those that are not used."""
    gains = [response.gains.get(group_name(group), np.nan) for group in range(n_groups)]
    return np.where(groups_in(material, n_groups), np.log(gains), np.nan)


def calibrated(
    tracks: Collection, track_hits: Collection, n_groups: int, given: DedxCalibration | None
) -> DedxCalibration | None:
    """The `given` constants, unless the tracks clearly prefer their own."""
    levels, bands = {}, {}
    for material in MATERIALS:
        levels[material] = _levels(track_hits, groups_in(material, n_groups))
        dedx = _well_measured(measure(tracks, track_hits, levels[material]))
        if np.isfinite(dedx.log_mean).sum() >= _FEWEST_TRACKS:
            curve = expected(material, dedx)
            bands[material] = _Bands(dedx, curve, 0.0, 1.0, _USUAL_RESOLUTION[material])
    if not bands:
        return given
    fits = [_fit(bands, SPECIES.index(name), power) for name, power in _STARTS]
    scores = [fit[1] + _PION_ODDS * (k == 0) for k, fit in enumerate(fits)]
    bands = fits[int(np.argmax(scores))][0]
    if given is not None and all(getattr(given, material) for material in bands):
        old = [_at(getattr(given, k), k, tracks, track_hits, n_groups) for k in bands]
        if _stand(old, list(bands.values())):
            return given
    return DedxCalibration(**{k: _response(band, levels[k]) for k, band in bands.items()})


def _stand(old: list[_Bands], new: list[_Bands]) -> bool:
    """Whether the old constants serve all tracks, and nearly as well. They may be more cautious."""
    counts = np.array([[np.isfinite(b.dedx.log_mean).sum() for b in side] for side in (old, new)])
    pairs = zip(old, new, strict=True)
    new = [b._replace(resolution=max(a.resolution, b.resolution)) for a, b in pairs]
    gain = _mixture(new)[1] - _mixture(old, 1.0)[1]
    return bool(
        (counts[0] >= counts[1]).all() and gain < _MARGIN + _MARGIN_A_TRACK * counts[1].sum()
    )


def _well_measured(dedx: Dedx) -> Dedx:
    good = dedx.momentum_error < _LARGEST_MOMENTUM_ERROR
    return dedx._replace(log_mean=np.where(good, dedx.log_mean, np.nan))


def _at(
    response: DedxResponse, material: str, tracks: Collection, hits: Collection, n_groups: int
) -> _Bands:
    dedx = _well_measured(measure(tracks, hits, log_gains(response, material, n_groups)))
    return _Bands(dedx, expected(material, dedx), 0.0, response.power, response.resolution)


def _response(bands: _Bands, levels: Array) -> DedxResponse:
    gains = np.exp(levels + bands.log_gain)
    return DedxResponse(
        gains={
            group_name(k): _rounded(gains[k]) for k in np.flatnonzero(np.isfinite(gains)).tolist()
        },
        power=_rounded(bands.power),
        resolution=_rounded(bands.resolution),
    )


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _levels(track_hits: Collection, wanted: Array) -> Array:
    """Each group's typical log(charge / path) on like tracks, by a median polish; else NaN."""
    values, track = track_hits["log_ionisation"], track_hits.group
    group = np.where(np.isfinite(values), track_hits["gain_group"], -1)
    members, levels = {}, np.full(len(wanted), np.nan)
    for k in np.flatnonzero(wanted):
        rows = np.flatnonzero(group == k)
        repeats = np.unique(track_hits["charge"][rows], return_counts=True)[1]
        if len(rows) >= _FEWEST_HITS and repeats.max() <= _MOST_EQUAL * len(rows):
            members[k], levels[k] = rows, np.median(values[rows])
    used = np.concatenate([np.zeros(0, int), *members.values()])
    for _ in range(_POLISHES if len(members) > 1 else 0):
        sums, counts = (
            np.bincount(track[used], weights, len(track_hits.counts))
            for weights in (values[used] - levels[group[used]], None)
        )
        for k, rows in members.items():
            levels[k] = np.median(values[rows] - sums[track[rows]] / counts[track[rows]])
    return levels


def _fit(bands: dict[str, _Bands], first: int, power: float) -> tuple[dict[str, _Bands], float]:
    """Expectation and maximisation, from the guess that most tracks are of the species `first`."""
    gains = {
        k: np.nanmedian(b.dedx.log_mean - power * b.curve.log_mean[first]) for k, b in bands.items()
    }
    bands = {k: b._replace(log_gain=float(gains[k]), power=power) for k, b in bands.items()}
    for _ in range(_ROUNDS):
        shares = _mixture(list(bands.values()))[0]
        bands = {name: _improved(b, shares, _USUAL_RESOLUTION[name]) for name, b in bands.items()}
    return bands, _mixture(list(bands.values()))[1]


def _mixture(bands: list[_Bands], most_electrons: float = _MOST_ELECTRONS) -> tuple[Array, float]:
    """Each track's probability of each species, and the log-likelihood, at fitted abundances."""
    logs = np.nansum([log_density(*b.pulls()) for b in bands], axis=0)
    density, abundance = np.exp(logs), np.full(len(SPECIES), 1 / len(SPECIES))
    for _ in range(_ROUNDS - 1):
        counts = abundance * density.dot(1 / abundance.dot(density))
        abundance = (counts + 0.5) / (density.shape[1] + 0.5 * len(SPECIES))
        abundance[_ELECTRON] = min(abundance[_ELECTRON], most_electrons)
    total = abundance.dot(density)
    return abundance[:, None] * density / total, float(np.log(total).sum())


def _improved(bands: _Bands, shares: Array, usual: float) -> _Bands:
    """A straight line through measured against expected log(dE/dx), with Student's weights."""
    pull, variance = bands.pulls()
    known = np.isfinite(pull)
    trust = shares[known] * (DEGREES + 1) / (DEGREES + pull[known] ** 2)
    x, y = bands.curve.log_mean[known], np.broadcast_to(bands.dedx.log_mean, pull.shape)[known]
    weight = trust / variance[known]
    mean_x, mean_y = (np.average(values, weights=weight) for values in (x, y))
    power = (weight * (x - mean_x) * (y - mean_y)).sum() + _POWER_SIGMA**-2
    power /= (weight * (x - mean_x) ** 2).sum() + _POWER_SIGMA**-2
    # A track says as much about the resolution as that has of its variance.
    part = (bands.resolution**2 / (bands.dedx.n_hits.clip(1) * variance))[known]
    excess = (part * trust * pull[known] ** 2).sum() + _PRIOR_TRACKS * (
        usual / bands.resolution
    ) ** 2
    resolution = bands.resolution * np.sqrt(excess / ((part * shares[known]).sum() + _PRIOR_TRACKS))
    return bands._replace(log_gain=mean_y - power * mean_x, power=power, resolution=resolution)
