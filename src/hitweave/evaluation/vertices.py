"""The figures of merit of primary vertices and decays. `docs/vertices.md` defines each."""

from dataclasses import dataclass

import numpy as np

from hitweave.evaluation.majority import match_majorities
from hitweave.evaluation.spreads import Histogram
from hitweave.evaluation.tallies import Pull, PullTally, Rate, Resolution, ResolutionTally, Tally
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, marked, pairs_with, pick
from hitweave.events.vectors import vectors_of
from hitweave.formats.collections import list_name
from hitweave.formats.rows import find_rows
from hitweave.physics.decays import DECAYS, Decay

WINDOW = 0.1  # mm: in z for a match, and across the beam for a collision
LEAST_PARTICLES, LEAST_PT, LARGEST_ETA = 4, 0.5, 2.5  # of a collision that counts
LEAST_FLIGHT = 1.0  # mm across the beam, of a decay that counts
_SAME_MASS, _PHOTON_MASS = 0.001, 0.05  # GeV, between a true pair and its parent
_SAME_PLACE = 0.005  # mm: the daughters of a resonance or a pi0 belong to their collision
_NEAR_BEAM = 10.0  # mm from the z axis, within which the truth may have its beam


@dataclass(frozen=True)
class PrimaryFigures:
    efficiency: Rate  # out of the collisions that count
    fakes: Rate  # out of vertices
    hardest_first: Rate  # out of events with a collision that counts
    z_error: Resolution  # mm
    z_pull: Pull


@dataclass(frozen=True)
class DecayFigures:
    """Of the candidates in the peak, but for the histograms."""

    efficiency: Rate
    purity: Rate
    mass_error: Resolution  # GeV
    pulls: dict[str, Pull]  # of x, y and z
    masses: Histogram
    true_masses: Histogram  # of the candidates that match


@dataclass(frozen=True)
class VertexFigures:
    primary: PrimaryFigures
    decays: dict[str, DecayFigures]  # by name; none if the truth does not name its particles


class _Sums(Tally):
    """Rates, errors, pulls and histograms by name."""

    def __init__(self) -> None:
        self.counts: dict[str, Array] = {}
        self.errors, self.pulls = ResolutionTally(1), {axis: PullTally(1) for axis in "xyz"}

    def count(self, **flags: Array) -> None:
        self.counts |= {name: np.array([f.sum(), len(f)]) for name, f in flags.items()}

    def add_errors(self, errors: Array, misses: Array, covariances: Array) -> None:
        slots = np.zeros((len(errors), 1), np.int64)
        self.errors.add(slots, errors)
        for k, tally in enumerate(self.pulls.values()):
            tally.add(slots, misses[:, k] / np.sqrt(covariances[:, 4 * k]))

    def rate(self, name: str) -> Rate:
        return Rate.of(*self.counts[name].tolist())


class VertexTally(Tally):
    """Empty, unless it is given events with vertices and with their particles' places."""

    def __init__(self, events: Events | None = None) -> None:
        self.sums: dict[str, _Sums] = {}
        if events is None or "vertices" not in events.flow or events.particles is None:
            return
        if not len(events.particles) or "particle_id" not in events.hits:
            return
        particles, of_track = _truth(events)
        self.sums["primary"] = _primaries(events.flow["vertices"], particles)
        if "decays" in events.flow and events.tracks is not None and particles["pdg"].any():
            listed, tracks = events.flow[list_name("decays", "track_id")], events.tracks
            rows = find_rows(listed.group, listed["value"], tracks.group, tracks["track_id"])
            found = events.flow["decays"].with_columns(pair=pick(of_track, rows, -1).reshape(-1, 2))
            self.sums |= {decay.name: _decays(decay, found, particles) for decay in DECAYS}

    def figures(self) -> VertexFigures | None:
        if (primary := self.sums.get("primary")) is None:
            return None
        rates = primary.rate("efficiency"), primary.rate("fakes"), primary.rate("hardest_first")
        errors = primary.errors.figure(0), primary.pulls["z"].figure(0)
        decays = {k.name: _figures(k, self.sums[k.name]) for k in DECAYS if k.name in self.sums}
        return VertexFigures(PrimaryFigures(*rates, *errors), decays)


def _figures(decay: Decay, sums: _Sums) -> DecayFigures:
    masses, true = (Histogram(*_ends(decay), sums.counts[k].tolist()) for k in ("all", "true"))
    pulls = {axis: tally.figure(0) for axis, tally in sums.pulls.items()}
    rates = sums.rate("efficiency"), sums.rate("purity")
    return DecayFigures(*rates, sums.errors.figure(0), pulls, masses, true)


def _ends(decay: Decay) -> tuple[float, float]:
    return max(decay.mass - decay.window, 0.0), decay.mass + decay.window


def _truth(events: Events) -> tuple[Collection, Array]:
    """The particles, each with its production `point`; and each track's main particle, or -1.

    The beam runs through the point near the z axis that has most particles.
    """
    particles, tracks, matching = events.particles, events.tracks, match_majorities(events)
    assert particles is not None
    of_track, stored = np.full(0 if tracks is None else len(tracks), -1), matching.tracks.row >= 0
    main = pick(matching.particles.row, matching.tracks.particle, -1)
    of_track[matching.tracks.row[stored]] = main[stored]
    places = vectors_of(particles, "v")
    point = _points(particles.group, places)
    shared = np.bincount(point)[point] * (np.hypot(*places.T[:2]) < _NEAR_BEAM)
    busiest = first_of_each(particles.group, len(events), -shared, point)[particles.group]
    beam = np.where(shared[busiest, None] > 2, places[busiest], 0.0)  # a pair is a decay
    more = {"point": point, "off_beam": np.hypot(*(places - beam).T[:2])}
    has_hits = marked(matching.particles.row, len(particles))
    return particles.with_columns(**more, has_hits=has_hits), of_track


def _points(event: Array, places: Array) -> Array:
    """A number for each place, which those that all but coincide in one event share."""
    from scipy.sparse import coo_array  # slow to import, and tracks do without it
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    distinct, index = np.unique(np.column_stack([event, places]), axis=0, return_inverse=True)
    known = np.flatnonzero(np.isfinite(distinct).all(axis=1))
    pairs = known[KDTree(distinct[known]).query_pairs(_SAME_PLACE, output_type="ndarray")]
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(distinct),) * 2)
    return np.asarray(connected_components(links, directed=False)[1][index.ravel()], np.int64)


def _collisions(particles: Collection) -> Collection:
    pt, point = np.hypot(particles["px"], particles["py"]), particles["point"]
    central = (pt > LEAST_PT) & (np.abs(particles["pz"]) < np.sinh(LARGEST_ETA) * pt)
    counted = np.bincount(point, central & particles["has_hits"])[point] >= LEAST_PARTICLES
    sum_pt2 = np.bincount(point, pt**2 * particles["has_hits"])[point]
    rows = np.sort(np.unique(point, return_index=True)[1])
    each = particles.with_columns(
        counted=counted, n_seen=np.bincount(point, particles["has_hits"])[point], sum_pt2=sum_pt2
    )
    each = each.take(rows[particles["off_beam"][rows] < WINDOW])
    hardest = marked(first_of_each(each.group, len(each.counts), -each["sum_pt2"]), len(each))
    hardest &= each["n_seen"] > 1
    return each.with_columns(hardest=hardest, counted=each["counted"] | hardest)


def _primaries(found: Collection, particles: Collection) -> _Sums:
    from scipy.optimize import linear_sum_assignment  # as above

    true, sums, partner = _collisions(particles), _Sums(), np.full(len(found), -1)
    for event in np.flatnonzero(found.counts * true.counts):
        (a, b), (c, d) = found.offsets[event : event + 2], true.offsets[event : event + 2]
        apart = np.abs(found["z"][a:b, None] - true["vz"][c:d])
        # As many pairs as possible; then the hardest collision; then the closest.
        cost = np.where(apart < WINDOW, apart + 2 * WINDOW * ~true["hardest"][c:d], 1e6)
        ours, theirs = linear_sum_assignment(cost)
        partner[a + ours] = np.where(apart[ours, theirs] < WINDOW, c + theirs, -1)
    hardest = true.take(true["hardest"])
    leading = pick(found["z"], np.where(found.counts > 0, found.offsets[:-1], -1), np.nan)
    sums.count(
        efficiency=marked(partner, len(true))[true["counted"]],
        fakes=partner < 0,
        hardest_first=np.abs(leading[hardest.group] - hardest["vz"]) < WINDOW,
    )
    good = pick(true["counted"], partner, False)
    misses = vectors_of(found)[good] - vectors_of(true, "v")[partner[good]]
    sums.add_errors(misses[:, 2], misses, found["covariance"][good])
    return sums


def _true_pairs(decay: Decay, particles: Collection) -> Array:
    """Rows of two particles that start at one point, and have the right kinds and mass."""
    plus, minus = (np.flatnonzero(particles["pdg"] == pdg) for pdg in decay.daughter_pdgs)
    point = particles["point"]
    plus = plus[particles["off_beam"][plus] > WINDOW]  # a collision has many pairs
    offsets = offsets_of(np.bincount(point[minus], minlength=point.max(initial=0) + 1))
    first, second = pairs_with(Collection(offsets, {}), point[plus])
    pairs = np.column_stack([plus[first], minus[np.argsort(point[minus], kind="stable")][second]])
    excess = np.abs(decay.mass_of(vectors_of(particles, "p")[pairs]) - decay.mass)
    return pairs[excess < (_SAME_MASS if decay.mass else _PHOTON_MASS)]


def _decays(decay: Decay, found: Collection, particles: Collection) -> _Sums:
    found, true, sums = (
        found.take(found["pdg"] == decay.pdg),
        _true_pairs(decay, particles),
        _Sums(),
    )
    keys, true_keys = (pairs @ (len(particles) + 1, 1) for pairs in (found["pair"], true))
    matches, in_peak = np.isin(keys, true_keys), np.abs(found["mass"] - decay.mass) < decay.peak
    counted = particles["has_hits"][true].all(axis=1)
    counted &= particles["off_beam"][true[:, 0]] > LEAST_FLIGHT
    sums.count(efficiency=np.isin(true_keys[counted], keys[in_peak]), purity=matches[in_peak])
    good = matches & in_peak
    misses = vectors_of(found)[good] - vectors_of(particles, "v")[found["pair"][good, 0]]
    sums.add_errors(found["mass"][good] - decay.mass, misses, found["covariance"][good])
    for name, masses in (("all", found["mass"]), ("true", found["mass"][matches])):
        sums.counts[name] = np.array(Histogram.of(masses, *_ends(decay)).counts)
    return sums
