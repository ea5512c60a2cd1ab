"""Learn a chamber from its hits: find the sure tracks with rough constants, fit those, repeat."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from hitweave.calibration.drift import Crossings, even_illumination, fit_relation, fit_resolution
from hitweave.detectors.calibration import DriftRelation
from hitweave.detectors.chamber import GAP_EDGES, ChamberCalibration, HitOdds
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.finding.weave.wire_seeds.filtering import WIRE_STEP
from hitweave.finding.weave.wire_seeds.finder import Search, search_of
from hitweave.finding.weave.wire_seeds.first_guess import (
    RESOLUTION_NODES,
    USUAL_GAPS,
    first_guess,
)
from hitweave.finding.weave.wire_seeds.refitting import nearest_to_axis, refilter_all

_ROUNDS, _FIRST_HITS = 3, 10_000  # the last two rounds take all hits
_SURE_SCORE, _SURE_HITS = 14.0, 8
_FEWEST_HITS = 50  # on sure tracks, below which the first guesses stay
# In cells, for each round with drift times: the least resolution in the middle of a cell. Hits that
# a wrong relation puts off their tracks must still be found, or it would never be corrected.
_TIMED_RESOLUTIONS = (0.05, 0.035, 0.025, 0.015, 0.0, 0.0)
_ODDS_BINS, _ODDS_RANGE = 12, (-4.0, 2.0)
_PRIOR_GAPS, _PRIOR_SHARE = 20, 0.03  # the usual gaps count as so many hits, and such a share
_MATERIALS = (2e-6, 6e-6, 2e-5, 6e-5, 2e-4, 6e-4, 2e-3)  # radiation lengths per mm
_WORST_LOSS = 8.0  # of one track's score
_SOURCE_RADIUS, _LONGEST_SOURCE = 5.0, 150.0  # mm
_FEWEST_SWITCHES = 0.04
_CHANCE_SHARE = 0.005  # of the tracks, which may be chance patterns
_CHANCE_HITS, _MOST_SHUFFLES, _LOWEST_CHANCE, _TAIL = 10_000, 4, 5.0, 20
_POOREST, _FAIR = 0.07, 0.08  # shares of the usual score
_ENOUGH = 11.0  # a least score, for all but the busiest chambers
_LEAST_SCORES = (8.0, 60.0)
_PROMPT_SHARE = 0.2  # of all tracks: the least that shows a source


@dataclass(frozen=True)
class Wires:
    """A sample's wire hits, and what has been learned from them so far."""

    measurements: Array
    offsets: Array  # by event
    signals: Mapping[str, Array]
    times: Array  # the drift times that need a relation, and else NaN
    field: float
    frame: Array
    chamber: ChamberCalibration
    relation: DriftRelation | None = None
    score: float = 0.0  # of the sure tracks together; 0 if they were too few to learn from

    def search(self) -> Search:
        return search_of(self.measurements, self.signals, self.chamber, self.field, self.frame)

    def has_stereo(self) -> bool:
        """Whether the wires alone place a track in space, which straws behind silicon do not."""
        return self.score > 0 and self.chamber.switches > _FEWEST_SWITCHES

    def changed(self, **changes: Any) -> Self:
        chamber = ChamberCalibration.model_validate(self.chamber.model_dump() | changes)
        return replace(self, chamber=chamber)

    def related(self, relation: DriftRelation) -> Self:
        wires, timed = self.measurements.copy(), np.isfinite(self.times)
        wires["radius"][timed] = np.interp(self.times[timed], relation.time, relation.distance)
        return replace(self, measurements=wires, relation=relation)


def learn_chamber(
    measurements: Array,
    offsets: Array,
    signals: Mapping[str, Array],
    times: Array,
    field: float,
    frame: Array,
    needs_stereo: bool,
) -> Wires:
    """The arguments are as in `Wires`. A hit with no error of its own has a `sigma_u` of 0.

    If the result `needs_stereo` to be of use, learning stops once it is seen to have none.
    """
    wires = Wires(
        measurements, offsets, signals, times, field, frame, first_guess(measurements, frame)
    )
    if (timed := np.isfinite(times)).any():
        resolution = round(_TIMED_RESOLUTIONS[0] * wires.chamber.cell, 3)
        wires = wires.related(even_illumination(times[timed], wires.chamber.cell / 2, resolution))
    rounds = _TIMED_RESOLUTIONS if wires.relation else (0.0,) * _ROUNDS
    few = offsets[: np.searchsorted(offsets, _FIRST_HITS) + 1]
    for k, least in enumerate(rounds):
        wires = replace(wires, offsets=few if k < len(rounds) - 2 else offsets)
        widths = least * wires.chamber.cell * np.linspace(0.5, 1.5, RESOLUTION_NODES)
        wires = wires.changed(resolution=np.maximum(wires.chamber.resolution, widths).tolist())
        tracks = _tracks(wires, _SURE_SCORE, _SURE_HITS)
        if len(tracks) < _FEWEST_HITS:
            continue
        for _ in range(3):
            wires = _with_drift(wires, _refiltered(tracks, wires)[0])
        wires = _with_frequencies(_with_source(_with_material(wires, tracks), tracks), tracks)
        wires = replace(wires, score=float(tracks["step"]["gain"].sum()))
        if needs_stereo and not wires.relation and not wires.has_stereo():
            return wires
    return _with_least_score(wires, tracks)


def _tracks(wires: Wires, least_score: float, fewest_hits: int) -> Collection:
    """Their steps, as the column `step`."""
    search = wires.search()._replace(least_score=least_score)
    steps, counts = [np.zeros(0, WIRE_STEP)], [np.zeros(0, np.int64)]
    for low, high in pairwise(np.unique(wires.offsets)):
        found = search.of(np.arange(low, high)).tracks()
        found.steps["hit"] += low
        lengths = np.diff(found.offsets)
        sure = lengths >= fewest_hits
        steps.append(found.steps[np.repeat(sure, lengths)])
        counts.append(lengths[sure])
    return Collection(
        offsets_of(np.concatenate(counts)), {"step": np.concatenate(steps, dtype=WIRE_STEP)}
    )


def _with_least_score(wires: Wires, sure: Collection) -> Wires:
    """The score that few chance tracks reach. They are found with the drift distances shuffled."""
    rows = np.delete(np.arange(len(wires.measurements)), sure["step"]["hit"])
    signals = {name: values[rows] for name, values in wires.signals.items()}
    rest = replace(wires, offsets=np.searchsorted(rows, wires.offsets), signals=signals)
    repeats, rng = (
        min(_CHANCE_HITS // (len(rows) + 1) + 1, _MOST_SHUFFLES),
        np.random.default_rng(0),
    )
    found = [np.full(1, _LOWEST_CHANCE)]
    for _ in range(repeats):
        hits, shuffled = wires.measurements[rows], rng.permutation(rows)
        for name in ("radius", "sigma_u"):
            hits[name] = wires.measurements[name][shuffled]
        chance = _tracks(replace(rest, measurements=hits), _LOWEST_CHANCE, 0)
        found.append(np.bincount(chance.group, chance["step"]["gain"]))
    scores = np.sort(np.concatenate(found))
    n_real = len(sure.counts) - 2 * np.count_nonzero(scores > _SURE_SCORE) / repeats
    allowed, tail = repeats * _CHANCE_SHARE * max(n_real, 1), scores[-_TAIL:]
    scale = max(np.median(tail - tail[0]) / np.log(2), 1.0)  # of their exponential fall
    least = tail[0] + scale * np.log(len(tail) / allowed)
    if usual := wires.chamber.usual_score:
        # Noise that is not random still makes tracks, but far poorer than the usual one.
        least = max(least, min(_POOREST * usual, _ENOUGH))
        if n_real > 0.7 * len(
            sure.counts
        ):  # then the best of the shuffled are tracks that it missed
            least = min(least, max(_FAIR * usual, _ENOUGH))
    return wires.changed(least_score=round(float(np.clip(least, *_LEAST_SCORES)), 1))


def _refiltered(tracks: Collection, wires: Wires) -> tuple[Array, Array]:
    """The steps and scores of the same hits and sides, with the present constants."""
    steps, search = tracks["step"].copy(), wires.search()
    return steps, refilter_all(steps, tracks.offsets, search.wires, search.chamber)


def _with_drift(wires: Wires, steps: Array) -> Wires:
    """Fit the relation and the resolution to the hits that those before them predict well."""
    widest = max(np.nanmedian(steps["variance"]), (0.02 * wires.chamber.cell) ** 2)
    steps = steps[steps["variance"] <= widest]

    def crossings(values: Array) -> Crossings:
        own = steps[np.isfinite(values[steps["hit"]])]
        return Crossings(
            0 * own["hit"], values[own["hit"]], np.abs(own["distance"]), own["variance"]
        )

    if wires.relation and len((timed := crossings(wires.times)).time) >= _FEWEST_HITS / 2:
        wires = wires.related(fit_relation(timed, wires.relation, pinned=False))
    nodes = np.linspace(0, wires.chamber.cell / 2, RESOLUTION_NODES)
    sample, start = crossings(wires.measurements["radius"]), np.array(wires.chamber.resolution)
    # Half a step, as the errors of the predictions rest on the old resolution.
    resolution = np.sqrt(0.5 * (start**2 + fit_resolution(sample, nodes, start) ** 2))
    return wires.changed(resolution=resolution.round(4).tolist())


def _with_material(wires: Wires, tracks: Collection) -> Wires:
    """The amount that suits most tracks. A few with kinks would ask for far more."""
    trials = [wires.changed(radiation_lengths=amount) for amount in _MATERIALS]
    scores = np.array([_refiltered(tracks, trial)[1] for trial in trials])
    losses = np.fmax(scores - np.fmax.reduce(scores), -_WORST_LOSS)
    return trials[int(losses.sum(axis=1).argmax())]


def _with_source(wires: Wires, tracks: Collection) -> Wires:
    """From the narrowest range of z in which half of the tracks that meet the axis do so."""
    first, last = (
        tracks["step"]["helix"][i] for i in (tracks.offsets[:-1], tracks.offsets[1:] - 1)
    )
    nearer = np.linalg.norm(first[:, :3], axis=1) < np.linalg.norm(last[:, :3], axis=1)
    x, y, z = nearest_to_axis(np.where(nearer[:, None], first, last), wires.field)[:, :3].T
    radius = np.hypot(*tracks["step"]["helix"].T[:2])
    ends = np.minimum(radius[tracks.offsets[:-1]], radius[tracks.offsets[1:] - 1])
    through = np.minimum.reduceat(radius, tracks.offsets[:-1]) < ends - 2 * wires.chamber.cell
    wires = wires.changed(from_outside=wires.chamber.layers != "radius" or through.mean() > 0.5)
    z = np.sort(z[np.hypot(x, y) < _SOURCE_RADIUS])
    if (half := len(z) // 2) > 1 and len(z) > _PROMPT_SHARE * len(x):
        start = np.argmin(z[half:] - z[:-half])
        if (length := z[start + half] - z[start]) < _LONGEST_SOURCE:
            centre = (z[start] + length / 2) * wires.frame[2]
            return wires.changed(
                source=centre.round(1).tolist(), source_length=round(length + 1, 1)
            )
    return wires.changed(source_length=None)


def _with_frequencies(wires: Wires, tracks: Collection) -> Wires:
    """Count the gaps, outliers and changes of direction, and weigh the hits' own signals."""
    rows, steps = tracks["step"]["hit"], np.delete(tracks["step"], tracks.offsets[:-1])
    gaps = np.histogram(np.clip(steps["gap"] / wires.chamber.cell, 0, GAP_EDGES[-1]), GAP_EDGES)[0]
    gaps = gaps + np.divide(USUAL_GAPS, sum(USUAL_GAPS)) * (_PRIOR_GAPS + _PRIOR_SHARE * len(steps))
    axes = wires.measurements["u"][rows]
    sines = np.linalg.norm(np.cross(axes[1:], axes[:-1]), axis=1)
    switches = np.delete(sines > max(0.15 * wires.chamber.stereo, 0.02), tracks.offsets[1:-1] - 1)
    signals = {"drift_distance": wires.measurements["radius"], **wires.signals}
    others = np.delete(np.arange(wires.offsets[-1]), rows)
    odds = (_odds(name, values[rows], values[others]) for name, values in signals.items())
    return wires.changed(
        gaps=[float(f"{share:.3g}") for share in gaps / gaps.sum()],
        switches=round(switches.mean(), 3),
        outliers=round(np.clip(np.mean(steps["side"] == 0), 0.01, 0.5), 3),
        usual_score=round(np.median(np.bincount(tracks.group, tracks["step"]["gain"])), 1),
        hit_odds=[table for table in odds if table],
    )


def _odds(column: str, on_tracks: Array, others: Array) -> HitOdds | None:
    on_tracks, others = on_tracks[np.isfinite(on_tracks)], others[np.isfinite(others)]
    if min(len(on_tracks), len(others)) < _FEWEST_HITS:
        return None
    shares = np.linspace(0, 1, _ODDS_BINS + 1)[1:-1]
    edges = np.quantile(on_tracks, [0.002, 0.02, *shares, 0.98, 0.998])
    edges = np.unique([float(f"{edge:.4g}") for edge in edges])
    signal, rest = (
        (np.bincount(np.searchsorted(edges, values, side="right"), None, len(edges) + 1) + 1)
        / (len(values) + len(edges) + 1)
        for values in (on_tracks, others)
    )
    # The hits that a track may take by mistake include those of other tracks.
    odds = np.log(signal / (0.8 * rest + 0.2 * signal)).clip(*_ODDS_RANGE)
    return HitOdds.model_validate(
        {"column": column, "edges": edges.tolist(), "odds": odds.round(2).tolist()}
    )
