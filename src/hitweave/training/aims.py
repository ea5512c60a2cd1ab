"""The rounds that a plan is to have: which tracks each is for."""

from typing import NamedTuple


class Aim(NamedTuple):
    """The tracks that a round is for, and how sure it must be of them."""

    stiffest: float  # its tracks bend less than those beyond this fraction of the prompt ones
    displaced: float  # this fraction of the displaced tracks, the least so; 0 for the prompt ones
    places: range  # of the middle point among a track's layers
    usual: float  # the least fraction of the tracks passing a place that a window there must serve
    cover: float  # the fraction of its tracks that each window holds
    widen: float
    tries: int
    least_ahead: float
    least_score: float
    clean: float
    match: float
    quadruplets: bool = False
    lengthen: float = 1.0  # a further factor on the windows' reach in t
    forgone: float = 0.0  # the fraction of its seeds that it gives up, in the costliest windows


_USUAL = (
    Aim(0.25, 0.00, range(2, 3), 0.12, 0.97, 1.0, 2, 4.0, 15.0, 0.8, 0.9),
    Aim(0.60, 0.00, range(2, 3), 0.12, 0.97, 1.0, 2, 4.0, 12.0, 0.8, 0.9),
    Aim(0.98, 0.00, range(2, 3), 0.12, 0.97, 1.0, 2, 2.0, 8.0, 0.7, 0.9),
    Aim(0.98, 0.00, range(1, 5), 0.05, 0.98, 1.1, 3, 0.0, 5.0, 0.3, 0.9),
    Aim(0.40, 0.97, range(1, 4), 0.03, 0.98, 1.1, 2, 0.0, 3.0, 0.3, 0.9),
    Aim(0.98, 0.60, range(1, 4), 0.08, 0.95, 1.0, 2, 2.0, 3.0, 0.3, 0.9),
    Aim(0.98, 0.00, range(1, 3), 0.0, 0.97, 1.0, 2, -1.0, 4.0, 0.0, 0.8),
    Aim(0.98, 0.90, range(1, 4), 0.05, 0.95, 1.0, 4, 0.0, 0.0, 0.0, 0.6),
    Aim(0.98, 0.00, range(1, 3), 0.05, 0.97, 1.0, 3, -6.0, -2.0, 0.0, 0.5),
)
# Among many hits, displaced tracks are seeded from four points, and from three only if they have no
# more. The long windows hold the collisions at the ends of the source, and the steep secondaries.
_DENSE = (
    *_USUAL[:2],
    _USUAL[2]._replace(lengthen=1.6),
    _USUAL[3],
    Aim(0.98, 0.90, range(1, 6), 0.08, 0.93, 1.0, 16, -3.0, 0.0, 0.0, 0.6, True, 3.5, 0.05),
    _USUAL[4]._replace(stiffest=0.15, displaced=1.0, tries=1, lengthen=1.5, forgone=0.02),
    _USUAL[7]._replace(tries=2, least_ahead=2.0, forgone=0.04),
    _USUAL[6]._replace(forgone=0.02),
    _USUAL[8]._replace(widen=1.3, lengthen=1.6),
)
# Sparse events can afford a last look at every three hits that might be a track.
_LAST_LOOK = Aim(0.999, 0.0, range(1, 30), 0.0, 0.999, 1.3, 6, -12.0, -6.0, 0.0, 0.65)
_SPARSE = 20_000  # hits of an event
# Particle flow wants the products of decays and conversions, however far they miss the source.
_SECONDARIES = Aim(0.999, 1.0, range(1, 5), 0.0, 0.99, 1.1, 4, -6.0, -3.0, 0.0, 0.6)


def aims_for(n_hits: float, is_solenoid: bool, secondaries: bool) -> list[Aim]:
    """For events of so many hits. `secondaries` get a round more."""
    aims = [*_USUAL, _LAST_LOOK] if n_hits < _SPARSE else [*(_DENSE if is_solenoid else _USUAL)]
    return aims + [_SECONDARIES] * secondaries
