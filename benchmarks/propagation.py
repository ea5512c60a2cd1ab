"""Time propagation with covariance beside ACTS's: python benchmarks/propagation.py

Both carry the same muons from the origin to a cylinder, through the same 3D map and no material.
Our time runs from the tracks' columns to the result's. That of ACTS is its propagator's calls.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np

from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector
from hitweave.events.collection import Array, Collection
from hitweave.fitting.extrapolate import extrapolate_tracks
from hitweave.peers.acts_propagation import to_cylinder
from hitweave.physics.units import MUON_MASS
from hitweave.propagation.targets import Cylinder

TRACKS, REPEATS, RADIUS = 2000, 7, 1000.0
SPACING, HALF_SIZES, COIL = 50.0, (1200.0, 1200.0, 3000.0), 2500.0  # mm


def write_solenoid(path: Path) -> None:
    """2 T at the centre, and half of that at the coil's ends."""
    axes = [np.arange(-half, half + 1, SPACING) for half in HALF_SIZES]
    x, y, z = (values.ravel() for values in np.meshgrid(*axes, indexing="ij"))
    fall = 1 + (z / COIL) ** 2
    radial = 2 * z / (COIL * fall) ** 2
    np.savetxt(path, np.c_[x, y, z, radial * x, radial * y, 2 / fall], "%.8g")


def muons() -> tuple[Array, Collection]:
    """pT from 0.5 to 10 GeV, even in its logarithm, and |eta| below 1.4."""
    rng = np.random.default_rng(1)
    log_pt, phi, eta = rng.uniform((np.log(0.5), -1, -1.4), (np.log(10), 1, 1.4), (TRACKS, 3)).T
    momenta = np.exp(log_pt)[:, None] * np.c_[np.cos(2 * phi), np.sin(2 * phi), np.sinh(eta)]
    columns = dict(zip(("px", "py", "pz"), momenta.T, strict=True))
    columns |= dict.fromkeys(("x", "y", "z", "status", "track_id"), np.zeros(TRACKS))
    columns |= {"charge": np.ones(TRACKS, np.int8), "mass": np.full(TRACKS, MUON_MASS)}
    columns |= {"covariance": np.tile(np.eye(5).ravel(), (TRACKS, 1))}
    return momenta, Collection(np.array([0, TRACKS]), columns)


if __name__ == "__main__":
    momenta, tracks = muons()
    with TemporaryDirectory() as folder:
        write_solenoid(path := Path(folder, "map.txt"))
        layer = {"radius": RADIUS, "z": (-2500, 2500), "resolution": (1, 1), "radiation_lengths": 0}
        settings = {"name": "solenoid", "field_map": path.name, "layers": [layer]}
        detector = build_detector(Description.model_validate(settings), path)
        our_times, their_times = [], []
        for _ in range(REPEATS):
            start = process_time()
            ours = extrapolate_tracks(tracks, detector, Cylinder(RADIUS))
            our_times.append(process_time() - start)
        for _ in range(REPEATS):
            theirs, _, seconds = to_cylinder(path, momenta, RADIUS)
            their_times.append(seconds)
    apart = np.hypot(ours["u"] - theirs[:, 0], ours["v"] - theirs[:, 1])
    our_us, their_us = (1e6 * np.median(times) / TRACKS for times in (our_times, their_times))
    print(
        f"hitweave {our_us:.1f} us a track, ACTS {their_us:.1f} us: ratio {their_us / our_us:.1f}"
    )
    print(f"End points differ by {np.median(apart):.4f} mm (median), at most {apart.max():.4f} mm")
