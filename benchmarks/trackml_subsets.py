"""Score finders on random subsets of the particles of TrackML events, and on a whole event.

    python benchmarks/trackml_subsets.py FOLDER --model enccla --model encreg [--whole]

As in the published reduced sets, a subset has no noise hits. The whole event keeps its own.
"""

import argparse
from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import load_detector
from hitweave.events.events import Events
from hitweave.formats.read import read_events
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.studies.measure import mean_score, timed
from hitweave.studies.search.ladder import numbered
from hitweave.training.learned.samples import ParticlePool
from hitweave.training.samples import labelled

SIZES = ((10, 50), (200, 500))


def subsets(events: Events, tracks: tuple[int, int]) -> Events:
    random, events = np.random.default_rng(0), labelled(events)
    signal = events.hits.take(np.flatnonzero(events.hits["particle_id"] > 0))
    return numbered(ParticlePool(replace(events, hits=signal), random).cut(random, tracks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--model", action="append", required=True)
    parser.add_argument("--whole", action="store_true", help="score the first whole event too")
    options = parser.parse_args()
    detector = load_detector("trackml")
    events = Events.concatenate(list(read_events(options.folder, detector)))
    sets = {"{}-{}".format(*tracks): subsets(events, tracks) for tracks in SIZES}
    warm_up = sets["10-50"].slice(0, 2)
    if options.whole:
        sets["whole"] = events.slice(0, 1)
    for model in options.model:
        reconstruction = Reconstruction(detector, model)
        reconstruction(warm_up)
        for name, own in sets.items():
            found, seconds = timed(reconstruction, own)
            score, error = mean_score(found, detector)
            spread = "" if error is None else f" ± {error:.4f}"
            print(
                f"{model}, {name}: {score:.4f}{spread} on {len(own)} events,"
                f" {1e3 * seconds / len(own):.0f} ms each"
            )


if __name__ == "__main__":
    main()
