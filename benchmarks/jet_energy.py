"""The jet energy resolution of particle flow on quark pairs, beside its floor.

    python benchmarks/jet_energy.py NAME-hits.parquet flow flow-rules [--events 0:100] [--dead 0.05]

The resolution is sqrt(2) RMS90 / mean90 of the visible energy over the true one, for events whose
quarks (generator status 3) have |cos theta| < 0.7. Errors are from a bootstrap of the events, and
each model's difference from the first is paired. A model may also be a file that is reconstructed.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector, load_detector
from hitweave.evaluation.flow import evaluate_flow
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.flow import ECAL, HCAL
from hitweave.events.indexing import pick
from hitweave.flow.families import stable_particles
from hitweave.flow.targets import with_targets
from hitweave.formats.read import read_events
from hitweave.formats.rows import find_rows
from hitweave.pipeline.flow import FlowReconstruction

QUARK, CENTRAL, RESAMPLES = 3, 0.7, 400
PATCH = 0.02  # radians: the side of a dead patch, about 45 mm at the ECAL
LAYERS = 64


def rms90(values: Array) -> tuple[float, float]:
    """The mean and RMS of the 90% of neighbouring values that have the least RMS."""
    runs = np.lib.stride_tricks.sliding_window_view(np.sort(values), int(0.9 * len(values)))
    narrowest = runs[runs.std(axis=1).argmin()]
    return narrowest.mean(), narrowest.std()


def resolution(response: Array) -> float:
    mean, rms = rms90(response)
    return np.sqrt(2) * rms / mean


def per_event(rows: Collection, values: Array) -> Array:
    return np.bincount(rows.group, values, len(rows.counts))


def truth_of(raw: Events) -> Array:
    """Each event's visible energy, its collision's energy, and whether its quarks are central."""
    rows = raw.flow["generated"]
    p = np.sqrt(rows["px"] ** 2 + rows["py"] ** 2 + rows["pz"] ** 2)
    energy, quark = np.hypot(p, rows["mass"]), rows["generator_status"] == QUARK
    forward = quark & (np.abs(rows["pz"]) >= CENTRAL * p)
    sums = (energy * stable_particles(rows), energy * quark, forward)
    visible, collision, n_forward = (per_event(rows, values) for values in sums)
    return np.stack([visible, collision, n_forward == 0])


def ideal_sums(events: Events) -> Array:
    """For each event: the energy of tracked targets, then the other targets' cells by kind."""
    targets, cells = events.flow["targets"], events.flow["cells"]
    tracked = targets["track_weight"] > 0
    own = find_rows(
        cells.group, cells["particle_number"], targets.group, targets["particle_number"]
    )
    neutral = pick(~tracked, own, False) * cells["energy"]
    is_photon = pick(np.isin(targets["pdg"], (22, 11)), own, False)
    kinds = [is_photon, *(~is_photon & (cells["subdetector"] == k) for k in (ECAL, HCAL))]
    sums = [per_event(cells, neutral * kind) for kind in kinds]
    return np.stack([per_event(targets, targets["energy"] * tracked), *sums])


def floor_energy(batches: list[Events], visible: Array) -> Array:
    """With exact tracks, every cell given to its true particle, and the three best scales."""
    sums, weight = np.concatenate([*map(ideal_sums, batches)], axis=1), 1 / np.sqrt(visible)
    scales = np.linalg.lstsq((sums[1:] * weight).T, (visible - sums[0]) * weight)[0]
    return sums[0] + scales @ sums[1:]


def with_dead_patches(events: Events, fraction: float, by_layer: bool) -> Events:
    """Without the cells in the same patches of every event: one layer deep, or a whole section."""
    cells = events.flow["cells"]
    x, y, z = (cells[axis] for axis in "xyz")
    angles = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) + np.pi
    depth = 3 * (cells["readout_layer"] % LAYERS) * by_layer + cells["subdetector"]
    shape = (3 * LAYERS, int(np.pi / PATCH) + 1, int(2 * np.pi / PATCH) + 1)
    dead = np.random.default_rng(0).random(shape, np.float32) < fraction
    lost = dead[depth, *((angle / PATCH).astype(int) for angle in angles)]
    return events.with_flow(cells=cells.take(np.flatnonzero(~lost)))


def reconstructed(
    model: str, batches: list[Events], detector: Detector
) -> tuple[list[Events], float]:
    if Path(model).is_file():
        return list(read_events(model, detector)), np.nan
    reconstruction = FlowReconstruction(detector, model)
    reconstruction(batches[0].slice(0, 1))
    start = time.process_time()
    return [*map(reconstruction, batches)], time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hits")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--detector", default="cld")
    parser.add_argument("--events", type=lambda text: range(*map(int, text.split(":"))))
    parser.add_argument("--dead", type=float, help="also run the first model with dead cells")
    parser.add_argument("--all-angles", action="store_true", help="count every event as central")
    options = parser.parse_args()
    detector = load_detector(options.detector)
    raw = list(read_events(options.hits, detector, events=options.events))
    batches = [*map(with_targets, raw)]
    visible, collision, central = np.concatenate([*map(truth_of, raw)], axis=1)
    central = (central > 0) | options.all_angles
    energies, notes = {"floor": floor_energy(batches, visible)}, {}
    first = options.models[0]
    runs = {model: (model, batches) for model in options.models}
    for name, by_layer in (("dead patches", True), ("dead towers", False)) if options.dead else ():
        runs[name] = first, [with_dead_patches(one, options.dead, by_layer) for one in batches]
        energies[f"floor, {name}"] = floor_energy(runs[name][1], visible)
    for name, (model, inputs) in runs.items():
        found, seconds = reconstructed(model, inputs, detector)
        particles = [events.flow["candidates"] for events in found]
        energies[name] = np.concatenate([per_event(rows, rows["energy"]) for rows in particles])
        f1 = evaluate_flow(found).candidates.particles.f1.value
        charged = sum(np.count_nonzero(rows["charge"]) for rows in particles)
        notes[name] = f"F1 {f1:.3f}, {charged} charged, {1e3 * seconds / len(visible):.1f} ms"

    n = np.count_nonzero(central)
    draws = np.random.default_rng(0).integers(n, size=(RESAMPLES, n))
    responses = {name: (energy / visible)[central] for name, energy in energies.items()}
    spread = {name: np.array([*map(resolution, r[draws])]) for name, r in responses.items()}
    thirds = np.array_split(np.argsort(collision[central]), 3)
    print(f"{n} central events of {len(visible)}; mean responses are by thirds of the energies")
    for name, response in responses.items():
        change = resolution(response) - resolution(responses[first])
        print(
            f"{name:24} {resolution(response):.2%} +- {spread[name].std():.2%},"
            f" {change:+.2%} +- {(spread[name] - spread[first]).std():.2%} from {first}; response",
            *(f"{rms90(response[third])[0]:.3f}" for third in thirds),
            notes.get(name, ""),
        )


if __name__ == "__main__":
    main()
