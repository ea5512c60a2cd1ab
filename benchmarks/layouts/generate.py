"""Simulate the events of a layout, and write its files."""

import json
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from .hits import components, count_within, measurement_table
from .kinds import KINDS, Layout
from .silicon import silicon_hits
from .sources import secondaries
from .transport import KAON, MUON, PION, PROTON, Array, Paths, transport, transverse
from .wires import wire_hits

PDG_OF_POSITIVE = {MUON: -13, PION: 211, KAON: 321, PROTON: 2212}
IN_TIME = 12.5  # ns; a primary that starts further from 0 is of another crossing
UPRIGHT = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


def simulate(rng: Generator, layout: Layout) -> tuple[Array, Array]:
    """Hits and particles. A hit's `particle` is its particle's row plus 1, or 0 for noise."""
    shells = [*(layer.shell for layer in layout.layers), *layout.passive]
    particles, n_events = layout.particles.copy(), layout.particles["event"].max() + 1
    particles["particle"] = 1 + np.arange(len(particles))
    paths = transport(rng, particles, shells, layout.field)
    born = secondaries(rng, paths.end[paths.interacted])
    if len(born):
        born["particle"] = 1 + len(particles) + np.arange(len(born))
        later = transport(rng, born, shells, layout.field)
        paths = Paths(*map(np.concatenate, zip(paths, later, strict=True)))
        particles = np.concatenate([particles, born])

    parts = []
    for i, layer in enumerate(layout.layers):
        own = Paths(*(column[paths.shell == i] for column in paths))
        parts.append(silicon_hits(rng, layer, own, layout.field, n_events, layout.noise))
        parts[-1]["layer"] = i + 1
    parts += [wire_hits(rng, w, layout.drift, paths, layout.field, n_events) for w in layout.wires]
    hits = np.concatenate(parts)
    hits["sigma_t"] = layout.sigma_t or np.nan
    hits["time"] += hits["sigma_t"] * rng.normal(size=len(hits))
    return hits[np.lexsort([rng.random(len(hits)), hits["event"]])], particles


def counted(layout: Layout, hits: Array, particles: Array) -> Array:
    size = len(particles) + 1
    in_silicon = np.unique(hits[["particle", "layer"]][hits["layer"] > 0])
    return (
        (particles["p"] * abs(transverse(particles["direction"])) >= layout.counted.pt)
        & (np.bincount(hits["particle"], minlength=size)[1:] >= layout.counted.hits)
        & (np.bincount(in_silicon["particle"], minlength=size)[1:] >= layout.counted.silicon_layers)
        & ((abs(particles["time"]) < IN_TIME) | (layout.sigma_t is None))
    )


def generate(kind: str, seed: int) -> tuple[pa.Table, pa.Table, dict]:
    """The hits, the particles that left any, and a summary with the field and who counts."""
    rng = np.random.default_rng([seed, zlib.crc32(kind.encode())])
    layout = KINDS[kind](rng)
    hits, particles = simulate(rng, layout)
    if layout.spoil:
        layout.spoil(rng, hits)
        hits["particle"] = 0
    counts = counted(layout, hits, particles)
    if layout.upright:
        for name in ("position", "u", "v"):
            hits[name] = hits[name] @ UPRIGHT
        for name in ("position", "direction"):
            particles[name] = particles[name] @ UPRIGHT

    rows = np.flatnonzero(np.isin(particles["particle"], hits["particle"]))
    rows = rows[np.argsort(particles["event"][rows], kind="stable")]
    particle_id, listed = np.zeros(len(particles) + 1, int), particles[rows]
    particle_id[rows + 1] = 1 + count_within(listed["event"])
    pdg = sum(code * (listed["mass"] == mass) for mass, code in PDG_OF_POSITIVE.items())
    truth = {
        "event_id": listed["event"],
        "particle_id": particle_id[rows + 1],
        "pdg": pdg * listed["charge"],
        "charge": listed["charge"],
        **components("v", listed["position"]),
        **components("p", listed["direction"] * listed["p"][:, None]),
        "primary": listed["primary"],
        "counts": counts[rows],
    }
    summary = {
        "kind": kind,
        "seed": seed,
        "field": layout.field,
        "events": len(np.unique(hits["event"])),
        "hits": len(hits),
        "counted": int(counts[rows].sum()),
        "counted_from": layout.counted._asdict(),
    }
    table = measurement_table(hits, particle_id[hits["particle"]], layout.omit)
    return table, pa.table(truth), summary


def write(kind: str, seed: int, folder: Path) -> dict:
    """Write KIND-hits.parquet, KIND-particles.parquet and KIND.json, and return the last."""
    hits, particles, summary = generate(kind, seed)
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(hits, folder / f"{kind}-hits.parquet")
    pq.write_table(particles, folder / f"{kind}-particles.parquet")
    (folder / f"{kind}.json").write_text(json.dumps(summary, indent=2) + "\n")
    return summary
