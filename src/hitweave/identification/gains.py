"""Calibrate dE/dx without truth, by fitting the bands of all species to a sample of tracks."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hitweave.detectors.dedx import DedxCalibration, DedxResponse
from hitweave.events.collection import Array, Collection
from hitweave.events.hypotheses import SPECIES
from hitweave.identification.charges import group_name
from hitweave.identification.dedx import MATERIALS, Dedx, groups_in, measure
from hitweave.identification.likelihoods import DEGREES, Expected, expected, log_density, pulls
from hitweave.jit.kernel import kernel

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
    gain = _likelihood(new) - _likelihood(old, 1.0)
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
        misses = {name: b.pulls() for name, b in bands.items()}
        shares = _mixture(misses.values())[0]
        bands = {
            k: _improved(b, *misses[k], shares, _USUAL_RESOLUTION[k]) for k, b in bands.items()
        }
    return bands, _likelihood(bands.values())


def _likelihood(bands: Iterable[_Bands], most_electrons: float = _MOST_ELECTRONS) -> float:
    return _mixture((b.pulls() for b in bands), most_electrons)[1]


def _mixture(
    misses: Iterable[tuple[Array, Array]], most_electrons: float = _MOST_ELECTRONS
) -> tuple[Array, float]:
    """Each track's probability of each species, and the log-likelihood, at fitted abundances."""
    logs = np.nansum([log_density(pull, variance) for pull, variance in misses], axis=0)
    shares = np.exp(logs)
    return shares, _weigh_by_abundance(shares, most_electrons)


@kernel
def _weigh_by_abundance(density: Array, most_electrons: float) -> float:
    """Turn the densities into probabilities, in place, and give the log-likelihood."""
    n_species, n_tracks = density.shape
    abundance, total = np.full(n_species, 1 / n_species), np.empty(n_tracks)
    for round_ in range(_ROUNDS):
        for i in range(n_tracks):
            total[i] = 0.0
            for k in range(n_species):
                total[i] += abundance[k] * density[k, i]
        for k in range(n_species if round_ < _ROUNDS - 1 else 0):
            count = 0.0
            for i in range(n_tracks):
                count += density[k, i] / total[i]
            abundance[k] = (abundance[k] * count + 0.5) / (n_tracks + 0.5 * n_species)
        if round_ < _ROUNDS - 1:
            abundance[_ELECTRON] = min(abundance[_ELECTRON], most_electrons)
    log_likelihood = 0.0
    for i in range(n_tracks):
        log_likelihood += math.log(total[i])
        for k in range(n_species):
            density[k, i] *= abundance[k] / total[i]
    return log_likelihood


def _improved(bands: _Bands, pull: Array, variance: Array, shares: Array, usual: float) -> _Bands:
    x, dedx = bands.curve.log_mean, bands.dedx
    log_gain, power, resolution = _line(
        x, dedx.log_mean, dedx.n_hits, pull, variance, shares, bands.resolution, usual
    )
    return _Bands(dedx, bands.curve, log_gain, power, resolution)


@kernel
def _line(
    x: Array,
    y: Array,
    n_hits: Array,
    pull: Array,
    variance: Array,
    shares: Array,
    resolution: float,
    usual: float,
) -> tuple[float, float, float]:
    """A straight line through measured against expected log(dE/dx), with Student's weights.

    Gives its intercept, its slope, and the resolution round it.
    """
    total = sum_x = sum_y = sum_xx = sum_xy = 0.0
    excess, n_tracks = _PRIOR_TRACKS * (usual / resolution) ** 2, _PRIOR_TRACKS
    for k in range(len(pull)):
        for i in range(len(y)):
            if math.isfinite(pull[k, i]):
                trust = shares[k, i] * (DEGREES + 1) / (DEGREES + pull[k, i] ** 2)
                weight = trust / variance[k, i]
                total += weight
                sum_x, sum_y = sum_x + weight * x[k, i], sum_y + weight * y[i]
                sum_xx, sum_xy = sum_xx + weight * x[k, i] ** 2, sum_xy + weight * x[k, i] * y[i]
                # A track says as much about the resolution as that has of its variance.
                part = resolution**2 / (max(n_hits[i], 1.0) * variance[k, i])
                excess += part * trust * pull[k, i] ** 2
                n_tracks += part * shares[k, i]
    power = sum_xy - sum_x * sum_y / total + _POWER_SIGMA**-2
    power /= sum_xx - sum_x * sum_x / total + _POWER_SIGMA**-2
    return (sum_y - power * sum_x) / total, power, resolution * math.sqrt(excess / n_tracks)
