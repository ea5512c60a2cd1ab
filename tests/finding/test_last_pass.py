"""What lies outside the windows of the shipped TrackML model is still found."""

import numpy as np
import pandas as pd
import pytest

import hitweave
from benchmarks.layouts.score import score

RADII = np.array([32, 72, 116, 172, 260, 360, 500, 660, 820, 1020])  # of TrackML's barrels
HALF_LENGTHS = np.where(RADII < 200, 450, 1000)
MM_PER_GEV = 1000 / 0.299792458 / 2


def crossings(pt, phi, dip, z, d0=0.0, arcs=(0, 1200)):
    """Where a positive helix in 2 T meets the barrels. Its perigee is `d0` left of the axis."""
    arc, radius = np.arange(*arcs, 0.05), pt * MM_PER_GEV
    place = 1j * np.exp(1j * phi) * (d0 + radius * (np.exp(-1j * arc / radius) - 1))
    inside = np.searchsorted(RADII, abs(place))
    at = np.flatnonzero(np.diff(inside))
    at = at[abs(z + dip * arc[at]) < HALF_LENGTHS[np.minimum(inside[at], inside[at + 1])]]
    return np.c_[place.real[at], place.imag[at], z + dip * arc[at]]


def uniform(rng, n, **ranges):
    return [{name: rng.uniform(*ends) for name, ends in ranges.items()} for _ in range(n)]


def cosmic_muons(rng):
    muons = uniform(rng, 8, pt=(5, 20), phi=(-2, -1.2), dip=(-0.3, 0.3), z=(-100, 100))
    impacts = (2, -5, 8, 15, -50, 90, 200, -300)
    return [
        [crossings(**k, d0=d0, arcs=(-1200, 1200))] for k, d0 in zip(muons, impacts, strict=True)
    ]


def off_centre(rng):
    tracks = uniform(rng, 30, pt=(0.7, 3), phi=(-3, 3), dip=(-1, 0.3))
    return [[crossings(**track, z=320) for track in tracks]]


def loopers(rng):
    tracks = uniform(rng, 12, pt=(0.17, 0.24), phi=(-3, 3), dip=(0.05, 0.1))
    return [[crossings(**track, z=0, arcs=(0, 3500)) for track in tracks]]


def jet(rng):
    tracks = uniform(rng, 40, pt=(8, 40), phi=(1, 1.01), dip=(0.3, 0.31))
    return [[crossings(**track, z=0) for track in tracks]]


@pytest.mark.parametrize(
    ("make", "efficiency"), [(cosmic_muons, 1), (off_centre, 1), (loopers, 0.9), (jet, 0.8)]
)
def test_each_particle_is_one_track(make, efficiency):
    rng = np.random.default_rng(1)
    hits = pd.concat(
        pd.DataFrame(rng.normal(points, 0.01), columns=[*"xyz"]).assign(
            event_id=event, particle=100 * event + k + 1
        )
        for event, particles in enumerate(make(rng))
        for k, points in enumerate(particles)
    ).reset_index(drop=True)
    table = hits.drop(columns="particle").assign(hit_id=hits.index)
    tracks = hitweave.reconstruct(table, detector="trackml", field=2).to_pandas("tracks")
    found = score(hits["particle"].to_numpy(), list(tracks["hit_id"]))
    assert found.efficiency >= efficiency and found.fakes <= 0.1 and found.clones <= 0.1
