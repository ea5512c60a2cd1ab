"""Our fit and ACTS's, on the same hits, at the perigee. `pytest -s` prints the figures."""

import numpy as np
import pytest
from pyarrow import csv

from hitweave.detectors.detector import build_detector, load_detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.fitting.perigee import PERIGEE, at_perigee
from hitweave.flow.helices import helices_of
from hitweave.formats.read import read_events
from hitweave.pipeline.reconstruct import Reconstruction


def table(path):
    return {k: np.array(v, object) for k, v in csv.read_csv(path).to_pydict().items()}


def both_fits(folder, number, detector):
    """Truth, ACTS's result, ours and our variances, for each track that ACTS found."""
    events = next(read_events(folder, detector, events=range(number, number + 1)))
    found = table(folder / f"event{number:09d}-tracks_ckf.csv.gz")
    fits = table(folder / f"event{number:09d}-track_parameters_ckf.csv.gz")
    hits, particles = events.hits, events.particles
    groups, owners = np.full(len(hits), -1), {}
    for track, listed in zip(found["track_id"], found["Measurements_ID"], strict=True):
        own = np.isin(hits["hit_id"], [int(k) for k in listed.strip("[,]").split(",")])
        if len(set(hits["particle_id"][own])) == 1 and (groups[own] < 0).all():
            groups[own], owners[track] = track, hits["particle_id"][own][0]
    ours = at_perigee(Reconstruction(detector, None)(events, groups).tracks, detector)

    row = [list(fits["trackId"]).index(track) for track in ours["track_id"]]
    d0, z0, phi, theta, qop = (
        fits[k][row].astype(float) for k in ("d0", "z0", "phi", "theta", "qop")
    )
    theirs = [d0, z0, phi, 1 / np.tan(theta), qop / np.sin(theta)]

    row = [list(particles["particle_id"]).index(owners[track]) for track in ours["track_id"]]
    x, y, z, px, py, pz, q = (
        particles[k][row] for k in ("vx", "vy", "vz", "px", "py", "pz", "charge")
    )
    pt = np.hypot(px, py)  # the vertices lie so near the axis that the way there is straight
    true = [
        (y * px - x * py) / pt,
        z - (x * px + y * py) * pz / pt**2,
        np.arctan2(py, px),
        pz / pt,
        q / pt,
    ]
    return np.array([true, theirs, [ours[k] for k in PERIGEE], ours["covariance"][:, ::6].T])


@pytest.mark.parametrize("modules", [False, True])
def test_the_resolution_is_that_of_acts(reference_data, modules):
    detector = load_detector("trackml", field=2.0)
    if modules:
        table = str(reference_data / "trackml/detectors.csv.gz")
        detector = build_detector(detector.description.model_copy(update={"modules": table}))
    true, theirs, ours, variances = np.concatenate(
        [both_fits(reference_data / "acts", number, detector) for number in range(2)], axis=2
    )
    assert true.shape[1] > 350
    for k, name in enumerate(PERIGEE):
        # Both misses are divided by the same error, so that every track counts alike.
        pulls = (np.array([ours[k], theirs[k]]) - true[k]) / np.sqrt(variances[k])
        squares = pulls.clip(-5, 5) ** 2
        width, acts = np.sqrt(squares.mean(axis=1))
        central = np.sqrt(np.divide(*squares[:, np.abs(true[3]) < 1.2].sum(axis=1)))
        print(
            f"{name}: pull {width:.2f}; over ACTS {width / acts:.3f}, in the barrel {central:.3f}"
        )
        assert width == pytest.approx(1, abs=0.2)
        assert central < 1.05
        # How each module of a strip disc is turned tells in the curvature.
        assert width / acts < (1.02 if modules else 1.08 if name == "q_over_pt" else 1.05)


def test_the_helices_of_particle_flow_need_a_solenoid():
    with pytest.raises(InputError, match="along the z axis"):
        helices_of(Collection(np.zeros(1, int), {}), load_detector("trackml", field=0.0))
