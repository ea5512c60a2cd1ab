"""Electrons of 10 GeV beside ACTS's Gaussian sum fit: python benchmarks/electrons.py TABLE.json

The table is the Bethe-Heitler approximation that ACTS's fit needs. Fatras makes the electrons in
ACTS's generic detector, and both fits get their true hits. ACTS starts from the true parameters.
Our time holds the ordering of the hits, the seed, the fit and the way to the perigee.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd

from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.execution.inputs import open_inputs
from hitweave.fitting.perigee import at_perigee
from hitweave.peers.acts_detector import PARTICLE_COLUMNS, GenericDetector
from hitweave.peers.acts_events import event_of
from hitweave.peers.acts_fit import fit_electrons
from hitweave.physics.units import ELECTRON_MASS
from hitweave.pipeline.reconstruct import Reconstruction

ELECTRONS, PT, MOST_ETA, FEWEST_HITS = 6000, 10.0, 2.5, 7
REPEATS, SEED = 3, 2


def electrons(rng: np.random.Generator) -> pd.DataFrame:
    phi, eta = rng.uniform((-np.pi, -MOST_ETA), (np.pi, MOST_ETA), (ELECTRONS, 2)).T
    charge = rng.choice([-1, 1], ELECTRONS)
    columns = {"px": PT * np.cos(phi), "py": PT * np.sin(phi), "pz": PT * np.sinh(eta)}
    columns |= {"particle_id_pv": 1, "particle_id_part": 1 + np.arange(ELECTRONS)}
    columns |= {"particle_type": -11 * charge, "q": charge, "m": ELECTRON_MASS}
    return pd.DataFrame(columns).reindex(columns=PARTICLE_COLUMNS, fill_value=0)


def sample(acts: GenericDetector, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The hits of the electrons that have enough, each with its `group`; and those electrons."""
    rng = np.random.default_rng(seed)
    event = event_of(acts, electrons(rng), rng)
    particles = event["particles"].query(f"nhits >= {FEWEST_HITS}")
    particles = particles[np.isclose(np.hypot(particles.px, particles.py), PT, rtol=1e-4)]
    group = pd.Index(particles.particle_id).get_indexer(event["truth"].particle_id)
    return event["hits"].assign(group=group)[group >= 0], particles.rename(columns={"q": "charge"})


def ours(hits: pd.DataFrame, mass: str) -> tuple[Array, float]:
    opened = open_inputs(hits[["hit_id", *"xyz"]].assign(event_id=0), "trackml", None, field=2.0)
    event: Events = next(opened.batches(None))
    groups = hits.set_index("hit_id").group[event.hits["hit_id"]].to_numpy()
    fit, seconds = Reconstruction(load_detector("trackml", field=2.0), None, mass), []
    for _ in range(1 + REPEATS):
        start = process_time()
        there = at_perigee(fit(event, groups).tracks, fit.detector)
        seconds.append(process_time() - start)
    return np.hypot(there["px"], there["py"]), min(seconds)


def report(name: str, pt: Array, seconds: float) -> None:
    """A fit that failed counts as infinitely wrong."""
    error = 100 * (pt / PT - 1)
    sizes = np.quantile(np.nan_to_num(np.abs(error), nan=np.inf), [0.6827, 0.9], method="lower")
    print(
        f"{name:24} median {np.nanmedian(error):+5.1f}%, 68% within {sizes[0]:4.1f}%, 90% within"
        f" {sizes[1]:4.1f}%, {np.isnan(pt).sum()} failed, {1e6 * seconds / len(pt):.0f} us a track"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        acts = GenericDetector(Path(folder))
        hits, particles = sample(acts, SEED)
        print(f"{len(particles)} electrons of {len(hits) / len(particles):.1f} hits")
        given = acts.measurements(hits), hits.group.to_numpy(), dict(particles.reset_index())
        report("hitweave, as pions", *ours(hits, "pion"))
        report("hitweave, GSF", *ours(hits, "electron"))
        for components in (4, 12):
            pt, seconds = fit_electrons(acts, *given, Path(sys.argv[1]), components)
            report(f"ACTS, {components} components", pt, seconds)
