"""Events of exact helices in a vacuum, made with nothing from the package."""

import numpy as np
import pyarrow as pa
from measurement_tables import Track

import hitweave

SIGMA, SIGMA_T = 0.02, 0.03  # mm, ns
PION, PROTON, ELECTRON = 0.1395704, 0.9382721, 0.000511
ARCS = np.array([30.0, 60.0, 100.0, 200.0, 350.0, 500.0])


def reconstructed(folder, events, tesla=2.0, turn=None, timed=False, **options):
    """Each event is a list of (start, momentum, charge, time), whose tracks are 1, 2 and so on.

    `turn` is a rotation of the whole experiment.
    """
    rng, rows, turn = np.random.default_rng(1), [], np.eye(3) if turn is None else turn
    for event_id, particles in enumerate(events):
        rows.append((event_id, 0, 0.0, 300.0, 300.0, 300.0))  # noise, so that no event is missing
        for number, (start, (px, py, pz), charge, time) in enumerate(particles, 1):
            pt, p = np.hypot(px, py), np.linalg.norm([px, py, pz])
            track = Track(np.array(start), np.arctan2(py, px), pz / pt, charge / pt, tesla, 0.0)
            places = (track.at(ARCS) + rng.normal(0, SIGMA, (len(ARCS), 3))) @ turn.T
            times = rng.normal(time + ARCS * np.hypot(p, PION) / pt / 299.792458, SIGMA_T)
            rows += [(event_id, number, t, *place) for t, place in zip(times, places, strict=True)]
    columns = dict(zip(("event_id", "particle_id", "time", *"xyz"), zip(*rows), strict=True))  # noqa: B905
    columns |= {"hit_id": np.arange(len(rows)), "sigma_t": np.full(len(rows), SIGMA_T)}
    columns |= {name: np.full(len(rows), SIGMA) for name in ("sigma_u", "sigma_v")}
    hits = pa.table(columns).drop_columns([] if timed else ["time", "sigma_t"])
    (vacuum := folder / "vacuum.toml").write_text(
        f'name = "v"\nfield = {(tesla * turn[:, 2]).tolist()}'
    )
    return hitweave.reconstruct(hits, detector=vacuum, groups="truth", **options)


def collision(rng, place, n_tracks=12, time=0.0, pt=(0.5, 2.0)):
    phi, size = rng.uniform(-np.pi, np.pi, n_tracks), rng.uniform(*pt, n_tracks)
    momenta = np.column_stack([np.cos(phi), np.sin(phi), rng.uniform(-1, 1, n_tracks)])
    return [(place, p, (-1) ** k, time) for k, p in enumerate(momenta * size[:, None])]


def decay(rng, mass, daughters, origin=(0.0, 0.0, 0.0), flight=(10.0, 60.0)):
    """Two particles, the positive one first, of a parent that flies from `origin`."""
    momentum = collision(rng, origin, 1, pt=(1.5, 3.0))[0][1]
    heading = momentum / np.linalg.norm(momentum)
    start = origin + heading * rng.uniform(*flight)
    if not mass:
        share = rng.uniform(0.3, 0.7)
        return [(start, share * momentum, 1, 0.0), (start, (1 - share) * momentum, -1, 0.0)]
    energy = (mass**2 + daughters[0] ** 2 - daughters[1] ** 2) / (2 * mass)
    at_rest = np.cross(heading, rng.normal(size=3)) + 0.3 * rng.normal() * heading
    at_rest *= np.sqrt(energy**2 - daughters[0] ** 2) / np.linalg.norm(at_rest)
    gamma = np.sqrt(1 + momentum @ momentum / mass**2)
    first = at_rest + (gamma - 1) * (at_rest @ heading) * heading + momentum * energy / mass
    return [(start, first, 1, 0.0), (start, momentum - first, -1, 0.0)]


def columns_of(table):
    return {name: np.array(table[name].to_pylist()) for name in table.column_names}


def width(values):
    return np.sqrt(np.mean(np.square(values), axis=0))
