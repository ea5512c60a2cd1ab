"""The settings of following and of seeding. Scores are logs of likelihood ratios."""

from typing import NamedTuple


class Doubts(NamedTuple):
    """How little a seed on wires knows of its track."""

    q_over_pt: float  # 1/GeV
    z: float  # mm, in the outer layers
    dip: float  # of tan lambda


class Rules(NamedTuple):
    """What the follower believes about hits, and how hard it tries."""

    branches: int = 12
    margin: float = 6.0  # how far behind the best a branch may fall
    wire_density: float = 0.03  # of unrelated hits, per mm of signed drift distance
    point_density: float = 0.002  # per mm2 of sensor
    blur: float = 0.15  # mm, added to every wire's resolution
    first_hole: float = 2.0
    next_hole: float = 0.9  # holes come in runs, behind a dead board or another track
    most_holes: float = 9.0
    touch: float = -0.7  # for a wire in a crossed cell whose time does not fit
    shared: float = 0.6  # the part of its gain that another candidate's hit still gives
    gate: float = 14.0  # chi-square
    hopeless: float = 2.0  # a score not worth a second look
    enough: float = 6.0  # the least score of a candidate
    weakest_link: float = 0.15
    weakest_chain: float = 1.0
    most_shared: int = 40  # hits of other candidates in a row, after which a walk is only a repeat
    scattering: float = 2.0  # the follower takes every track for a pion
    loss_doubt: float = 0.7
    ring: float = 30.0  # mm: how far a curler's later turns stray from its circle
    outer_first: float = -0.001
    axial_first: float = 2.0
    strips_last: float = -12.0
    sure: int = 18  # hits after which a filter knows enough to find a track's end
    # A seed is first taken for a stiff central track and, if that explains little, for any track.
    attempts: tuple[Doubts, Doubts] = (Doubts(3.0, 550.0, 0.9), Doubts(12.0, 900.0, 2.5))
