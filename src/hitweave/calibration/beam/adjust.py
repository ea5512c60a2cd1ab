"""From planes that are out of place, with unknown errors, to a stack that fits its tracks.

Correlations line the planes up roughly. Of several guesses at the errors and the beam, the one
whose tracks score highest is taken. Then tracks are found and the constants fitted, in turn.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hitweave.calibration.beam import alignment
from hitweave.calibration.beam.alignment import IN_PLANE, Expansion
from hitweave.calibration.beam.correlation import (
    Lineup,
    Places,
    across,
    line_up,
    match,
    measured_direction,
)
from hitweave.calibration.beam.model import StackModel
from hitweave.calibration.beam.sample import (
    Sample,
    Tracks,
    described,
    stack,
    variances_of,
    with_alignment,
    with_layers,
)
from hitweave.calibration.beam.source import guesses, measured_source
from hitweave.calibration.linear_fit import centre_and_width
from hitweave.calibration.variances import likeliest_variances, radiation_lengths
from hitweave.detectors.alignment import TURN, constants_of, entry_of, with_constants
from hitweave.detectors.calibration import Alignment
from hitweave.detectors.description import Source
from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.finding.stack.geometry import stack_of

FEWEST_TRACKS = 12
_EXTRA_SIGMAS = (0.01, 0.07, 0.5)  # mm, added to the resolutions in the guesses
_TRIAL_HITS, _TRIAL_TRACKS = (
    (2000, 30_000),
    40,
)  # on which guesses are tried, until there are so many
_SEEDS_AN_EVENT = 120  # in those trials
_ROUGH_TRACKS, _FINE_TRACKS = 700, 4000
_ROUNDS, _SETTLED = 10, 0.03  # the rise of the tracks' score that ends them
_MODULE_HITS = 50  # that a module needs, to move apart from its layer
_LOST = 0.4  # of the usual fraction of an element's hits that is on tracks
_MOST_TURN = 0.45  # radians
_SHARP, _OVER_CHANCE = (
    0.15,
    4.0,
)  # a residual over the width of the beam; a score over that of chance


class Fit(NamedTuple):
    """A trial detector, with the tracks that it finds in a part of the sample."""

    detector: Detector
    sample: Sample
    tracks: Tracks

    @property
    def entries(self) -> tuple[Alignment, ...]:
        return self.detector.calibration.alignment

    @property
    def element(self) -> Array:
        """The entry of each of the sample's hits."""
        return entry_of(self.sample.events.hits, self.entries, len(self.detector.layers))

    def model(self) -> StackModel:
        return self.sample.model(self.detector, self.tracks)

    def moved_to(self, constants: Array) -> "Fit":
        entries = with_constants(self.entries, constants)
        return self._replace(detector=with_alignment(self.detector, entries))

    def expansion(self) -> Expansion:
        layers = self.detector.layers[[entry.layer for entry in self.entries]]
        variances, element = variances_of(self.detector), self.element[self.tracks.rows]
        return alignment.expansion(
            self.model(), variances, element, layers, constants_of(self.entries)
        )


def with_all_entries(detector: Detector, sample: Sample) -> Detector:
    """An entry for each layer and, where it has several with enough hits, each of its modules."""
    hits, known = (
        sample.events.hits,
        {(e.layer, e.module): e for e in detector.calibration.alignment},
    )
    layers = [known.get((k, None), Alignment(layer=k)) for k in range(len(detector.layers))]
    modules = {key: entry for key, entry in known.items() if entry.module is not None}
    for layer in layers if "module" in hits else ():
        names, counts = np.unique(hits["module"][hits["layer"] == layer.layer], return_counts=True)
        if len(names := names[(counts >= _MODULE_HITS) & (names != -1)]) > 1:
            for name in names.tolist():
                modules.setdefault((layer.layer, name), layer.model_copy(update={"module": name}))
    return with_alignment(detector, (*layers, *modules.values()))


def first_fit(sample: Sample, detectors: Sequence[Detector], may_turn_round: bool) -> Fit | None:
    """The best of the guesses for these detectors, which may differ in their field."""
    first = stack(detectors[0])
    lineup = line_up(first, sample.stack_hits(detectors[0]))
    trials: list[Detector] = []
    for detector in detectors:  # their frames differ by a turn about the beam
        turned = lineup._replace(
            ray=lineup.ray * complex(*stack(detector).frame[:2] @ first.frame[0])
        )
        trials += _trials(sample, detector, turned, may_turn_round)
    if not trials:
        return None
    for n_hits in _TRIAL_HITS:
        part = sample.first(n_hits)
        stride = len(part) // len(part.events) // _SEEDS_AN_EVENT + 1
        fits = (Fit(trial, part, part.tracks(trial, stride)) for trial in trials)
        best = max(fits, key=lambda fit: fit.tracks.score)
        if best.tracks.n_found >= _TRIAL_TRACKS or len(part) == len(sample) or stride > 1:
            break
    if not best.tracks.n_found:
        return None
    return _with_tracks(best._replace(tracks=part.tracks(best.detector, 1)), sample, _ROUGH_TRACKS)


def _trials(
    sample: Sample, detector: Detector, lineup: Lineup, may_turn_round: bool
) -> Iterator[Detector]:
    own, hits = stack(detector), sample.first(_TRIAL_HITS[-1]).stack_hits(detector)
    busy, w = np.flatnonzero(np.bincount(hits["plane"]) >= 3), own.planes["centre"][:, 2]
    if len(busy) < 3:
        return
    # A straight or evenly bent ray is the beam's own doing, and no plane need move for it.
    trend = np.polyfit(w[busy] - w[0], lineup.ray[busy], 1)
    if len(own.bend):
        trend = np.polyfit(w[busy] - w[0], lineup.ray[busy].real, 2) + 1j * np.r_[0, trend.imag]
    lined_up = _lined_up(detector, lineup, np.polyval(trend, w - w[0]), busy)

    near, far = (
        centre_and_width(hits["origin"][np.isin(hits["plane"], ends), :2])[1].clip(1e-3)
        for ends in (busy[:2], busy[-2:])
    )
    ends = np.array([w[busy[:2]].mean(), w[busy[-2:]].mean()]) - w[0]
    by_width = np.polyfit(ends, np.r_[1, np.linalg.norm(far) / np.linalg.norm(near)], 1)
    by_pairs = np.polyfit(w[busy] - w[0], lineup.magnification[busy], 1)
    growths = [
        np.polyval(line, np.ptp(w)) / line[1] for line in (by_pairs, by_width) if line[1] > 0
    ]
    growths = [g for g in growths if g > (0 if may_turn_round else 1)]
    point, heading = (np.array([c.real, c.imag, k]) for c, k in ((trend[-1], w[0]), (trend[-2], 1)))
    sources = list(guesses(own.frame, point, heading, near, float(np.ptp(w)), growths))
    errors = np.column_stack([detector.layers["sigma_u"], detector.layers["sigma_v"]])
    # Errors so wide that every track would meet chance hits are not worth trying.
    density = len(hits) / len(busy) / (hits["event"][-1] + 1) / (4 * np.pi * near.max() ** 2)
    for sigma in [s for s in _EXTRA_SIGMAS if 30 * s**2 * density < 1] or _EXTRA_SIGMAS[:1]:
        wide = with_layers(lined_up, resolution=np.hypot(errors, sigma))
        trials = [_with_source(wide, source) for source in sources]
        # Where the beam is too wide for a sharp correlation, the planes may be better left alone.
        still = detector.calibration.alignment
        trials += [with_alignment(one, still) for one in trials[3:]]
        trials.append(with_alignment(wide, still))
        yield from filter(stack_of, trials)


def _with_source(detector: Detector, source: Source) -> Detector:
    beam = source.model_dump(include={"centre", "spread", "direction", "divergence", "eta"})
    return described(detector, source=detector.description.source.model_copy(update=beam))


def _lined_up(detector: Detector, lineup: Lineup, goal: Array, busy: Array) -> Detector:
    planes, entries = stack(detector).planes, detector.calibration.alignment
    turns = lineup.turn[busy].mean() - lineup.turn
    constants, layer = constants_of(entries), np.array([entry.layer for entry in entries])
    for p in busy:
        move = _move(planes[p], lineup.ray[p], goal[p], turns[p])
        constants[layer == planes["layer"][p], :3] += move
    constants[:, TURN] = constants[:, TURN].clip(-_MOST_TURN, _MOST_TURN)
    return with_alignment(detector, with_constants(entries, constants))


def _move(plane: Array, place: complex, goal: complex, turn: float) -> Array:
    """The shifts and the turn that take a place across the beam to its goal, and turn about it."""
    step = goal - place + np.expm1(1j * turn) * (complex(*plane["centre"][:2]) - place)
    axes = np.column_stack([plane["u"][:2], plane["v"][:2]])
    return np.r_[np.linalg.solve(axes, (step.real, step.imag)), turn * np.sign(np.linalg.det(axes))]


def _with_tracks(fit: Fit, whole: Sample, n_tracks: int) -> Fit:
    """Found anew, in as much of the sample as it takes for about so many."""
    part = whole.first(len(fit.sample) * n_tracks / max(fit.tracks.n_found, 1))
    return Fit(fit.detector, part, part.tracks(fit.detector))


def converged(
    fit: Fit, whole: Sample, start: Array, free: Array, may_turn_round: bool
) -> Fit | None:
    """With fitted shifts, turns, errors and beam. `free` tells which entries may move."""
    for round_ in range(_ROUNDS):
        if fit.tracks.n_found < FEWEST_TRACKS:
            return None
        before = fit.tracks.score / len(fit.sample)
        constants = constants_of(fit.entries)
        constants = alignment.minimise(fit.expansion(), constants, start, free[:, None] & IN_PLANE)
        fit = with_fitted_errors(fit.moved_to(constants), may_turn_round, rounds=5)
        if stack_of(fit.detector) is None:
            return None
        fit = _with_tracks(fit, whole, _ROUGH_TRACKS)
        if round_ in (1, 3) and fit.tracks.n_found >= FEWEST_TRACKS:
            fit = with_lost_elements(fit, free)
        if round_ and fit.tracks.score / len(fit.sample) < before * (1 + _SETTLED):
            break
    return _with_tracks(fit, whole, _FINE_TRACKS) if fit.tracks.n_found >= FEWEST_TRACKS else None


def in_six_constants(fit: Fit, start: Array, free: Array) -> tuple[Fit, bool]:
    """With only the necessary constants away from `start`, and whether those are few."""
    chi2, free = fit.expansion(), np.repeat(free[:, None], 6, axis=1)
    constants = alignment.in_all_constants(chi2, constants_of(fit.entries), start, free)
    constants, few = alignment.only_necessary(chi2, constants, start, free)
    return fit.moved_to(constants), few


def with_fitted_errors(fit: Fit, may_turn_round: bool, rounds: int) -> Fit:
    """Each layer's resolution, material and efficiency, and the beam."""
    model = fit.model()
    planes, crossed = model.stack.planes, model.crossed[2] | model.has_hit
    variances = likeliest_variances(model.score, variances_of(fit.detector), rounds)
    efficiency = (model.has_hit.sum(axis=0) + 9.5) / (crossed.sum(axis=0) + 10)
    of_layers = np.argsort(planes["layer"])[-len(fit.detector.layers) :]
    detector = with_layers(
        fit.detector,
        resolution=np.sqrt(variances[of_layers, :2]).clip(fit.sample.least_errors),
        radiation_lengths=radiation_lengths(variances[of_layers, 2]),
        efficiency=efficiency[of_layers].clip(0.05, 0.995),
    )
    return fit._replace(detector=_with_source(detector, measured_source(model, may_turn_round)))


def lost_elements(fit: Fit) -> Array:
    """Whether each entry has many hits, but far fewer on tracks than the others have."""
    element, n = fit.element, len(fit.entries)
    present = np.bincount(element, minlength=n)
    used = np.bincount(element[fit.tracks.rows[fit.tracks.real]], minlength=n)
    expected = np.minimum(present * used.max() / present[used.argmax()], used.max())
    return (expected >= FEWEST_TRACKS) & (used < _LOST * expected)


def with_lost_elements(fit: Fit, free: Array) -> Fit:
    """Move those that tracks miss to where their hits correlate with the tracks' intercepts."""
    if not (lost := lost_elements(fit) & free).any():
        return fit
    model, hits = fit.model(), fit.sample.stack_hits(fit.detector)
    constants, element = constants_of(fit.entries), fit.element[hits["row"]]
    event = fit.sample.events.hits.group[fit.tracks.rows[:, 0]]
    errors = np.column_stack([fit.detector.layers["sigma_u"], fit.detector.layers["sigma_v"]])
    for k in np.flatnonzero(lost):
        own = hits[element == k]
        p, side = own["plane"][0], measured_direction(own)
        tracks = Places(event, across(model.crossed[0][:, p], side))
        found = match(tracks, Places(own["event"], across(own["origin"], side)), magnifies=False)
        if found.is_sure:
            goal = complex(*np.median(model.crossed[0][:, p, :2], axis=0))
            place = goal + side * found.shift if side else found.factor * goal + found.shift
            constants[k, :3] += _move(model.stack.planes[p], place, goal, -np.angle(found.factor))
            layer = fit.entries[k].layer
            errors[layer] = errors[layer].clip(found.width)
    constants[:, TURN] = constants[:, TURN].clip(-_MOST_TURN, _MOST_TURN)
    detector = with_layers(fit.moved_to(constants).detector, resolution=errors)
    return Fit(detector, fit.sample, fit.sample.tracks(detector))


def is_more_than_chance(fit: Fit) -> bool:
    """Whether the tracks are far more than the constants, or than mixed events, could make up."""
    model, chance = fit.model(), fit.sample.mixed().tracks(fit.detector)
    solution = model.solve(variances_of(fit.detector))[0]
    # Hits of unrelated events agree only as well as the beam's own width lets them.
    errors = 1 / np.einsum("tii->ti", solution.precision).clip(1e-12)
    errors = np.where(model.measures.reshape(errors.shape), errors, np.inf).min(axis=1)
    width = centre_and_width(model.crossed[0][..., :2])[1].max()
    is_sharp = np.sqrt(np.median(errors)) < _SHARP * width
    enough = solution.ndf.sum() > 6 * len(fit.detector.layers) + 20
    return bool(is_sharp and enough and fit.tracks.score > _OVER_CHANCE * chance.score)
