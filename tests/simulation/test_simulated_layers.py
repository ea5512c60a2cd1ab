"""Detectors of space points, simulated from their description alone."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import hitweave
from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector, load_detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events, simulate_particles

SILICON = {"resolution": (0.01, 0.03), "radiation_lengths": 0.004, "grams_per_cm2": 0.09}
MAGNET = {"z": (2500, 3500, 6000, 7000), "scale": (0, 1, 1, 0)}


def planes(zs, width, **more):
    return [{"centre": (0, 0, z), "size": (width(z), width(z)), **more} for z in zs]


def ring(radius):
    turns = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    normals = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
    size = (1.15 * radius, 600)
    return [{"centre": tuple(radius * n), "normal": tuple(n), "size": size} for n in normals]


LAYOUTS = {
    "barrel and end caps": (
        [{"radius": r, "z": (-400, 400), "depth": 3} for r in (40.0, 90.0, 160.0, 250.0, 350.0)]
        + [{"radius": (40, 350), "z": z} for z in (-900.0, -700.0, -500.0, 500.0, 700.0, 900.0)],
        {"field": (0, 0, 1.5)},
    ),
    "telescope round the origin": (
        planes(range(-300, 301, 120), lambda z: 20, normal=(0.2, 0.1, 1)),
        {"field": (0, 0, 0)},
    ),
    "beam along x": (
        [{"centre": (x, 0, 0), "size": (20, 10), "normal": (1, 0, 0)} for x in range(0, 600, 100)],
        {
            "field": (0, 0, 0),
            "source": {
                "spread": (0, 2, 2),
                "direction": (1, 0, 0),
                "divergence": 1e-3,
                "momentum": (5, 5),
                "species": "muon",
            },
        },
    ),
    "spectrometer": (
        planes((200, 400, 700, 2000, 2400, 7500, 8300, 9200), lambda z: 0.4 * z),
        {"field": (0, 1, 0), "field_profile": MAGNET},
    ),
    "barrel of planes": (
        [plane for radius in (50, 100, 160, 230, 300) for plane in ring(radius)],
        {"field": (0, 0, 1)},
    ),
}


def detector_of(shapes, settings):
    layers = [SILICON | shape for shape in shapes]
    return build_detector(Description(name="test", layers=layers, **settings))


def gun(n, momentum, pdg=13):
    values = zip(
        ("pdg", "vx", "vy", "vz", "px", "py", "pz"), (pdg, 0, 0, 0, *momentum), strict=True
    )
    return Collection(np.array([0, n]), {name: np.full(n, value) for name, value in values})


def stacked(hits, prefix=""):
    return np.column_stack([hits[prefix + axis] for axis in "xyz"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_defaults_light_up_every_layer_with_tracks_that_the_fit_describes(layout):
    detector = detector_of(*LAYOUTS[layout])
    events = simulate_events(detector, events=range(25), seed=1)
    hits = events.hits
    per_layer = np.bincount(hits["layer"][hits["particle_id"] > 0], minlength=len(detector.layers))
    assert per_layer.min() > 0.15 * per_layer.max()
    assert (hits["particle_id"] == 0).mean() == pytest.approx(0.05, abs=0.015)

    result = Reconstruction(detector, None)(events, hits["particle_id"] - 1)

    long = result.track_hits.counts >= 4
    assert long.mean() > 0.55
    tracks = result.tracks.take(np.flatnonzero(long))
    assert (tracks["status"] == 0).mean() > 0.99
    assert np.nanmedian(tracks["chi2"] / tracks["ndf"].clip(1)) == pytest.approx(0.9, abs=0.12)
    assert result.track_hits["weight"][np.repeat(long, result.track_hits.counts)].mean() > 0.97


@pytest.mark.parametrize(
    ("shapes", "settings", "momentum"),
    [
        (*LAYOUTS["spectrometer"], (-0.3, 0.2, 8.0)),
        (
            [{"radius": (0, 900), "z": float(z), "depth": 10} for z in range(500, 3001, 500)]
            + [{"radius": r, "z": (0, 450), "depth": 5} for r in (30.0, 90.0)],
            {
                "field": (0, 0, 2),
                "field_profile": {"z": (-1, 3100), "scale": (1, 0.4), "axis": (100, -50)},
            },
            (0.3, 0.1, 1.2),
        ),
    ],
)
def test_truth_solves_the_equation_of_motion_in_a_field_profile(shapes, settings, momentum):
    vacuum = {"radiation_lengths": 0, "grams_per_cm2": 0, "efficiency": 1}
    detector = detector_of([shape | vacuum for shape in shapes], settings)
    hits = simulate_particles(detector, gun(1, momentum), hard_processes=False).hits
    profile, energy = (
        detector.description.field_profile,
        np.hypot(np.linalg.norm(momentum), 0.10566),
    )

    def lorentz(_, state):
        below, scale, above = np.interp(
            state[2] + np.array([-0.5, 0, 0.5]), profile.z, profile.scale
        )
        radial = -0.5 * (above - below) * detector.field[2] * (state[:2] - profile.axis)
        velocity = 299.792458 * state[3:] / energy
        return [
            *velocity,
            *(-0.299792458e-3 * np.cross(velocity, scale * detector.field + (*radial, 0))),
        ]

    span = (0, hits["true_time"].max())
    path = solve_ivp(
        lorentz, span, [0, 0, 0, *momentum], dense_output=True, rtol=1e-9, max_step=0.2
    )
    expected = path.sol(hits["true_time"]).T
    assert hits["layer"].tolist() == list(range(len(shapes)))
    np.testing.assert_allclose(stacked(hits, "true_"), expected[:, :3], atol=0.1)
    np.testing.assert_allclose(stacked(hits, "true_p"), expected[:, 3:], atol=1e-4)


def test_a_layer_has_its_efficiency_overlap_depth_resolution_and_clusters():
    readout = {
        "efficiency": 0.9,
        "overlap": 0.25,
        "depth": 4,
        "pitch": (0.05, 0.1),
        "thickness": 0.3,
    }
    detector = detector_of(planes([100], lambda z: 900, **readout), {"field": (0, 0, 0)})
    hits = simulate_particles(detector, gun(5000, (1, 3, 2)), hard_processes=False).hits
    counts = np.bincount(hits["particle_id"], minlength=5001)[1:]
    assert (counts > 0).mean() == pytest.approx(0.9, abs=0.015)
    assert (counts[counts > 0] > 1).mean() == pytest.approx(0.25, abs=0.02)
    assert 98 < hits["z"].min() < 98.3 and 101.7 < hits["z"].max() < 102
    errors = stacked(hits) - stacked(hits, "true_")
    assert errors.std(axis=0) == pytest.approx((0.01, 0.03, 0), rel=0.04)
    assert hits["size_u"].mean() == pytest.approx(1 + 0.5 * 0.3 / 0.05, abs=0.03)
    assert hits["size_v"].mean() == pytest.approx(1 + 1.5 * 0.3 / 0.1, abs=0.03)


def test_an_event_depends_on_its_seed_and_number_and_varies_on_request():
    detector = detector_of(*LAYOUTS["barrel and end caps"])
    many = simulate_events(detector, events=range(30), seed=4, vary=True).hits
    one = simulate_events(detector, events=range(7, 8), seed=4, vary=True).hits
    np.testing.assert_array_equal(stacked(one), stacked(many.slice(7, 8)))
    in_barrel = (many["layer"] < 5) & (many["particle_id"] > 0)
    error = (many["z"] - many["true_z"])[in_barrel]
    widths = [error[many.group[in_barrel] == event].std() / 0.03 for event in range(30)]
    assert 0.5 < min(widths) < 0.75 and 1.05 < max(widths) < 1.35


def test_pile_up_reaches_the_event_file(tmp_path):
    hitweave.simulate(tmp_path / "events.parquet", detector="trackml", events=6, pileup=10)
    events = hitweave.reconstruct(tmp_path / "events.parquet", groups="truth").to_arrow()
    particles = events["particles"].combine_chunks().flatten()
    vx, vy, vz = (particles.field(name).to_numpy() for name in ("vx", "vy", "vz"))
    assert len(set(vz[np.hypot(vx, vy) < 0.1])) / 6 == pytest.approx(12, abs=4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("belle2", {"pileup": 5}),
        ("belle2", {"generator": "source"}),
        ("trackml", {"pileup": -1}),
        ("trackml", {"pileup": np.nan}),
        ("trackml", {"pileup": 1e6}),
    ],
)
def test_impossible_pile_up_is_refused(name, options):
    with pytest.raises(InputError, match=r"[Pp]ile-up"):
        simulate_events(load_detector(name), events=range(1), **options)


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("momentum = [5, 1]", "lower"),
        ("direction = [0, 0, 0]", "zero"),
        ("divergence = 0.01", "direction"),
        ("noise = 1.0", "noise"),
    ],
)
def test_an_impossible_source_is_refused(tmp_path, line, word):
    (tmp_path / "own.toml").write_text(f'name = "own"\nfield = [0, 0, 0]\n[source]\n{line}\n')
    with pytest.raises(InputError, match=word):
        load_detector(tmp_path / "own.toml")
