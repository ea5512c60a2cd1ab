"""Filter tracks that have been found once more: to score them, or for the states at their ends."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.wire_seeds.chamber import Chamber
from hitweave.finding.weave.wire_seeds.filtering import WIRE_STEP, across, carry, refilter
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.jit.kernel import kernel
from hitweave.physics.helix import advance, arc_to_point, turned_round
from hitweave.propagation.matrices import TRANSPORT

END = np.dtype([("helix", "f8", 7), ("errors", "f8", (5, 5))])
_END_HITS = 40  # that fix the state at an end


@kernel
def refilter_all(steps: Array, offsets: Array, wires: Array, chamber: Chamber) -> Array:
    """Filter each path afresh, in place, and give its score."""
    scores, work, errors = np.zeros(len(offsets) - 1), np.zeros(1, TRANSPORT), np.zeros((5, 5))
    for k in range(len(scores)):
        path = steps[offsets[k] : offsets[k + 1]]
        helix, spread = helix_of(path[0].helix), wires[path[0].hit].half_length
        scores[k] = refilter(helix, path, wires, spread, chamber, work[0], errors)[1]
    return scores


@kernel
def ends_of(steps: Array, offsets: Array, origins: Array, wires: Array, chamber: Chamber) -> Array:
    """For each path of `STEP`, its state at the first and at the last hit, both leading away.

    The errors allow for a wall there. A path that has an origin needs no state at its start.
    """
    ends, work = np.zeros((len(offsets) - 1, 2), END), np.zeros(1, TRANSPORT)
    near = np.zeros(_END_HITS, WIRE_STEP)
    for k in range(2 * len(ends)):
        path, end, is_last = (
            steps[offsets[k // 2] : offsets[k // 2 + 1]],
            ends[k // 2, k % 2],
            k % 2,
        )
        if origins[k // 2] >= 0 and not is_last:
            continue
        n, sense = min(len(path), _END_HITS), 2 * is_last - 1
        first = len(path) - n if is_last else n - 1
        for i in range(n):
            step, before = path[first + sense * i], path[first + sense * max(i - 1, 0)]
            near[i].hit, near[i].side = step.hit, sense * step.side
            near[i].gap = sense * (step.arc - before.arc)
            near[i].gap *= across(helix_of(step.helix), wires[step.hit])
        helix, spread = helix_of(path[first].helix), wires[path[first].hit].half_length
        helix = helix if is_last else turned_round(helix)
        helix = refilter(helix, near[:n], wires, spread, chamber, work[0], end.errors)[0]
        keep_helix(end.helix, carry(helix, end.errors, 0.0, np.inf, chamber, work[0], end.errors))
    return ends


@kernel
def nearest_to_axis(helices: Array, field: float) -> Array:
    """Move each state to its closest approach to the z axis, in place."""
    for values in helices:
        helix = helix_of(values)
        keep_helix(values, advance(helix, arc_to_point(helix, 0.0, 0.0, field), field))
    return helices
