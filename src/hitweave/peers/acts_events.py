"""TrackML-format events with other people's physics: Pythia 8, then ACTS's Fatras.

Only the smearing and the noise are made here. `docs/benchmarks.md` says what the events lack.
"""

from collections.abc import Iterator

import acts.examples as ex
import numpy as np
import pandas as pd
import pythia8mc
from numpy.random import Generator

from hitweave.evaluation.weights import trackml_weights
from hitweave.events.collection import Array
from hitweave.peers.acts_detector import (
    BARCODE,
    FIELD,
    MODULE_KEY,
    MOMENTUM,
    PARTICLE_COLUMNS,
    POSITION,
    QUIET,
    GenericDetector,
    particle_reader,
    sequencer,
)

_NOISE_FRACTION = 0.1
_MIN_PT, _MAX_ETA = 0.15, 4.0
_VERTEX_SIGMA = (0.015, 0.015, 55.0)


def pileup_events(
    detector: GenericDetector, pileup: float, seed: int
) -> Iterator[dict[str, pd.DataFrame]]:
    """Without end: each event's tables, by the names "hits", "truth" and "particles"."""
    rng = np.random.default_rng(seed)
    for generated in top_pairs(pileup, rng):
        yield event_of(detector, generated, rng)


def event_of(
    detector: GenericDetector, generated: pd.DataFrame, rng: Generator
) -> dict[str, pd.DataFrame]:
    """From a table of `PARTICLE_COLUMNS`. Electrons radiate."""
    particles, crossings = _run_fatras(detector, generated, int(rng.integers(2**31)))
    return _to_trackml(detector, particles, crossings, rng)


def _run_fatras(
    detector: GenericDetector, generated: pd.DataFrame, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """ACTS's tables of particles and of their crossings."""
    scratch = detector.scratch
    steps, folder = sequencer(scratch), str(scratch)
    steps.addReader(particle_reader(generated, scratch))
    steps.addAlgorithm(
        ex.FatrasSimulation(  # scattering and energy loss are on by default
            level=QUIET,
            inputParticles="generated",
            outputParticles="particles",
            outputSimHits="hits",
            randomNumbers=ex.RandomNumbers(seed=seed),
            trackingGeometry=detector.geometry,
            magneticField=FIELD,
            pMin=0.05,  # the default would drop everything below 0.5 GeV
        )
    )
    steps.addWriter(
        ex.CsvParticleWriter(
            level=QUIET, inputParticles="particles", outputDir=folder, outputStem="particles"
        )
    )
    steps.addWriter(
        ex.CsvSimHitWriter(level=QUIET, inputSimHits="hits", outputDir=folder, outputStem="hits")
    )
    steps.run()
    prefix = scratch / "event000000000"
    return pd.read_csv(f"{prefix}-particles.csv"), pd.read_csv(f"{prefix}-hits.csv")


def _to_trackml(
    detector: GenericDetector, particles: pd.DataFrame, crossings: pd.DataFrame, rng: Generator
) -> dict[str, pd.DataFrame]:
    """Smear Fatras's crossings, add noise, and lay the event out as TrackML's three tables."""
    true_position, true_momentum = ["tx", "ty", "tz"], ["tpx", "tpy", "tpz"]
    struck = pd.Index(detector.modules.geometry_id).get_indexer(crossings.geometry_id)
    error = np.einsum("na,nax->nx", rng.normal(0, detector.sigma[struck]), detector.axes[struck])
    signal = crossings[true_position + true_momentum].assign(particle_id=_particle_ids(crossings))
    signal[["x", "y", "z"]] = signal[true_position].to_numpy() + error
    noisy, position = _draw_noise(detector, struck, rng)
    noise = pd.DataFrame(np.tile(position, 2), columns=["x", "y", "z", *true_position])
    noise = noise.assign(particle_id=0, **dict.fromkeys(true_momentum, 0.0))

    module = np.concatenate([struck, noisy])
    order = np.lexsort((rng.random(len(module)), module))
    rows = pd.concat([signal, noise]).iloc[order].reset_index(drop=True).round(4)
    rows[MODULE_KEY] = detector.modules[MODULE_KEY].to_numpy()[module[order]]
    rows["hit_id"] = rows.index + 1

    particles = particles.assign(particle_id=_particle_ids(particles), q=particles.q.astype(int))
    kept = ["particle_id", "particle_type", *POSITION, *MOMENTUM, "q"]
    particles = particles.loc[particles.q != 0, kept].sort_values("particle_id").round(5)
    counts = rows.particle_id.value_counts()
    particles["nhits"] = counts.reindex(particles.particle_id, fill_value=0).to_numpy()
    truth = rows[["hit_id", "particle_id", *true_position, *true_momentum]]
    return {
        "hits": rows[["hit_id", "x", "y", "z", *MODULE_KEY]],
        "truth": truth.assign(weight=_hit_weights(truth, particles).round(10)),
        "particles": particles,
    }


def _particle_ids(table: pd.DataFrame) -> Array:
    """Pack ACTS's barcode into TrackML's 64-bit layout."""
    vertex, _, number, generation, child = table[BARCODE].to_numpy(np.int64).T
    return vertex << 52 | number << 36 | generation << 24 | child << 12


def _draw_noise(detector: GenericDetector, struck: Array, rng: Generator) -> tuple[Array, Array]:
    """Modules and positions of noise hits: layers as busy as the signal, uniform in area within."""
    narrow, wide, length = detector.half_size.T
    modules = detector.modules.assign(
        area=(narrow + wide) * length, signal=np.bincount(struck, minlength=len(length))
    )
    layers = modules.groupby(MODULE_KEY[:2])
    rate = modules.area / layers.area.transform("sum") * layers.signal.transform("sum")
    module = np.repeat(modules.index, rng.poisson(rate * _NOISE_FRACTION / (1 - _NOISE_FRACTION)))
    narrow, wide, length = detector.half_size[module].T
    along, across = rng.uniform(-1, 1, (2, len(module)))
    width = narrow + (wide - narrow) * (along + 1) / 2
    local = np.column_stack([across * width, along * length])
    return module, detector.centre[module] + np.einsum("na,nax->nx", local, detector.axes[module])


def _hit_weights(truth: pd.DataFrame, particles: pd.DataFrame) -> Array:
    primaries = particles[(particles.particle_id.to_numpy() >> 24) & 0xFFF == 0]
    rows = truth.reset_index().merge(primaries, on="particle_id")
    columns = (rows.particle_id, (rows.tz - rows.vz).abs(), np.hypot(rows.px, rows.py))
    weights = np.zeros(len(truth))
    weights[rows["index"]] = trackml_weights(*map(np.asarray, columns))
    return weights / weights.sum()


def top_pairs(pileup: float, rng: Generator) -> Iterator[pd.DataFrame]:
    """Without end: the charged particles of a top pair and about `pileup` soft collisions."""
    top = _start(["Top:gg2ttbar = on", "Top:qqbar2ttbar = on"], rng)
    soft = _start(["SoftQCD:all = on"], rng)
    while True:
        yield _collide([top] + [soft] * rng.poisson(pileup), rng)


def _start(processes: list[str], rng: Generator) -> pythia8mc.Pythia:
    pythia = pythia8mc.Pythia("", False)
    seed = ["Random:setSeed = on", f"Random:seed = {rng.integers(1, 9 * 10**8)}"]
    settings = ["Print:quiet = on", "Beams:eCM = 14000", *seed, *processes]
    if not (all(pythia.readString(line) for line in settings) and pythia.init()):
        raise RuntimeError(f"Pythia rejected {processes}.")
    return pythia


def _collide(sources: list[pythia8mc.Pythia], rng: Generator) -> pd.DataFrame:
    rows = []
    for vertex, pythia in enumerate(sources, 1):
        while not pythia.next():
            pass
        x, y, z = rng.normal(0, _VERTEX_SIGMA)
        charged = [p for p in pythia.event if p.isFinal() and p.isCharged()]
        for number, p in enumerate(charged, 1):
            if p.pT() > _MIN_PT and abs(p.eta()) < _MAX_ETA:
                start = (x + p.xProd(), y + p.yProd(), z + p.zProd(), p.tProd())
                motion = (p.px(), p.py(), p.pz(), p.m(), p.charge())
                rows.append((vertex, 0, number, 0, 0, p.id(), 0, *start, *motion))
    return pd.DataFrame(rows, columns=PARTICLE_COLUMNS)
