"""Follow a chamber's tracks from both of their ends into the sensors."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.general.branches import add_hit, begin, workspace
from hitweave.finding.weave.general.candidates import Candidates
from hitweave.finding.weave.general.ckf import follow
from hitweave.finding.weave.general.source import Source, perigee_of
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.general.update import start_at
from hitweave.fitting.paths import STEP, helix_of, is_sane, reverse
from hitweave.jit.kernel import kernel
from hitweave.propagation.medium import Medium

_DROP, _LEAST_GAIN = 6.0, 3.0  # of the score: before a search ends, and for its hits to be taken
_PROMPT = 10.0  # mm from the source, where a track is taken to begin
_LONGEST_WAY = 3000.0  # mm beyond an end


@kernel
def with_sensors(
    tracks: Candidates, ends: Array, taken: Array, event: EventHits, source: Source, medium: Medium
) -> Candidates:
    """The tracks are best first, and in order of flight. `ends` is as `ends_of` gives it.

    One that begins on sensors keeps its start. `taken` marks the hits that are on the tracks.
    """
    work = workspace(len(event.hits))
    steps, spare = np.empty(len(tracks.steps) + len(event.hits), STEP), np.empty(1, STEP)
    offsets, scores, n = np.zeros_like(tracks.offsets), tracks.scores.copy(), 0
    for k in range(len(scores)):
        path = tracks.steps[tracks.offsets[k] : tracks.offsets[k + 1]]
        for is_last in range(2):
            for i in range(len(path) * is_last):
                steps[n], n = path[i], n + 1
            helix, wire = helix_of(ends[k, is_last].helix), path[-is_last]
            if not (is_sane(helix) and event.hits[wire.hit].on_wire):
                continue
            branch, limit = begin(work, event), _LONGEST_WAY
            start_at(branch.state, helix, (1.0, 1.0, 1.0, 1.0, 1.0), medium.field)
            for i in range(25):
                branch.state.covariance[i // 5, i % 5] = ends[k, is_last].errors[i // 5, i % 5]
            add_hit(branch, wire.hit, 0, 0.0, event, work)
            perigee = perigee_of(helix, source, medium.field)
            if math.isfinite(source.width) and abs(perigee.d0) < _PROMPT and perigee.arc > 0:
                limit = perigee.arc  # two tracks from the source can be back to back
            entry = follow(event, taken, medium, 2.0 * is_last - 1, limit, _DROP, work)[0]
            if not work.trail[entry].score > _LEAST_GAIN:
                continue
            scores[k], first = scores[k] + work.trail[entry].score, n
            while entry > 0:
                step, entry = work.trail[entry].step, work.trail[entry].parent
                if not taken[step.hit]:
                    steps[n], taken[step.hit], n = step, True, n + 1
                    reverse(steps[n - 1 : n], spare)  # so that all lead towards the wires
            if is_last:
                reverse(steps[first:n], spare)
            for step in steps[first:n]:
                step.arc += wire.arc
        offsets[k + 1] = n
    return Candidates(offsets, steps[:n], scores)
