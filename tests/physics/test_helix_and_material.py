import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitweave.fitting.kalman import TRACK_STATE
from hitweave.fitting.medium import medium_of
from hitweave.physics.helix import Helix, advance, arc_to_point, momentum, offset_from, shifted
from hitweave.physics.material import energy_loss
from hitweave.physics.units import MUON_MASS, PROTON_MASS
from hitweave.propagation.propagator import propagate

charges = st.floats(0.05, 20) | st.floats(-20, -0.05)


def helix(q_over_pt, phi=0.4, dip=0.7, at=(10.0, -20.0, 5.0)):
    return Helix(*at, float(np.cos(phi)), float(np.sin(phi)), dip, q_over_pt)


def leg_of(start, arc, medium):
    legs = np.zeros(2, TRACK_STATE)
    end, _ = propagate(start, arc, 1.0, medium, legs[0], legs[1])
    return end, legs[0]


@given(charges, st.floats(-3000, 3000))
def test_a_helix_is_a_circle_that_turns_positive_charges_clockwise(q_over_pt, arc):
    radius = 1 / (0.299792458e-3 * 1.5 * q_over_pt)
    centre = 10 - 20j - 1j * radius * np.exp(0.4j)
    expected = centre + (10 - 20j - centre) * np.exp(-1j * arc / radius)
    end = advance(helix(q_over_pt), arc, 1.5)
    assert end[:3] == pytest.approx((expected.real, expected.imag, 5 + 0.7 * arc), abs=1e-6)
    if abs(arc / radius) < 3:
        assert arc_to_point(helix(q_over_pt), end.x, end.y, 1.5) == pytest.approx(arc, abs=1e-4)


@given(charges, st.floats(-400, 400))
def test_the_transport_matrix_equals_finite_differences(belle2, q_over_pt, arc):
    medium = medium_of(belle2, MUON_MASS)
    vacuum = medium._replace(surfaces=medium.surfaces[:0], gas=medium.gas[:0])
    start = helix(q_over_pt)
    end, leg = leg_of(start, arc, vacuum)
    for k, change in enumerate(1e-6 * np.eye(5)):
        moved = [
            offset_from(end, advance(shifted(start, *step), arc, 1.5), 1.5)
            for step in (change, -change)
        ]
        derivative = np.subtract(*moved) / 2e-6
        assert leg["transport"][:, k] == pytest.approx(derivative, rel=1e-3, abs=1e-3)


def test_minimum_ionisation_in_silicon_is_the_tabulated_one():
    # 1.664 MeV cm2/g; the density effect, which is left out, is 3% of it.
    loss = energy_loss(3.5 * MUON_MASS, MUON_MASS, 0.49848, 173e-9, 1.0)
    assert loss == pytest.approx(1.664e-3, rel=0.04)


@pytest.mark.parametrize(("mass", "loss"), [(MUON_MASS, 1.7e-3), (PROTON_MASS, 11e-3)])
def test_a_wall_scatters_by_highlands_angle_and_slows_the_track(belle2, mass, loss):
    wall = medium_of(belle2, mass)._replace(field=1e-9, gas=belle2.gas[:0])
    end, leg = leg_of(helix(2.0, 0.0, 0.0, (1100.0, 0.0, 0.0)), 123.3, wall)
    beta = 0.5 / np.hypot(0.5, mass)
    angle = 0.0136 / (beta * 0.5) * 0.021**0.5 * (1 + 0.038 * np.log(0.021 / beta**2))
    assert np.sqrt(np.diag(leg["noise"])[:4]) == pytest.approx(angle * np.array([100, 100, 1, 1]))
    assert 0.5 - momentum(end) == pytest.approx(0.877 * loss, rel=0.1)
