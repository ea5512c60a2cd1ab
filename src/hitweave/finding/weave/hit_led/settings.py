"""The settings of seeding and following. Scores are logs of likelihood ratios."""

from typing import NamedTuple


class Doubts(NamedTuple):
    """How little a seed on wires knows of its track."""

    q_over_pt: float  # 1/GeV
    z: float  # mm, in the outer layers
    dip: float  # of tan lambda


class Rules(NamedTuple):
    # What hits are worth
    wire_density: float = 0.03  # of unrelated hits, per mm of signed drift distance
    point_density: float = 2e-4  # per mm2 of sensor
    blur: float = 0.15  # mm, added to every wire's resolution
    gate: float = 14.0  # the largest chi-square
    touch: float = -0.7  # for a wire in a crossed cell whose time does not fit
    first_hole: float = 2.0
    next_hole: float = 0.9  # holes come in runs, behind a dead board or another track
    shared: float = 0.5  # the part of its gain that another candidate's hit still gives

    # How hard it tries
    branches: int = 12
    margin: float = 7.0  # how far a branch may lag while the dip is unknown
    sure_margin: float = 3.5  # and afterwards
    give_up: float = 10.0  # how far all may fall below the best score so far
    most_shared: int = 40  # hits of other candidates in a row, after which a walk is a repeat
    widest_road: float = 100.0  # mm

    # Seeds
    weakest_link: float = 0.15
    weakest_chain: float = 1.0  # the sum of its links
    # A seed is first taken for a stiff central track and, if that explains little, for any track.
    attempts: tuple[Doubts, Doubts] = (Doubts(3.0, 550.0, 0.9), Doubts(12.0, 900.0, 2.5))
    sure: int = 18  # hits after which a filter knows enough to find a track's end
    hopeless: float = 2.0  # a score not worth another walk
    enough: float = 6.0  # the least score of a candidate
    ring: float = 30.0  # mm: how far a curler's later turns stray from its circle
