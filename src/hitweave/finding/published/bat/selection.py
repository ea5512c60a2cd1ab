"""From judged groups to tracks: one group for each particle, which then takes its other hits."""

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import first_of_each, pairs_with, pick, ranges
from hitweave.finding.published.bat.helices import fit_helices, near_helix, pass_hits
from hitweave.finding.published.bat.tracks import Groups, track_inputs
from hitweave.jit.kernel import kernel

_SAME = 0.5  # the least probability that a piece and the track that takes it share a particle
_LEAST_NEAR = 0.8  # the fraction of a piece's hits, and of its track's, that one helix must pass
_REACH = 1.2  # in the cluster space, from a track's seed to a single hit that it takes
_BEYOND = 40.0  # mm, from a track's end to such a hit


@kernel
def owners_of(ranked: Array, merit: Array, rivals: Array, same: Array, least: float) -> Array:
    """Itself for a group that is a track; else the track of the same particle, or -1.

    In the order `ranked`, a group is a track if its `merit`, times the probability that it shares
    its particle with no earlier track, reaches `least`.
    """
    owner = np.full(len(merit), -1)
    for group in ranked:
        new, best, likeliest = 1.0 * merit[group], -1, _SAME
        for k in range(rivals.shape[1]):
            rival = rivals[group, k]
            if owner[rival] == rival:
                new *= 1 - same[group, k]
                if same[group, k] > likeliest:
                    best, likeliest = rival, 1.0 * same[group, k]
        owner[group] = group if new >= least else best
    return owner


def selected(
    judged: Groups, hits: Collection, least: float, field: float, earlier: Array | None = None
) -> Array:
    """For each of `hits`, the row of its track's seed, or -1.

    A track of an `earlier` result stays, unless it is now the clone of a better one.
    """
    members, groups = judged
    ranked = np.argsort(-groups["leading"], kind="stable")
    rivals = track_inputs(groups)["rivals"]
    # A curler has more pieces than a group has rivals, so not leading counts against a group too.
    merit = groups["pure"] * np.sqrt(groups["leading"])
    if earlier is not None:
        merit[earlier[groups["seed"]] >= 0] = 1
    owner = owners_of(ranked, merit, rivals, groups["same"], float(least))
    is_track = owner == np.arange(len(owner))
    pieces = np.flatnonzero((owner >= 0) & ~is_track)
    owner[pieces[~_share_a_helix(members, pieces, owner[pieces], field)]] = -1
    seed = np.full(len(hits), -1)
    seed[members["hit"]] = pick(groups["seed"], owner, -1)[members.group]
    return _completed(seed, groups.take(np.flatnonzero(is_track)), hits, field)


def _share_a_helix(members: Collection, one: Array, other: Array, field: float) -> Array:
    """The later turns of a curler do not, and would only mislead the fit."""
    parts = np.column_stack([one, other]).ravel()
    rows = ranges(members.offsets[parts], members.counts[parts])
    order = np.lexsort((members["level"][rows["row"]], rows.group // 2))
    part, places = rows.group[order], members["place"][rows["row"][order]]
    fits = fit_helices(places, offsets_of(np.bincount(part // 2, minlength=len(one))), field)
    passed = pass_hits(fits["first"][part // 2], fits["length"][part // 2] / 2, places, field)
    near = np.bincount(part, near_helix(passed), len(parts))
    enough = near >= _LEAST_NEAR * rows.counts
    return enough[::2] & enough[1::2]


def _completed(seed: Array, tracks: Collection, hits: Collection, field: float) -> Array:
    """A hit on no track joins one whose helix passes it, the nearest in the cluster space."""
    free = np.flatnonzero(seed < 0)
    entry, track = pairs_with(tracks, hits.group[free])
    distance = np.linalg.norm(hits["cluster"][free[entry]] - tracks["cluster"][track], axis=1)
    entry, track, distance = (values[distance < _REACH] for values in (entry, track, distance))
    middle = tracks["length"][track] / 2
    passed = pass_hits(tracks["first"][track], middle, hits["place"][free[entry]], field)
    joins = np.flatnonzero(near_helix(passed) & (abs(passed["arc"] - middle) < middle + _BEYOND))
    best = first_of_each(entry[joins], len(free), distance[joins])
    seed = seed.copy()
    seed[free] = pick(tracks["seed"][track[joins]], best, -1)
    return seed
