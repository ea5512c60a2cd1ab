"""The beam as a description's source: guessed from correlations, or measured from tracks."""

from collections.abc import Iterator

import numpy as np

from hitweave.calibration.beam.model import StackModel
from hitweave.calibration.linear_fit import centre_and_width
from hitweave.detectors.description import Source
from hitweave.events.collection import Array
from hitweave.physics.angles import unit

_DIVERGENCES = (3e-4, 3e-3, 0.02, 0.2)  # radians
_FANS_OUT = (
    0.12  # the change of a beam's size, from the first plane to the last, that shows a target
)
_NEAREST, _FARTHEST = 1.0, 1e5  # mm from the waist to the first hit
_POINTS = 0.5  # a waist's width over that of the beam, if tracks point at it


def source_at(
    frame: Array, point: Array, heading: Array, spread: Array, divergence: float
) -> Source:
    """From values in a stack's frame."""
    spreads = np.sqrt(frame[:2].T ** 2 @ spread**2)
    return Source(
        centre=(point @ frame).round(3).tolist(),
        spread=spreads.clip(1e-3 * (spreads > 0)).round(3).tolist(),
        direction=(unit(heading @ frame).round(7) + 0.0).tolist(),
        divergence=float(f"{divergence:.3g}"),
    )


def guesses(
    frame: Array, point: Array, heading: Array, width: Array, length: float, growths: list[float]
) -> Iterator[Source]:
    """Parallel beams through a point of the first plane, and a target for each growth in size."""
    for divergence in _DIVERGENCES:
        yield source_at(frame, point - _NEAREST * heading, heading, width, divergence)
    for growth in growths:
        if abs(np.log(growth)) > _FANS_OUT:
            back = length / (growth - 1)
            waist, divergence = point - back * heading, width.max() / abs(back)
            for share in (0.01, 0.1):
                yield source_at(frame, waist, heading * np.sign(back), share * width, divergence)


def measured_source(model: StackModel, may_turn_round: bool) -> Source:
    """A beam that narrows to a point behind the planes comes from there."""
    w, parameters = model.stack.planes["centre"][:, 2], model.parameters[:, :4]
    middle, width = centre_and_width(parameters)
    usual = (parameters - middle)[(abs(parameters - middle) <= 4 * width + 1e-9).all(axis=1)]
    place, slope = usual[:, :2], usual[:, 2:]
    back = float((place * slope).sum() / ((slope**2).sum() + 1e-18))
    points = np.linalg.norm(place - back * slope) < _POINTS * np.linalg.norm(place)
    sense = -1 if may_turn_round and points and w[0] - back > w[-1] else 1
    if sense > 0:
        nearest = w[0] - model.hits["origin"][..., 2].min() + _NEAREST
        back = float(np.clip(back, nearest, _FARTHEST))
    heading = np.array([*middle[2:], 1.0])
    waist = np.array([*middle[:2], w[0]]) - back * heading
    spread = centre_and_width(parameters[:, :2] - back * parameters[:, 2:])[1]
    return source_at(model.stack.frame, waist, sense * heading, spread, width[2:].max())
