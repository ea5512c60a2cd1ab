"""Find an event's tracks in rounds, from stiff and prompt to soft and displaced.

Each round takes only the tracks that it is sure of, which thins the points for the next.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.records import joined
from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.network_io import as_matrix
from hitweave.finding.weave.layer_led.candidates import Candidates, find_candidates
from hitweave.finding.weave.layer_led.ckf import Tracker
from hitweave.finding.weave.layer_led.index import Index, bin_points, locate, sectors
from hitweave.finding.weave.layer_led.plan import Plan, neighbours
from hitweave.finding.weave.layer_led.quadruplets import NO_SEEDS, quadruplet_seeds
from hitweave.finding.weave.layer_led.seeding import MAX_COMPARISONS
from hitweave.fitting.medium import medium_of
from hitweave.fitting.paths import STEP
from hitweave.jit.sharing import shared_map
from hitweave.physics.material import CYLINDER
from hitweave.physics.units import PION_MASS

# For each candidate, the probabilities that it is a clean track and that it matches a particle.
Ranker: TypeAlias = Callable[[Candidates], Array]

MOST_IN_A_CELL = 2000  # points; a cell usually holds about one
_SELECTION = Selection(max_shared=0.25, min_hits=4)
_MAX_FEATURE = 10.0  # in size, so that the ranker never meets a wild value
_TRIAL_POINTS = 2500  # that seed the sample by which the field is chosen
_ANY_THREE = -2.5  # a round that accepts a lower score takes time as the cube of the points
_SECTORS, _DENSE = 4, 20_000  # into which a round is cut for threads, if it has so many points
_FEW_TRIES = 2  # seeds for each middle point
_RAREST_HOLE = 0.01  # a probability


def tracker_of(detector: Detector, links: Array) -> Tracker:
    detector.require_field_axis("Track finding")
    # Every track is taken for a pion, with room for being wrong.
    medium = medium_of(detector, PION_MASS)._replace(loss_sigma=1.0)
    medium = medium._replace(surfaces=medium.surfaces[:0], gas=medium.gas[:0])
    layers, source = medium.layers.copy(), detector.description.source
    variance = medium.frame**2 @ np.square(source.spread)
    # A track's impact lies across both the field and its flight.
    facing = np.abs(layers["normal"][:, :2]).sum(axis=0)
    across = variance[facing.argmin()] if facing.any() else variance[:2].mean()
    _add_passive_material(layers, detector)
    hole = -np.log((1 - layers["efficiency"]).clip(_RAREST_HOLE))
    overlap, table = np.log(layers["overlap"].clip(1e-300)), neighbours(links, len(layers))
    spread = float(across), float(variance[2])
    return Tracker(layers, table, hole, overlap, np.array(medium.source, float), spread, medium)


def _add_passive_material(layers: Array, detector: Detector) -> None:
    """The CKF crosses layers only, so each takes on the passive sheets that lie nearest to it."""
    barrel = detector.layers["kind"] == BARREL
    position = np.where(barrel, detector.layers["radius"], detector.layers["centre"][:, 2])
    for sheet in detector.surfaces:
        apart = np.abs(position - sheet["position"]) + 1e6 * (barrel != (sheet["kind"] == CYLINDER))
        for name in ("radiation_lengths", "electrons"):
            layers[name][apart.argmin()] += sheet[name]


def points_of(hits: Collection, tracker: Tracker) -> Array:
    """The points of one event. A column `seed_group` confines seeds to its groups."""
    xyz, frame = np.stack([hits["x"], hits["y"], hits["z"]]), tracker.medium.frame
    if (frame != np.eye(3)).any():
        xyz = (frame[:, :, None] * xyz).sum(axis=1)
    size_v = hits["size_v"] if "size_v" in hits else np.full(len(hits), -1, np.int32)
    group = np.zeros(len(hits), np.int32)
    if "seed_group" in hits:
        rank = np.unique(hits["seed_group"], return_inverse=True)[1]
        group[:] = np.where(hits["seed_group"] >= 0, rank, -1)
    return locate(
        xyz, np.array(hits["layer"]), np.array(size_v), group, tracker.layers, tracker.source
    )


def find_paths(
    hits: Collection,
    plan: Plan,
    tracker: Tracker,
    ranker: Ranker,
    most_free: Array | float = np.inf,
) -> tuple[Array, Array]:
    """The tracks of one event: where each starts, and their steps.

    A round is left out if over `most_free` points are still free, which may differ by round.
    """
    points, owner = points_of(hits, tracker), np.full(len(hits), -1)
    bounds = np.searchsorted(plan.windows["round"], np.arange(len(plan.rounds) + 1))
    counts, paths = [np.zeros(0, np.int64)], [np.zeros(0, STEP)]
    for number, (round_, most) in enumerate(np.broadcast(plan.rounds, most_free)):
        if np.count_nonzero(owner < 0) > most:
            continue
        index = bin_points(points, owner >= 0, tracker.layers)
        points, windows = index.points, plan.windows[bounds[number] : bounds[number + 1]]
        if number == 0:
            _refuse_if(np.diff(index.starts).max() > MOST_IN_A_CELL)
            tracker = _with_likelier_field(index, windows, round_, tracker)
        # A dense event is always cut up, so that its tracks do not depend on the number of threads.
        middles = sectors(index, _SECTORS if len(points) > _DENSE else 1)
        given = NO_SEEDS
        if round_["quadruplets"]:
            given = quadruplet_seeds(index, windows, round_, tracker, middles)
        search = partial(find_candidates, index, windows, round_, tracker, given)
        parts = shared_map(search, middles)
        _refuse_if(given.comparisons + sum(found.comparisons for found in parts) > MAX_COMPARISONS)
        for found in (found for found in parts if len(found.table)):
            features = as_matrix(found.features).clip(-_MAX_FEATURE, _MAX_FEATURE)
            clean, match = ranker(found._replace(features=features)).T
            sure = np.flatnonzero((clean >= round_["clean"]) & (match >= round_["match"]))
            order = sure[np.argsort(-found.table["score"][sure], kind="stable")]
            offsets = np.append(found.table["start"], len(found.steps))
            tracks = resolve_ambiguities(order, offsets, found.steps, owner, _SELECTION)
            counts.append(tracks.n_hits)
            paths.append(tracks.steps)
    return offsets_of(np.concatenate(counts)), joined(paths)


def are_costly(rounds: Array) -> Array:
    """They try almost any three points, or many prompt seeds, whose tracks later rounds find."""
    thorough = (rounds["pointing"] != 0) & (rounds["tries"] > _FEW_TRIES)
    return np.asarray(thorough | (rounds["least_score"] < _ANY_THREE))


def _refuse_if(too_dense: bool) -> None:
    if too_dense:
        raise InputError(
            "An event's hits lie far more densely than tracks could make them,"
            " as if many were in one spot or many events had one event_id."
        )


def _with_likelier_field(index: Index, windows: Array, round_: Array, tracker: Tracker) -> Tracker:
    """Simulations of one solenoid differ in whether its field weakens, so a sample decides."""
    medium = tracker.medium
    if not len(medium.profile) or medium.frame[2, 2] < 1:
        return tracker
    sample = np.arange(0, len(index.points), max(len(index.points) // _TRIAL_POINTS, 1))
    search = partial(find_candidates, index, windows, round_)
    return max(
        (tracker, tracker._replace(medium=medium._replace(profile=medium.profile[:0]))),
        key=lambda trial: search(trial, NO_SEEDS, sample).table["score"].sum(),
    )
