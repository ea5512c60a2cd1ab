"""Turn a triplet into the first branches of a search."""

import math

from hitweave.events.collection import Array
from hitweave.finding.weave.wire_seeds.chamber import Chamber
from hitweave.finding.weave.wire_seeds.filtering import carry, refilter
from hitweave.finding.weave.wire_seeds.following import Beam, add_node, enlist
from hitweave.finding.weave.wire_seeds.grid import Grid
from hitweave.finding.weave.wire_seeds.stereo import add_places, list_crossing, pierce, reach_of
from hitweave.finding.weave.wire_seeds.triplets import line_of, side_of, try_sides
from hitweave.fitting.kalman import update
from hitweave.fitting.paths import helix_of, is_sane, keep_helix
from hitweave.jit.kernel import Record, inner

Triplet = tuple[int, int, int]
_SIDES_LAG = 5.0  # behind the score of the best choice of sides
_PLACE_LAG = 0.9
_PAIRS_A_STRETCH = 20  # of piercings, which take as long to try as a stretch takes to search
_PLACE_SIGMA, _SLOPE_SIGMA = 1.0, 0.2  # cells, and relative to 1 + slope**2
_PLACE_GAIN = 4.0  # for the hits that have placed a seed, which its first pass leaves out
_ROOT_SPACING, _MOST_ROOTS = 8.0, 3  # cells by which other wires shift from one root to the next


@inner
def likely_sides(seed: Triplet, wires: Array, chamber: Chamber) -> int:
    """One bit for each choice of sides."""
    first, middle, last = wires[seed[0]], wires[seed[1]], wires[seed[2]]
    best, likely = -math.inf, 0
    for sides in range(8):
        best = max(best, try_sides(first, middle, last, sides, chamber))
    for sides in range(8):
        likely |= (try_sides(first, middle, last, sides, chamber) > best - _SIDES_LAG) << sides
    return likely


@inner
def list_places(
    seed: Triplet, prompt: bool, wires: Array, grid: Grid, chamber: Chamber, beam: Beam
) -> int:
    """Fill the beam's `places`, and give their number. If `prompt`, they point at the source."""
    first, middle, last = wires[seed[0]], wires[seed[1]], wires[seed[2]]
    reach, likely, n_places = reach_of(first, last, chamber), likely_sides(seed, wires, chamber), 0
    n = list_crossing(wires, grid, middle, reach, beam.near, beam.crossing)
    if n == len(beam.crossing):
        return 0  # among so many, some line would always be found
    for sides in range(8):
        if likely >> sides & 1:
            beam.counts[3] += n * n // _PAIRS_A_STRETCH
            for k in range(n):
                pierce(first, middle, last, sides, wires[beam.crossing[k]], beam.piercings[k])
            triplet, piercings = (first, middle, last), beam.piercings[:n]
            n_places = add_places(triplet, sides, piercings, prompt, chamber, beam.places, n_places)
    while n_places and beam.places[n_places - 1].score < beam.places[0].score - _PLACE_LAG:
        n_places -= 1
    return n_places


@inner
def plant_arrival(arrival: Record, chamber: Chamber, beam: Beam) -> None:
    """Start one branch, which has no hit yet, and has a wall before it."""
    beam.counts[0] = beam.counts[1] = 0
    root, helix = add_node(beam, -1, -1, 0, 0.0, 0.0), helix_of(arrival.helix)
    carry(helix, arrival.errors, 0.0, math.inf, chamber, beam.work[0], root.errors)
    keep_helix(root.helix, helix)
    enlist(beam)


@inner
def plant_at(seed: Triplet, place: Record, wires: Array, chamber: Chamber, beam: Beam) -> None:
    beam.counts[0] = beam.counts[1] = 0
    _add_root(seed, place.sides, place.along, place.slope, 0.0, wires, chamber, beam)


@inner
def plant_anywhere(seed: Triplet, wires: Array, chamber: Chamber, beam: Beam) -> float:
    """Start branches at even steps along a seed's wires, and give the error of each one's place.

    A single one with a wide error would not do, as the measurements are not linear so far.
    """
    half_length, likely = wires[seed[1]].half_length, likely_sides(seed, wires, chamber)
    shift = 2 * half_length * chamber.stereo / (_ROOT_SPACING * chamber.cell)
    n_roots = int(min(shift + 1, _MOST_ROOTS))
    spacing = 2 * half_length / n_roots
    beam.counts[0] = beam.counts[1] = 0
    for root in range(8 * n_roots):
        if likely >> root % 8 & 1:
            along = (root // 8 + 0.5) * spacing - half_length
            _add_root(seed, root % 8, along, 0.0, 0.4 * spacing, wires, chamber, beam)
    return 0.4 * spacing


@inner
def _add_root(
    seed: Triplet,
    sides: int,
    along: float,
    slope: float,
    spread: float,
    wires: Array,
    chamber: Chamber,
    beam: Beam,
) -> None:
    """A `spread` of 0 says that the place and the slope have been measured."""
    middle, steps = wires[seed[1]], beam.steps[:3]
    helix, before, after = line_of((wires[seed[0]], middle, wires[seed[2]]), sides, along, slope)
    if not is_sane(helix):
        return
    for k in range(3):
        side, gap = side_of(sides, k), (0.0, before, after)[k]
        steps[k].hit, steps[k].side, steps[k].gap = seed[k], side, gap
        node = add_node(beam, beam.counts[0] - 1 if k else -1, seed[k], side, gap, 0.0)
        beam.counts[0] += k < 2
    error = spread if spread else _PLACE_SIGMA * chamber.cell
    helix, node.score = refilter(helix, steps, wires, error, chamber, beam.work[0], node.errors)
    if not spread:
        node.score = max(node.score, 0.0) + _PLACE_GAIN
        variance = (_SLOPE_SIGMA * (1 + helix.tan_lambda**2)) ** 2
        update(node.errors, (0.0, 0.0, 0.0, 1.0, 0.0), variance)
    keep_helix(node.helix, helix)
    enlist(beam)
