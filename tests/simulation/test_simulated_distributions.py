"""The simulator against events that it did not make. Run with -s to see the figures."""

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.stats import ks_2samp

from hitweave.events.collection import Collection, offsets_of
from hitweave.events.schema import CDC, SVD
from hitweave.simulation.response import Response
from hitweave.simulation.simulate import simulate_events, simulate_particles


def geant4(reference_data, name, kind):
    """Events 0-399, which are those that the simulator was tuned on."""
    path = reference_data / "belle2" / "geant4" / f"{name}-{kind}.parquet"
    table = pq.read_table(path, filters=[("event_id", "<", 400)]).sort_by("event_id")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    if kind == "hits":
        columns["subdetector"] = np.where(columns["subdetector"] == "cdc", CDC, SVD)
    return Collection(offsets_of(np.bincount(columns["event_id"], minlength=400)), columns)


def part(hits, subdetector, signal):
    chosen = (hits["subdetector"] == subdetector) & ((hits["particle_id"] > 0) == signal)
    return hits.take(np.flatnonzero(chosen))


def cluster_sizes(hits, layers):
    """Of groups of touching cells within a superlayer."""
    layer = layers[hits["layer"]]
    half_cells = 2 * hits["wire"] + np.round(layer["phi_offset"] * layer["n_wires"] / np.pi)
    row = hits.group * 100 + hits["layer"] + layer["superlayer"]  # a gap between superlayers
    keys = np.sort(row * 1024 + half_cells)
    neighbours = keys[:, None] + [2, 1023, 1025]
    found = np.minimum(np.searchsorted(keys, neighbours), len(keys) - 1)
    touch = keys[found] == neighbours
    links = (np.ones(touch.sum()), (np.nonzero(touch)[0], found[touch]))
    return np.bincount(connected_components(coo_matrix(links, shape=(len(keys),) * 2))[1])


def gap(label, ours, theirs):
    """The largest difference between two cumulative distributions."""
    distance = ks_2samp(ours, theirs, method="asymp").statistic
    print(f"{label}: medians {np.median(ours):.4g} and {np.median(theirs):.4g}, gap {distance:.3f}")
    return distance


@pytest.mark.parametrize(
    ("name", "generator", "level"),
    [
        ("displaced_low", "displaced", 1),
        ("displaced_high", "displaced", 4),
        ("bbbar_low", "bbbar", 1),
    ],
)
def test_hits_resemble_geant4(reference_data, belle2, name, generator, level):
    if generator == "bbbar":
        pytest.importorskip("pythia8mc")
    simulated = simulate_events(belle2, generator, events=range(400), background=level).hits
    reference = geant4(reference_data, name, "hits")
    for subdetector, columns, shape in (
        (CDC, ("layer", "tdc", "adc", "tot"), 0.07),
        (SVD, ("charge_u", "charge_v", "snr_u", "snr_v", "time_u"), 0.2),
    ):
        for signal in (True, False):
            ours, theirs = (part(hits, subdetector, signal) for hits in (simulated, reference))
            label = f"{name} subdetector {subdetector} {'signal' if signal else 'background'}"
            print(f"{label}: {ours.counts.mean():.1f} and {theirs.counts.mean():.1f} hits an event")
            if subdetector == CDC:
                assert ours.counts.mean() == pytest.approx(theirs.counts.mean(), rel=0.15)
            for column in columns:
                assert gap(f"  {column}", ours[column], theirs[column]) < shape
    # Points are counted together, as the sample gives a curler the ghosts between its own turns.
    points = [np.sum(h["subdetector"] == SVD) / len(h.counts) for h in (simulated, reference)]
    assert points[0] == pytest.approx(points[1], rel=0.25)
    sizes = [cluster_sizes(part(h, CDC, False), belle2.wire_layers) for h in (simulated, reference)]
    assert gap("  cluster size", *sizes) < 0.07


def test_displaced_pairs_resemble_geant4(reference_data, belle2):
    def features(particles):
        vertex, momentum = (np.array([particles[k + axis] for axis in "xyz"]) for k in "vp")
        distance, total = np.linalg.norm(vertex, axis=0), np.linalg.norm(momentum, axis=0)
        opening = (vertex * momentum).sum(axis=0) / (distance * total)
        return distance, vertex[2] / distance, total, opening

    ours = simulate_events(belle2, events=range(600), background=0).particles
    theirs = geant4(reference_data, "displaced_low", "particles")
    for pair in zip(features(ours), features(theirs), strict=True):
        assert gap("pairs", *pair) < 0.06


def test_stiff_muons_fire_the_cells_that_they_fire_in_geant4(reference_data, belle2):
    particles = geant4(reference_data, "displaced_low", "particles")
    stiff = particles.take(np.flatnonzero(np.hypot(particles["px"], particles["py"]) > 2))
    ours = simulate_particles(belle2, stiff, response=Response(wire_efficiency=1.0)).hits

    def cells(hits):
        hits = part(hits, CDC, True)
        particle = hits.group * 100 + hits["particle_id"]
        keep = np.isin(particle, stiff.group * 100 + stiff["particle_id"])
        return ((particle * 100 + hits["layer"]) * 1000 + hits["wire"])[keep]

    ours, theirs = cells(ours), cells(geant4(reference_data, "displaced_low", "hits"))
    print(f"shared cells: {np.isin(theirs, ours).mean():.3f} of Geant4's")
    assert np.isin(theirs, ours).mean() > 0.97
    assert np.isin(ours, theirs).mean() > 0.88  # its dead wires and background take the rest


def test_varied_events_span_basf2(reference_data, belle2):
    table = pyarrow.csv.read_csv(reference_data / "belle2" / "basf2_cdchits.csv")
    signal = table["objidx"].to_numpy() > 0
    simulated = simulate_events(belle2, "prompt", events=range(300), vary=True).hits
    for is_signal in (True, False):
        hits = part(simulated, CDC, is_signal)
        for column in ("adc", "tdc"):
            theirs = table[f"cdchit_{column}"].to_numpy()[signal == is_signal]
            assert gap(f"basf2 signal={is_signal} {column}", hits[column], theirs) < 0.2
            events = [v for v in np.split(hits[column], hits.offsets[1:-1]) if len(v) > 100]
            quartiles = [np.percentile(values, [25, 50, 75]) for values in events]
            low, high = np.percentile(quartiles, [1, 99], axis=0)
            expected = np.percentile(theirs, [25, 50, 75])
            assert np.all((low <= expected) & (expected <= high))
