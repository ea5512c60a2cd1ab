"""How good bat's predicted tracks are, and how a fit from them compares with one from tracing.

python benchmarks/bat_seeds.py HITS.parquet... [--model bat] [--events 400:700]
"""

import argparse
from dataclasses import replace

import numpy as np

from hitweave.cli.options import selection
from hitweave.detectors.detector import load_detector
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.evaluation.matching import match_tracks, track_column
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.finding.published.bat.finder import Bat
from hitweave.finding.published.bat.seeding import seeded_paths
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.formats.read import read_events
from hitweave.models.folder import load_model
from hitweave.physics.units import PION_MASS
from hitweave.pipeline.reconstruct import fit_tracks
from hitweave.training.gravnet.truth import prediction_figures


def fit_figures(fitted: Events) -> str:
    """Of the matched primaries. A fit that failed has an infinite error."""
    matching, particles = match_tracks(fitted), fitted.particles
    used = (matching.particles.track >= 0) & particles["primary"]
    rows = matching.tracks.row[matching.particles.track[used]]
    pt = np.hypot(*(track_column(fitted, rows, name) for name in ("px", "py")))
    error = abs(pt / np.hypot(particles["px"], particles["py"])[used] - 1)
    width = np.quantile(np.where(np.isnan(error), np.inf, error), 0.68, method="higher")
    charge = matching.particles.right_charge[used].mean()
    return f"68% pT error {width:.4f}, right charge {charge:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--model", default="bat")
    parser.add_argument("--events", default="400:700")
    options = parser.parse_args()
    detector, finder = load_detector("belle2"), Bat(load_model(options.model))
    medium = medium_of(detector, PION_MASS)
    for file in options.files:
        events = Events.concatenate(
            [*read_events(file, detector, events=selection(options.events))]
        )
        events = replace(events, hits=events.hits.take(measured_order(events.hits)))
        found = finder.tracks(events, detector)
        paths, seeded = seeded_paths(*found, events.hits, measurements_of(events, detector), medium)
        print(f"{file}: {prediction_figures(events, found)}, seeded {seeded.mean():.3f}")
        for name, start in (("network", paths), ("tracing", found.labels(len(events.hits)))):
            fitted = fit_tracks(events, start, detector, medium)
            overall = evaluate_events([fitted], detector).overall
            print(
                f"  from {name}: efficiency {overall.efficiency.value:.3f},"
                f" purity {overall.purity.value:.3f}, {fit_figures(fitted)}"
            )


if __name__ == "__main__":
    main()
