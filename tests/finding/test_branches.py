"""The CKF's short cut through the gas, against the full propagator."""

import numpy as np
import pytest

from hitweave.finding.weave.hit_led.branches import (
    BRANCH,
    look_ahead,
    make_workspace,
    move_branch,
    propagate_branch,
)
from hitweave.fitting.medium import medium_of
from hitweave.physics.helix import Helix, advance
from hitweave.physics.units import PION_MASS


@pytest.mark.parametrize("sense", [1.0, -1.0])
@pytest.mark.parametrize("arc", [-15.0, 30.0, 80.0])
@pytest.mark.parametrize(("radius", "plain"), [(500.0, True), (150.0, False)])
def test_a_share_of_a_stretch_agrees_with_a_propagation(belle2, radius, plain, arc, sense):
    medium, work = medium_of(belle2, PION_MASS), make_workspace()
    helix, branches = Helix(radius, 0.0, 50.0, 0.8, 0.6, 0.5, 8.0), np.zeros(2, BRANCH)
    branches["helix"] = helix
    look_ahead(branches[0], 80.0, sense, medium, work)
    assert (work.gas["per_arc"][0] > 0) == plain  # the chamber's wall is at 163 mm

    move_branch(branches[0], advance(helix, arc, medium.field), arc, sense, medium, work)
    propagate_branch(branches[1], arc, sense, medium, work.transport)
    short, full = branches
    assert short["helix"][:6] == pytest.approx(full["helix"][:6], abs=0.01)
    assert short["helix"][6] - 8 == pytest.approx(full["helix"][6] - 8, rel=0.02)
    assert short["covariance"] == pytest.approx(full["covariance"], rel=0.05, abs=1e-9)
    assert short["time"] == pytest.approx(full["time"])
