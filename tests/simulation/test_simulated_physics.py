"""Transport and readout against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.schema import CDC, SVD
from hitweave.physics.material import SURFACE, Z_PLANE
from hitweave.physics.units import BENDING, LIGHT_SPEED, MUON_MASS
from hitweave.simulation.response import Response
from hitweave.simulation.simulate import simulate_particles

IDEAL = Response(wire_efficiency=1.0, sensor_efficiency=1.0, gaussian_drift=True, cross_talk=0.0)


def gun(n, momentum, pdg=13, vertex=(0.0, 0.0, 0.0)):
    """The same particle in each of `n` events."""
    values = zip(
        ("pdg", "vx", "vy", "vz", "px", "py", "pz"), (pdg, *vertex, *momentum), strict=True
    )
    return Collection(np.arange(n + 1), {name: np.full(n, value) for name, value in values})


def stacked(hits, prefix):
    return np.column_stack([hits[prefix + axis] for axis in "xyz"])


def only(hits, subdetector):
    return hits.take(np.flatnonzero(hits["subdetector"] == subdetector))


@pytest.fixture(scope="module")
def vacuum(belle2):
    return replace(belle2, surfaces=belle2.surfaces[:0], gas=belle2.gas[:0])


@pytest.mark.parametrize("field", [(0, 0, 1.5), (0, 0, -1.5), (0.3, 1.0, 0), (0, 0, 0)])
@pytest.mark.parametrize("momentum", [(0.1, 0.08, 0.02), (-1.0, 0.3, 0.9)])
def test_truth_solves_the_equation_of_motion(vacuum, field, momentum):
    detector = replace(vacuum, nominal_field=np.array(field, float))
    hits = simulate_particles(detector, gun(1, momentum), response=IDEAL).hits
    energy = np.hypot(np.linalg.norm(momentum), MUON_MASS)

    def lorentz(_, state):
        velocity = LIGHT_SPEED * state[3:] / energy
        return [*velocity, *(-BENDING * np.cross(velocity, field))]

    span = (0, hits["true_time"].max())
    path = solve_ivp(lorentz, span, [0, 0, 0, *momentum], dense_output=True, rtol=1e-10, atol=1e-12)
    expected = path.sol(hits["true_time"]).T
    assert len(hits) > 15
    np.testing.assert_allclose(stacked(hits, "true_"), expected[:, :3], atol=1e-3)
    np.testing.assert_allclose(stacked(hits, "true_p"), expected[:, 3:], atol=1e-6)


def test_a_stiff_track_fires_every_layer_and_a_curler_comes_back(vacuum):
    stiff = simulate_particles(vacuum, gun(1, (3.0, 1.0, 0.5)), response=IDEAL).hits
    assert set(only(stiff, CDC)["layer"]) == set(range(56))
    assert set(only(stiff, SVD)["layer"]) == {3, 4, 5, 6}
    curler = only(simulate_particles(vacuum, gun(1, (0.15, 0.0, 0.02))).hits, CDC)
    inward = curler["true_x"] * curler["true_px"] + curler["true_y"] * curler["true_py"] < 0
    assert inward.mean() == pytest.approx(0.5, abs=0.1)


def test_wires_honour_an_altered_calibration(vacuum):
    nominal = vacuum.calibration.drift[0]
    slow = nominal.model_copy(update={"first_layer": 8, "time": [1.1 * t for t in nominal.time]})
    dead = tuple((20, wire) for wire in range(224))
    changes = {"time_offset": 7.0, "field_scale": 0.9, "dead_wires": dead, "drift": (nominal, slow)}
    detector = replace(vacuum, calibration=vacuum.calibration.model_copy(update=changes))
    hits = only(simulate_particles(detector, gun(80, (0.5, 0.1, 0.3)), response=IDEAL).hits, CDC)
    assert set(range(56)) - set(hits["layer"]) == {20}

    layers = detector.wire_layers[hits["layer"]]
    wires = detector.wires[layers["first_wire"] + hits["wire"]]
    axis = np.column_stack([wires["slope_x"], wires["slope_y"], np.ones(len(wires))])
    normal = np.cross(axis, stacked(hits, "true_p"))
    offset = stacked(hits, "true_") - np.column_stack([wires["x"], wires["y"], 0 * wires["x"]])
    distance = np.abs((offset * normal).sum(axis=1)) / np.linalg.norm(normal, axis=1)
    time = detector.wire_time(hits["tdc"], 0.0) - hits["true_time"]
    time -= (hits["true_z"] - layers["z_backward"]) / 270
    time[hits["layer"] >= 8] /= 1.1
    measured = np.sign(time) * np.interp(np.abs(time), nominal.time, nominal.distance)
    pull = (measured - distance) / np.interp(distance, nominal.distance, nominal.resolution)
    assert pull.mean() == pytest.approx(0, abs=0.06)
    assert pull.std() == pytest.approx(1, abs=0.05)

    centre = 0.1 / (BENDING * 1.35) * np.array([-1, 5])  # a negative charge turns left
    radii = np.linalg.norm(stacked(hits, "true_")[:, :2] - centre, axis=1)
    np.testing.assert_allclose(radii, np.linalg.norm(centre))


def test_strip_points_have_the_sensors_resolution(vacuum):
    hits = only(simulate_particles(vacuum, gun(300, (0.5, 0.1, 1.2))).hits, SVD)
    sensors = vacuum.sensors[vacuum.sensor_index(hits)]
    error = stacked(hits, "") - stacked(hits, "true_")
    np.testing.assert_allclose((error * sensors["normal"]).sum(axis=1), 0, atol=1e-6)
    for axis in "uv":
        pull = (error * sensors[axis]).sum(axis=1) / sensors[f"sigma_{axis}"]
        assert pull.std() == pytest.approx(1, abs=0.08)


def test_two_particles_on_a_sensor_make_two_ghosts(vacuum):
    momenta = {"px": [3.0, 3.0], "py": [-0.3, -0.6], "pz": [-1.0, -2.0]}
    columns = {**gun(2, (0, 0, 0)).columns, **{k: np.array(v) for k, v in momenta.items()}}
    hits = simulate_particles(vacuum, Collection(np.array([0, 2]), columns), response=IDEAL).hits
    assert sorted(hits["particle_id"][(hits["subdetector"] == SVD) & (hits["layer"] == 3)]) == [
        0,
        0,
        1,
        2,
    ]


def test_a_telescope_along_z_sees_highland_and_bethe(vacuum):
    plane = vacuum.sensors[vacuum.sensors["subdetector"] == SVD][:1].copy()
    plane["centre"], plane["u"], plane["v"], plane["normal"] = (0, 0, 300), *np.eye(3)
    silicon = np.array(
        [(Z_PLANE, 100, 0, 0, np.inf, 0.01, 0.2182 * 0.4985, 173e-9)], SURFACE
    )  # 0.94 mm
    telescope = replace(
        vacuum,
        wire_layers=vacuum.wire_layers[:0],
        wires=vacuum.wires[:0],
        sensors=plane,
        surfaces=silicon,
    )
    particles = gun(1500, (0.0, 0.0, 0.4))
    hits = simulate_particles(telescope, particles, response=IDEAL, hard_processes=False).hits
    beta = 0.4 / np.hypot(0.4, MUON_MASS)
    highland = 0.0136 / (beta * 0.4) * 0.1 * (1 + 0.038 * np.log(0.01 / beta**2))
    assert len(hits) == 1500
    assert np.std(hits["true_px"] / hits["true_pz"]) == pytest.approx(highland, rel=0.06)
    loss = beta * (0.4 - np.linalg.norm(stacked(hits, "true_p"), axis=1))
    assert loss.mean() == pytest.approx(1.66e-3 * 0.2182, rel=0.1)  # the tabulated minimum


def test_kaons_decay_at_their_rate(vacuum):
    straight = replace(vacuum, nominal_field=np.zeros(3))
    events = simulate_particles(straight, gun(500, (0.2, 0.0, 0.0), pdg=321), response=IDEAL)
    reached = (events.hits["layer"] == 55) & (events.hits["particle_id"] == 1)
    survivors = len(set(events.hits.group[reached])) / 500
    assert survivors == pytest.approx(np.exp(-1111 / (3711 * 0.2 / 0.4937)), abs=0.07)
    daughters = ~events.particles["primary"]
    assert set(events.particles["pdg"][daughters]) == {-13, 211}


@pytest.mark.parametrize(
    "momentum", [(0, 0, 0), (0, 0, 1), (1e-9, 0, 0), (0.02, 0, 0), (1e6, 0, 0)]
)
def test_extreme_particles_end(vacuum, momentum):
    hits = simulate_particles(vacuum, gun(1, momentum, vertex=(400.0, 0.0, 0.0))).hits
    assert np.isfinite(hits["true_x"][hits["particle_id"] > 0]).all()
    assert np.all(hits["adc"] <= 8000)


@pytest.mark.parametrize(
    ("columns", "word"),
    [({"px": [np.nan]}, "px"), ({"pdg": [2112]}, "2112"), ({"particle_id": [0]}, "particle_id")],
)
def test_bad_particles_are_refused(belle2, columns, word):
    particles = gun(1, (1, 0, 0)).with_columns(**{k: np.array(v) for k, v in columns.items()})
    with pytest.raises(InputError, match=word):
        simulate_particles(belle2, particles)
