"""Find an event's tracks in rounds, from stiff and prompt to soft and displaced.

Each round takes only the tracks that it is sure of, which thins the points for the next.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.records import joined
from hitweave.finding.weave.layer_led.candidates import MOST_WORK, Candidates, find_candidates
from hitweave.finding.weave.layer_led.ckf import World
from hitweave.finding.weave.layer_led.index import Index, bin_points, locate
from hitweave.finding.weave.layer_led.plan import Plan, neighbours
from hitweave.fitting.medium import medium_of
from hitweave.fitting.paths import STEP
from hitweave.kernel import kernel
from hitweave.physics.units import PION_MASS

# For each candidate, the probabilities that it is a clean track and that it matches a particle.
Judge: TypeAlias = Callable[[Candidates], Array]

MOST_IN_A_CELL = 2000  # points; a cell usually holds about one
_MOST_SHARED = 0.25  # of a track's points, which better tracks of its round may have taken
_TRIAL_POINTS = 2500
_RAREST_HOLE = 0.01


def world_of(detector: Detector, links: Array) -> World:
    # Every track is taken for a pion, with room for being wrong.
    medium = medium_of(detector, PION_MASS)._replace(loss_doubt=1.0)
    medium = medium._replace(surfaces=medium.surfaces[:0], gas=medium.gas[:0])
    layers, source = medium.layers.copy(), detector.description.source
    variance = medium.frame**2 @ np.square(source.spread)
    # A track's impact lies across both the field and its flight.
    facing = np.abs(layers["normal"][:, :2]).sum(axis=0)
    across = variance[facing.argmin()] if facing.any() else variance[:2].mean()
    place = np.array([*medium.source, across, variance[2]])
    _add_passive_matter(layers, detector)
    hole = -np.log((1 - layers["efficiency"]).clip(_RAREST_HOLE))
    prices = np.column_stack([hole, np.log(layers["overlap"].clip(1e-300))])
    return World(layers, neighbours(links, len(layers)), prices, place, medium)


def _add_passive_matter(layers: Array, detector: Detector) -> None:
    """A walk meets layers only, so each takes on the passive sheets that lie nearest to it."""
    barrel = detector.layers["kind"] == BARREL
    position = np.where(barrel, detector.layers["radius"], detector.layers["centre"][:, 2])
    for sheet in detector.surfaces:
        apart = np.abs(position - sheet["position"]) + 1e6 * (barrel != (sheet["kind"] == BARREL))
        for name in ("radiation_lengths", "electrons"):
            layers[name][apart.argmin()] += sheet[name]


def points_of(hits: Collection, world: World) -> Array:
    """The points of one event. A column `seed_group` confines seeds to its groups."""
    xyz, frame = np.stack([hits["x"], hits["y"], hits["z"]]), world.medium.frame
    if (frame != np.eye(3)).any():
        xyz = (frame[:, :, None] * xyz).sum(axis=1)
    size_v = hits["size_v"] if "size_v" in hits else np.full(len(hits), -1, np.int32)
    group = np.zeros(len(hits), np.int32)
    if "seed_group" in hits:
        rank = np.unique(hits["seed_group"], return_inverse=True)[1]
        group[:] = np.where(hits["seed_group"] >= 0, rank, -1)
    return locate(xyz, np.array(hits["layer"]), np.array(size_v), group, world.layers, world.source)


def find_paths(hits: Collection, plan: Plan, world: World, judge: Judge) -> tuple[Array, Array]:
    """The tracks of one event: where each starts, and their steps."""
    points, taken = points_of(hits, world), np.zeros(len(hits), bool)
    bounds = np.searchsorted(plan.windows["round"], np.arange(len(plan.rounds) + 1))
    counts, paths = [np.zeros(0, np.int64)], [np.zeros(0, STEP)]
    for number, round_ in enumerate(plan.rounds):
        index = bin_points(points, taken, world.layers)
        points, windows = index.points, plan.windows[bounds[number] : bounds[number + 1]]
        if number == 0:
            _refuse_if(np.diff(index.starts).max() > MOST_IN_A_CELL)
            world = _with_likelier_field(index, windows, round_, world)
        found = find_candidates(index, windows, round_, world, 1)
        _refuse_if(found.work > MOST_WORK)
        if len(found.table):
            clean, match = judge(found).T
            sure = np.flatnonzero((clean >= round_["clean"]) & (match >= round_["match"]))
            order = sure[np.argsort(-found.table["score"][sure], kind="stable")]
            lengths, steps = _accept(found.table, found.steps, order, taken)
            counts.append(lengths)
            paths.append(steps)
    return offsets_of(np.concatenate(counts)), joined(paths)


def _refuse_if(too_dense: bool) -> None:
    if too_dense:
        raise InputError(
            "An event's hits lie far more densely than tracks could make them,"
            " as if many were in one spot or many events had one event_id."
        )


def _with_likelier_field(index: Index, windows: Array, round_: Array, world: World) -> World:
    """Simulations of one solenoid differ in whether its field weakens, so a sample decides."""
    medium = world.medium
    if not len(medium.profile) or medium.frame[2, 2] < 1:
        return world
    stride = max(len(index.points) // _TRIAL_POINTS, 1)
    return max(
        (world, world._replace(medium=medium._replace(profile=medium.profile[:0]))),
        key=lambda w: find_candidates(index, windows, round_, w, stride).table["score"].sum(),
    )


@kernel
def _accept(table: Array, steps: Array, order: Array, taken: Array) -> tuple[Array, Array]:
    """Take candidates in this order, each without the few points that earlier ones took."""
    lengths, kept = np.empty(len(order), np.int64), np.empty(len(steps), steps.dtype)
    n_tracks = n_steps = 0
    for k in order:
        own, free = steps[table[k].start : table[k].stop], 0
        for step in own:
            free += not taken[step.hit]
        if free == len(own) or free >= max((1 - _MOST_SHARED) * len(own), 4):
            first = n_steps
            for i in range(len(own)):
                if not taken[own[i].hit]:
                    taken[own[i].hit], kept[n_steps] = True, own[i]
                    n_steps += 1
            lengths[n_tracks] = n_steps - first
            n_tracks += 1
    return lengths[:n_tracks], kept[:n_steps]
