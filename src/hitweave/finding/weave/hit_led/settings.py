"""The settings of seeding and of the CKF. The table `ckf` of a model's card may change them."""

from typing import Annotated, NamedTuple

from pydantic import Field

BRANCH_LIMIT = 32

_Score = Annotated[float, Field(allow_inf_nan=False)]
_Positive = Annotated[_Score, Field(gt=0)]
_Size = Annotated[_Score, Field(ge=0)]
_Fraction = Annotated[_Size, Field(le=1)]
_Count = Annotated[int, Field(ge=0, lt=2**31)]


class SeedSigmas(NamedTuple):
    """The prior errors of what a seed on wires does not measure."""

    q_over_pt: _Positive  # 1/GeV
    z: _Positive  # mm, in the outer layers
    tan_lambda: _Positive


class CkfSettings(NamedTuple):
    """Costs, gains, lags and scores are all logs of likelihood ratios."""

    wire_density: _Positive = 0.03  # of unrelated hits, per mm of signed drift distance
    point_density: _Positive = 2e-4  # the same, per mm2 of sensor
    extra_sigma: _Size = 0.15  # mm, added in quadrature to every wire's resolution
    max_chi2: _Positive = 14.0  # of a wire; a point may have 6 more
    outlier_gain: _Score = -0.7  # of a wire in a crossed cell whose time does not fit
    first_hole_cost: _Size = 2.0
    next_hole_cost: _Size = 0.9  # holes come in runs, behind a dead board or another track
    shared_weight: _Fraction = 0.5  # of the gain of a hit that another candidate has

    max_branches: Annotated[int, Field(ge=1, le=BRANCH_LIMIT)] = 12
    max_lag: _Size = 6.0  # of a branch behind the best one, while tan(lambda) is unknown
    max_lag_3d: _Size = 3.5  # and afterwards
    max_drop: _Size = 8.0  # of a branch below the best score so far
    max_shared: _Count = 40  # hits of other candidates in a row, after which a branch is a clone
    max_road: _Positive = 100.0  # mm, to either side of the track

    min_link: _Fraction = 0.15  # the probability of a link in a seed
    min_seed: _Size = 1.0  # the sum of those of a seed
    # A seed is first taken for a stiff central track and, if that explains little, for any track.
    seed_sigmas: tuple[SeedSigmas, SeedSigmas] = (
        SeedSigmas(3.0, 550.0, 0.9),
        SeedSigmas(12.0, 900.0, 2.5),
    )
    converged_hits: _Count = 18  # after which a filter knows enough to find the track's end
    min_pass_score: _Score = 2.0  # of the second pass, below which the seed is dropped
    min_score: _Score = 6.0  # of a candidate
    curler_width: _Size = 30.0  # mm: how far a curler's later turns stray from its circle
