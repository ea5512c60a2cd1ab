import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from hitweave.errors import InputError
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.evaluation.matching import match_tracks
from hitweave.evaluation.residuals import AT_HIT, FROM_VERTEX, PARAMETERS, start_residuals
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, DIVERGED, FITTED, PXD
from hitweave.formats.read import read_events

STATE = ("x", "y", "z", "px", "py", "pz")
SIGMA = np.array([0.1, 1.0, 1e-3, 3e-3, 5e-3])


def flown(state, charge, arc):
    """The textbook circle in 1.5 T, after `arc` mm of transverse path."""
    x, y, z, px, py, pz = state
    pt, phi = np.hypot(px, py), np.arctan2(py, px)
    radius = -charge * pt / (0.299792458e-3 * 1.5)
    end = phi + arc / radius
    x, y = x + radius * (np.sin(end) - np.sin(phi)), y - radius * (np.cos(end) - np.cos(phi))
    return x, y, z + arc * pz / pt, pt * np.cos(end), pt * np.sin(end), pz


def one_track_events(n, radius=500.0, arc=15.0, n_hits=2, bias=0.0):
    """Each event has one outgoing particle, whose fit is wrong by Gaussian errors of SIGMA."""
    rng = np.random.default_rng(1)
    phi, pt, charge = rng.uniform(-np.pi, np.pi, n), rng.uniform(0.3, 2, n), rng.choice([-1, 1], n)
    cos, sin, zero = np.cos(phi), np.sin(phi), np.zeros(n, np.int64)
    vertex = (radius * cos, radius * sin, zero + 0.0, pt * cos, pt * sin, pt * 0.2)
    pulls = rng.normal(bias, 1, (n, 5))
    du, dz, dphi, dtan, dq = (pulls * SIGMA).T
    x, y, z, px, py, pz = flown(vertex, charge, arc)
    turned, fit_pt = np.arctan2(py, px) + dphi, 1 / np.abs(charge / pt + dq)
    fit = (x - du * py / pt, y + du * px / pt, z + dz, fit_pt * np.cos(turned))
    fit += (fit_pt * np.sin(turned), fit_pt * (pz / pt + dtan))

    single, several = np.arange(n + 1), np.arange(n + 1) * n_hits
    along = [flown(vertex, charge, arc + 0.5 + 10 * k) for k in range(n_hits)]
    truth = {
        f"true_{name}": np.stack([state[i] for state in along], axis=1).ravel()
        for i, name in enumerate(STATE)
    }
    hit_id, each = np.tile(np.arange(n_hits)[::-1], n), np.ones(n * n_hits, np.int64)
    hits = {"hit_id": hit_id, "subdetector": each * CDC, "particle_id": each, "track_id": each * 3}
    hits["wire"] = each
    particles = dict(zip(("vx", "vy", "vz", *STATE[3:]), vertex, strict=True))
    particles |= {"particle_id": zero + 1, "charge": charge * 1.0, "primary": zero == 0}
    tracks = dict(zip(STATE, fit, strict=True))
    tracks |= {"track_id": zero + 3, "charge": charge.astype(np.int8), "status": zero + FITTED}
    tracks["covariance"] = np.tile(np.diag(SIGMA**2).ravel(), (n, 1))
    events = Events(
        "made up",
        np.arange(n),
        np.zeros(n),
        Collection(several, hits | truth),
        Collection(single, particles),
        Collection(single, tracks),
        Collection(several, {"hit_id": hit_id, "weight": each * 1.0}),
    )
    return events, pulls


def without_hit_truth(events):
    names = [name for name in events.hits.columns if not name.startswith("true_")]
    return replace(events, hits=events.hits.only(names))


def counts(rate):
    return rate.count, rate.total


@pytest.mark.parametrize("truth", [AT_HIT, FROM_VERTEX])
def test_pulls_are_the_errors_that_were_put_in(belle2, truth):
    events, pulls = one_track_events(300, bias=0.5)
    events = events if truth == AT_HIT else without_hit_truth(events)
    found = start_residuals(events, match_tracks(events), belle2)
    np.testing.assert_allclose(found.pull, pulls, atol=1e-3)
    evaluation = evaluate_events([events], belle2)
    assert evaluation.pull_truth == [truth]
    for name, expected in zip(PARAMETERS, pulls.T, strict=True):
        pull = evaluation.overall.pulls[name]
        assert (pull.mean, pull.width) == pytest.approx(
            (expected.mean(), expected.std(ddof=1)), abs=1e-3
        )


@pytest.mark.parametrize(
    ("radius", "arc", "clear"),
    [(500, 25, True), (500, 35, False), (155, 15, False), (45, 35, True), (0, 39, False)],
    ids=["a little gas", "much gas", "the chamber wall", "between layers", "the beam pipe"],
)
def test_vertex_truth_is_used_only_across_next_to_no_matter(belle2, radius, arc, clear):
    events, _ = one_track_events(20, radius, arc)
    figures = evaluate_events([without_hit_truth(events)], belle2).overall
    assert counts(figures.compared) == (20 * clear, 20)
    assert figures.resolutions["pt"].total == 20
    assert counts(evaluate_events([events], belle2).overall.compared) == (20, 20)


def test_truth_comes_from_the_first_hit_that_the_fit_kept(belle2):
    events, pulls = one_track_events(3, n_hits=4)
    events.hits["particle_id"][[0, 4]] = 0
    events.hits["true_x"][[0, 4]] = np.nan
    events.track_hits["weight"][0] = 1e-9
    events.hits["true_z"][9:] += 100  # later hits must play no part
    found = start_residuals(events, match_tracks(events), belle2)
    assert list(found.track) == [0, 2]
    np.testing.assert_allclose(found.pull, pulls[[0, 2]], atol=1e-3)


def test_denominators(belle2):
    events, _ = one_track_events(8, n_hits=40)
    hits = {name: column.reshape(8, 40) for name, column in events.hits.columns.items()}
    events.particles["primary"][1] = False
    hits["subdetector"][2] = PXD  # no particle to find, and a ghost
    hits["track_id"][3, :10] = 4  # a clone, with no fit
    hits["particle_id"][4, 1:] = 0  # a background track, and a lost particle
    events.tracks["charge"][5] *= -1
    events.tracks["status"][6], events.tracks["charge"][6] = DIVERGED, 0
    hits["track_id"][7, 19:] = -1  # not whole
    hits["subdetector"][7, 0] = PXD  # hit weight 39
    figures = evaluate_events([events], belle2).overall
    assert counts(figures.efficiency) == (5, 6)
    assert counts(figures.whole) == (2, 6)
    assert counts(figures.purity) == (6, 9)
    assert counts(figures.fakes) == (2, 9)
    assert counts(figures.clones) == (1, 7)
    assert counts(figures.unfitted) == (2, 9)
    assert counts(figures.charge_efficiency) == (4, 6)
    assert figures.hit_efficiency.value == pytest.approx((4 + 30 / 40 + 18 / 39) / 6)
    assert (figures.resolutions["pt"].total, figures.resolutions["pt_long"].total) == (6, 5)
    assert figures.resolutions["pt_long"].failed == 1


def test_pt_error_is_against_the_vertex_and_counts_failed_fits(belle2):
    events, _ = one_track_events(100, n_hits=40)
    error = np.arange(1, 101) * 1.5e-4 * (-1) ** np.arange(100)
    for name in ("px", "py"):
        events.tracks[name][:] = events.particles[name] * (1 + error)
    events.tracks["status"][:10] = DIVERGED
    figures = evaluate_events([events], belle2).overall
    assert 78 * 1.5e-4 <= figures.resolutions["pt_long"].value <= 78 * 1.5e-4 * 1.012
    assert counts(figures.long_within_1_percent) == (56, 100)


def test_bins_hold_what_a_histogram_does(belle2):
    events, _ = one_track_events(200, radius=np.linspace(1, 1099, 200))
    events.hits["track_id"][:100] = -1
    events.particles["pz"][:] = np.linspace(-3, 3, 200)
    truth, evaluation = events.particles, evaluate_events([replace(events, tracks=None)], belle2)
    pt = np.hypot(truth["px"], truth["py"])
    for name, values in (
        ("displacement", np.hypot(truth["vx"], truth["vy"])),
        ("pt", pt),
        ("polar_angle", np.degrees(np.arccos(truth["pz"] / np.hypot(pt, truth["pz"])))),
    ):
        for cell in evaluation.binned[name]:
            inside = (cell.low <= values) & (values < (cell.high or np.inf))
            assert counts(cell.figures.efficiency) == (inside[50:].sum(), inside.sum())
            assert cell.figures.purity.total == inside[50:].sum()


def test_batches_do_not_matter(belle2):
    events, _ = one_track_events(30)
    batches = [events.slice(0, 7), events.slice(7, 7), events.slice(7, 30)]
    one, many = (
        json.loads(
            json.dumps(evaluate_events(b, belle2).to_dict()),
            parse_float=lambda text: round(float(text), 7),
        )
        for b in ([events], batches)
    )
    assert one == many


def test_figures_that_do_not_exist_are_null(belle2):
    events, _ = one_track_events(2)
    empty = replace(events, hits=events.hits.take(np.zeros(0, int)), tracks=None)
    events.tracks["covariance"][:] = -1
    events.particles["vx"][0] = np.nan
    for batches in ([], [empty], [replace(events, tracks=None)], [events]):
        text = json.dumps(evaluate_events(batches, belle2).to_dict(), allow_nan=False)
        assert json.loads(text)["overall"]["pulls"]["u"]["width"] is None
    assert evaluate_events([empty], belle2).overall.efficiency.value is None


def test_memory_does_not_grow_with_the_input(belle2):
    def peak(n_batches):
        tracemalloc.start()
        evaluate_events((one_track_events(500)[0] for _ in range(n_batches)), belle2)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)  # compiles
    assert peak(22) - peak(2) < 8 * 20 * 500  # less than one number a track


def test_input_without_truth_is_refused(belle2):
    with pytest.raises(InputError, match="made up has no truth"):
        evaluate_events([replace(one_track_events(1)[0], particles=None)], belle2)


def test_true_groups_of_geant4_events_are_perfect(belle2, reference_data):
    folder = reference_data / "belle2" / "geant4"
    batches = (
        replace(events, hits=events.hits.with_columns(track_id=events.hits["particle_id"] - 1))
        for events in read_events(folder / "bbbar_low-hits.parquet", belle2, events=50)
    )
    figures = evaluate_events(batches, belle2).overall
    table = pq.read_table(folder / "bbbar_low-particles.parquet", filters=[("event_id", "<", 50)])
    primary = table["primary"].to_numpy()
    assert counts(figures.efficiency) == (primary.sum(), primary.sum())
    assert counts(figures.purity) == (len(primary), len(primary))
