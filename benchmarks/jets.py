"""Time the jet algorithms against FastJet on the same events: python benchmarks/jets.py."""

from collections.abc import Callable
from functools import partial
from time import process_time

import awkward as ak
import fastjet
import numpy as np

from hitweave.flow.jet_definition import JetDefinition
from hitweave.flow.jets import cluster

PARTICLES, REPEATS = 40_000, 3
PEERS = {
    "durham,n_jets=2": (fastjet.ee_kt_algorithm,),
    "ee-anti-kt": (fastjet.ee_genkt_algorithm, 0.4, -1.0),
    "anti-kt": (fastjet.antikt_algorithm, 0.4),
    "kt": (fastjet.kt_algorithm, 0.4),
}


def momenta(n: int, is_ee: bool) -> np.ndarray:
    """Massless particles, isotropic or else flat in rapidity."""
    rng = np.random.default_rng(1)
    pt, phi = rng.lognormal(0, 1, n), rng.uniform(-np.pi, np.pi, n)
    eta = np.arctanh(rng.uniform(-1, 1, n)) if is_ee else rng.uniform(-4, 4, n)
    return pt[:, None] * np.column_stack([np.cos(phi), np.sin(phi), np.sinh(eta), np.cosh(eta)])


def seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        start = process_time()
        work()
        return process_time() - start

    return min(once() for _ in range(REPEATS))


if __name__ == "__main__":
    print("Microseconds an event. FastJet's side only clusters, and extracts no jets.")
    for text, peer in PEERS.items():
        ours = JetDefinition.parse(text)
        for size in (20, 100, 1000) if ours.is_ee else (20, 100, 1000, 10_000):
            vectors, offsets = momenta(PARTICLES, ours.is_ee), np.arange(0, PARTICLES + 1, size)
            rows = ak.zip(dict(zip(("px", "py", "pz", "E"), vectors.T.copy(), strict=True)))
            lists = ak.unflatten(rows, np.diff(offsets))
            sides = (
                partial(cluster, vectors, offsets, ours),
                partial(fastjet.ClusterSequence, lists, fastjet._swig.JetDefinition(*peer)),
            )
            mine, theirs = (1e6 * seconds(side) * size / PARTICLES for side in sides)
            print(f"{text:16}{size:6} particles: hitweave {mine:8.1f}, FastJet {theirs:8.1f}")
