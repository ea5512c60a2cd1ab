"""Slow protons, the choice of species and its cost: python benchmarks/identification.py [FILE A:B]

Without a file it simulates protons among pions in Belle II. A track's pT is compared with the truth
where its particle was made, so the energy that it lost before its first hit counts too.
"""

import sys
from time import process_time

import numpy as np

import hitweave
from hitweave.detectors.detector import Detector, load_detector
from hitweave.evaluation.matching import MATCHED, match_tracks
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.hypotheses import SPECIES, likeliest_fit
from hitweave.execution import job
from hitweave.execution.inputs import open_inputs
from hitweave.fitting.extrapolate import extrapolate_tracks
from hitweave.formats.arrow import to_arrow
from hitweave.identification.likelihoods import SPECIES_MASSES
from hitweave.propagation.targets import Point
from hitweave.simulation.simulate import simulate_particles

EVENTS, REPEATS, SEED = 500, 5, 11
GUN = np.array([2212, -2212, 211, -211, 211, -211])
CODES = (11, 13, 211, 321, 2212, 1000010020)  # by `SPECIES`
SAMPLES = ((0.25, 0.5, True), (0.25, 0.3, True), (0.25, 0.5, False))  # pT, and whether primary


def gun(detector: Detector) -> Events:
    """pT from 0.25 to 0.5 GeV, and polar angles from 30 to 135 degrees."""
    rng, pdg = np.random.default_rng(SEED), np.tile(GUN, EVENTS)
    pt, phi, cosine = rng.uniform((0.25, 0, -0.71), (0.5, 2 * np.pi, 0.87), (len(pdg), 3)).T
    columns = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pdg": pdg}
    columns |= {"pz": pt * cosine / np.sqrt(1 - cosine**2)}
    columns |= dict.fromkeys(("vx", "vy", "vz"), np.zeros(len(pdg)))
    particles = Collection(len(GUN) * np.arange(EVENTS + 1), columns)
    return simulate_particles(detector, particles, seed=SEED, background=1.0)


def matched(events: Events) -> tuple[Collection, dict[str, Array]]:
    """The tracks that `evaluate` matches, and their particles."""
    found = match_tracks(events).tracks
    good = np.flatnonzero((found.verdict == MATCHED) & (events.tracks["charge"][found.row] != 0))
    own = events.particles.columns.items()
    return events.tracks.take(found.row[good]), {k: v[found.particle[good]] for k, v in own}


def report(events: Events, detector: Detector) -> None:
    tracks, true = matched(events)
    vertex = Point(np.c_[true["vx"], true["vy"], true["vz"]])
    pt, likeliest = np.hypot(true["px"], true["py"]), likeliest_fit(tracks)
    for name, fit in (("as pions", tracks), ("likeliest", likeliest)):
        there = extrapolate_tracks(fit, detector, vertex)
        error = 100 * (np.hypot(there["px"], there["py"]) / pt - 1)
        protons = (abs(true["pdg"]) == 2212) & np.isfinite(error)
        for low, high, primary in SAMPLES:
            own = error[protons & (pt > low) & (pt < high) & (true["primary"] == primary)]
            if not len(own):
                continue
            below, median, above = np.percentile(own, [15.87, 50, 84.13])
            width = (above - below) / 2
            print(
                f"{len(own)} {'primary' if primary else 'secondary'} protons of {low}-{high} GeV,"
                f" {name}: median pT error {median:+.2f}"
                f" +- {1.25 * width / np.sqrt(len(own)):.2f}%, width {width:.1f}%"
            )
    print("Below 0.6 GeV, the share of each species (rows) whose likeliest fit is", *SPECIES)
    slow = np.hypot(pt, true["pz"]) < 0.6
    for name, code in zip(SPECIES, CODES, strict=True):
        if len(masses := likeliest["mass"][slow & (abs(true["pdg"]) == code)]):
            shares = (masses[:, None] == SPECIES_MASSES).mean(axis=0)
            print(f"{name:9} {len(masses):5}", *(f"{share:.3f}" for share in shares))


def cost(source: object, events: range | None) -> None:
    seconds, with_dedx = np.zeros((REPEATS, 2)), job.dedx_of_run
    for repeat in range(REPEATS):
        for k, job.dedx_of_run in enumerate((with_dedx, lambda *_: None)):
            start = process_time()
            hitweave.reconstruct(source, events=events)
            seconds[repeat, k] = process_time() - start
    on, off = seconds.min(axis=0)
    print(f"{on:.2f} s with dE/dx and {off:.2f} s without: {100 * (on / off - 1):+.1f}%")


if __name__ == "__main__":
    belle2 = load_detector("belle2")
    source = sys.argv[1] if len(sys.argv) > 1 else to_arrow(gun(belle2))
    wanted = range(*map(int, sys.argv[2].split(":"))) if len(sys.argv) > 2 else None
    opened = open_inputs(hitweave.reconstruct(source, events=wanted), None, None)
    report(Events.concatenate(list(opened.batches(None))), opened.detector)
    cost(source, wanted)
