"""Find neutral particles that turn into two tracks: K0S, Lambda, anti-Lambda and photons."""

from collections.abc import Sequence

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.fitting.extrapolate import TrackStates
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.tracks import to_detector
from hitweave.physics.decays import DECAYS, K_SHORT, LAMBDA, PHOTON, Decay
from hitweave.physics.units import MASSES
from hitweave.vertexing.crossings import LEEWAY, crossing_pairs
from hitweave.vertexing.daughters import states_with_masses, unlikeness
from hitweave.vertexing.fit import collinear, fit_vertices, unconstrained
from hitweave.vertexing.flights import flights
from hitweave.vertexing.primary import Primaries

_FEW_TRACKS = 100  # in an event with more, a daughter is displaced and has a measured momentum
_DISPLACED, _MOMENTUM_ERROR = 2.5, 0.2  # standard deviations from the beam; relative
_SLACK, _SIGMAS = 0.2, 4.0  # a helix may be off by these mm and so many of its errors
_LENIENCE = 3.0  # times as far in an event with few tracks, where a wrong hit is the likelier cause
_SCATTERING = 0.003  # GeV: over the momentum, the angle by which it may be off
# A track may have taken hits from before its vertex: one sensor's, or those of many wires.
_MOST_PAST, _MOST_PAST_A_SENSOR = 600.0, 100.0  # mm across the field
_WIRE_ERROR = 0.5  # mm along the field: a first state that is less sure lies on no sensor
_ROUGH_WINDOW = 1.6  # times the window, for the mass before the fit
_SHORTEST_FLIGHT = 0.8  # mm
# A candidate's cost must be this much under that of two tracks from the beam, and under a limit
# that falls with the logarithm of the number of displaced tracks, which meet by chance.
_MARGIN, _LARGEST_COST, _PER_LOG_TRACKS = 2.0, 17.0, 2.0
_RULED_OUT, _PREFERRED = 7.0, 2.0  # differences of the log-likelihood of dE/dx
_ON_PEAK = 2.5  # errors of the mass


def find_decays(
    tracks: Collection, states: TrackStates, primaries: Primaries, detector: Detector
) -> Collection:
    """`VertexFits` with their `pdg`, the rows of their `tracks`, and what `flights` gives."""
    pairs = _pairs(tracks, states, primaries, detector)
    parts = [_fitted(kinds, pairs, tracks, detector) for kinds in (DECAYS[:-1], DECAYS[-1:])]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    event = tracks.group[columns["tracks"][:, 0]]
    order = np.lexsort((columns["values"][:, 2], columns["pdg"], event))
    offsets = offsets_of(np.bincount(event, minlength=len(tracks.counts)))
    found = Collection(offsets, {name: values[order] for name, values in columns.items()})
    with np.errstate(invalid="ignore", divide="ignore"):  # NaN passes no cut
        found = found.with_columns(**flights(found, primaries))
    found = found.with_columns(cost=_cost(found["chi2"]) + _cost(found["pointing_chi2"]))
    found = found.take(_is_likely(found, tracks, primaries))
    return found.take(_is_best_reading(found, tracks))


def _pairs(
    tracks: Collection, states: TrackStates, primaries: Primaries, detector: Detector
) -> Array:
    errors = np.sqrt(states.covariance.diagonal(axis1=1, axis2=2).T)
    dip, q_over_pt = states.helix[:, 5], np.abs(states.helix[:, 6])
    wanted = ~(primaries.displacement < _DISPLACED) & (errors[4] < _MOMENTUM_ERROR * q_over_pt)
    wanted |= (among_few := (tracks.counts <= _FEW_TRACKS)[tracks.group])
    wanted &= np.isfinite(states.mass) & (np.abs(tracks["charge"]) == 1)
    leeway, secant = np.zeros(len(tracks), LEEWAY), np.hypot(1, dip)
    leeway["offset"] = _SLACK + _SIGMAS * np.hypot(errors[0], errors[1] / secant)
    leeway["angle"] = _SIGMAS * np.hypot(errors[2] / secant, errors[3] / secant**2)
    leeway["angle"] += _SCATTERING * q_over_pt / secant
    for name in ("offset", "angle"):
        leeway[name][among_few] *= _LENIENCE
    on_wire = (states.layer < 0) & (errors[1] > _WIRE_ERROR)
    leeway["past"] = np.where(on_wire, _MOST_PAST, _MOST_PAST_A_SENSOR)
    own = Collection(tracks.offsets, {"row": np.arange(len(tracks))}).take(wanted)
    beam = to_detector(primaries.beam, field_frame(detector).T).T.copy()
    field = medium_of(detector, 0.0).field
    pairs = crossing_pairs(states.helix[wanted], leeway[wanted], own.offsets, beam, field)
    pairs["tracks"] = own["row"][pairs["tracks"]]
    return pairs


def _fitted(
    kinds: Sequence[Decay], pairs: Array, tracks: Collection, detector: Detector
) -> dict[str, Array]:
    """Each pair as each of these kinds, where its mass is in the window."""
    momenta = pairs["helices"][:, :, 3:6] / np.abs(pairs["helices"][:, :, 6:])
    rough = [np.abs(k.mass_of(momenta) - k.mass) < _ROUGH_WINDOW * k.window for k in kinds]
    if is_photon := kinds[0].pdg == PHOTON:  # the crossings of circles that touch lie far apart
        rough = [kinds[0].mass_of(momenta) < 2 * _ROUGH_WINDOW * kinds[0].window]
    kind, row = np.nonzero(rough)
    pairs, masses = pairs[row], np.array([[MASSES[k] for k in one.daughters] for one in kinds])
    states = states_with_masses(tracks, pairs["tracks"].ravel(), masses[kind].ravel(), detector)
    starts, offsets = pairs["helices"][:, :, :3].mean(axis=1), 2 * np.arange(len(pairs) + 1)
    constraint = collinear if is_photon else unconstrained
    fits = fit_vertices(states, offsets, starts, detector, constraint)
    pdg, mass, window = np.array([(k.pdg, k.mass, k.window) for k in kinds])[kind].T
    columns = fits._asdict() | {
        "momenta": fits.momenta.reshape(-1, 2, 3),
        "tracks": pairs["tracks"],
        "pdg": pdg.astype(np.int64),
        "excess": fits.values[:, 6] - mass,
        "unlikeness": unlikeness(tracks, pairs["tracks"], masses[kind]).sum(axis=1),
    }
    kept = (np.abs(columns["excess"]) < window) & (columns["unlikeness"] < _RULED_OUT)
    return {name: values[kept] for name, values in columns.items()}


def _cost(chi2: Array) -> Array:
    """Minus a log-likelihood: half the chi2 if that is small, but with wide tails."""
    return np.asarray(3 * np.log1p(chi2.clip(0) / 5))


def _is_likely(found: Collection, tracks: Collection, primaries: Primaries) -> Array:
    displacement = np.nan_to_num(primaries.displacement, nan=np.inf)  # it never came to the beam
    if_prompt = _cost(displacement[found["tracks"]] ** 2).sum(axis=1)
    if_prompt = np.maximum(if_prompt, _cost((found["flight"] / found["flight_error"]) ** 2))
    n_displaced = np.bincount(tracks.group, primaries.displacement > 3, len(tracks.counts))
    largest = _LARGEST_COST - _PER_LOG_TRACKS * np.log1p(n_displaced[found.group])
    is_cheap = found["cost"] < np.minimum(if_prompt - _MARGIN, largest)
    return np.asarray(is_cheap & (found["flight"] > _SHORTEST_FLIGHT))


def _is_best_reading(found: Collection, tracks: Collection) -> Array:
    """A pair keeps its best crossing for each kind. A photon is nothing else, nor a K0S a Lambda.

    No candidate's own mass has a say, so that no background gains a peak.
    """
    pdg, kept = found["pdg"], np.zeros(len(found), bool)
    pair = found["tracks"][:, 0] * len(tracks) + found["tracks"][:, 1]
    order = np.lexsort((found["cost"], pdg, pair))
    is_first = (np.diff(pair[order], prepend=-1) != 0) | (np.diff(pdg[order], prepend=0) != 0)
    kept[order[is_first]] = True
    on_peak = found["excess"] ** 2 < _ON_PEAK**2 * found["covariance"][:, 6, 6]
    for rivals, losers in (
        (kept & (pdg == PHOTON), pdg != PHOTON),
        (kept & (pdg == K_SHORT) & on_peak, np.abs(pdg) == LAMBDA),
    ):
        pairs, index = np.unique(pair, return_inverse=True)
        rival = np.full(len(pairs), np.inf)
        rival[index[rivals]] = found["unlikeness"][rivals]
        kept &= ~losers | (found["unlikeness"] < rival[index] - _PREFERRED)
    return kept
