"""Align planes from their own tracks, without truth."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hitweave.detectors.alignment import alignment_of, moved, moves_of
from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.stack import Points, Stack, chains_of, correlate, follow, seeds_of
from hitweave.fitting.alignment import align
from hitweave.fitting.chains import Model
from hitweave.fitting.variances import effective_material

_MOST_HITS = 200_000
_BLURS = (0.4, 0.15, 0.05, 0.015, 0.0)  # mm, added to the resolutions in turn
_ROUNDS = 5  # at each of them
_FEWEST_TRACKS, _LEAST_SHARE = 50, 0.03  # of the hits that tracks are sought from
_SETTLED = 0.1  # of a hit's error


def align_planes(batches: Iterable[Events], detector: Detector, name: str) -> Calibration:
    """Correlate neighbouring planes, then find tracks and align in turn, with falling errors."""
    stack = Stack.of(detector)
    if stack is None:
        raise InputError(
            f"Only planes that tracks cross one after another can be aligned, in no field or a"
            f" dipole's, and the layers of '{detector.name}' are not such."
        )
    measured, layers = _points(batches), detector.layers
    if (np.bincount(measured.layer) >= _FEWEST_TRACKS).sum() < 3:
        raise InputError(f"Alignment needs {_FEWEST_TRACKS} hits on each of three planes.")
    material = effective_material(layers["radiation_lengths"])
    nominal = np.column_stack([layers["sigma_u"] ** 2, layers["sigma_v"] ** 2, material])
    shape, tesla = detector.description.field_profile, float(detector.field @ stack.frame[1])
    profile = np.array([shape.z, shape.scale])

    def after(moves: Array) -> Points:
        return measured._replace(xyz=moved(measured.xyz, measured.layer, layers, moves))

    def tracks(moves: Array, variances: Array) -> Model | None:
        chains = chains_of(follow(stack, after(moves), variances), measured)
        enough = len(chains) >= _FEWEST_TRACKS
        return Model.of(chains, layers, stack.frame[1], tesla, profile) if enough else None

    moves = moves_of(detector)
    moves += correlate(stack, after(moves))
    for blur in _BLURS:
        variances = nominal + np.array([blur**2, blur**2, 0])
        for _ in range(_ROUNDS):
            # In a dense beam blurred tracks cannot be told from chance, but correlations serve.
            if (model := tracks(moves, variances)) is None:
                break
            before, moves = moves, align(model, variances, moves, least=False).moves
            change = np.mean((after(moves).xyz - after(before).xyz) ** 2)
            if change < _SETTLED**2 * np.median(variances[:, :2]):
                break
    if model is None or len(model.chains) < _LEAST_SHARE * seeds_of(stack, measured).size:
        raise InputError(
            "Alignment finds too few tracks: the planes may be millimetres out of place, or their"
            " hits from different events, or the field or the resolutions wrong."
        )
    for _ in range(3):
        moves = align(model, nominal, moves).moves
    return detector.calibration.model_copy(update={"name": name, "alignment": alignment_of(moves)})


def _points(batches: Iterable[Events]) -> Points:
    """The first events' hits on layers, in an order that their positions give."""
    parts, n_events, n_hits = [], 0, 0
    for events in batches:
        hits = events.hits
        xyz = np.column_stack([hits[name] for name in "xyz"])
        rows = np.lexsort((*xyz.T, hits.group))
        rows = rows[hits["layer"][rows] >= 0]
        parts.append((n_events + hits.group[rows], hits["layer"][rows], xyz[rows]))
        n_events, n_hits = n_events + len(events), n_hits + len(rows)
        if n_hits >= _MOST_HITS:
            break
    if not n_hits:
        raise InputError("There are no hits on the planes to align them with.")
    return Points(*map(np.concatenate, zip(*parts, strict=True)))
