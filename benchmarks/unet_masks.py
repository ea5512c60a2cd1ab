"""What the network of a `unet` adds: its score beside those of masks that need no network.

python benchmarks/unet_masks.py unet --generator 10-50
"""

import argparse
from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import load_detector
from hitweave.finding.published.redvid.unet import UNet, grid_of
from hitweave.models.folder import load_model
from hitweave.simulation.simulate import simulate_events
from hitweave.studies.measure import mean_score
from hitweave.training.learned.unet import true_masks

SURE = 99.0  # a logit
LEAST_SHARES = (0.0, 0.25)  # of a hit, in a voxel of the input that is taken for the mask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--generator", nargs="+", default=["10-50"])
    parser.add_argument("--events", type=int, default=300)
    options = parser.parse_args()
    finder = UNet(load_model(options.model))
    detector = load_detector(finder.model.card.detector)
    grid = grid_of(finder.design, detector)
    for generator in options.generator:
        events = simulate_events(detector, generator, events=range(options.events), seed=1001)
        labels: dict[str, list[np.ndarray]] = {}
        for event in (events.slice(k, k + 1) for k in range(len(events))):
            inferred = finder.infer(event.hits, detector)
            drawn = grid.draw(grid.place(event.hits)).repeat(2, axis=1)
            masks = {
                "network": inferred.logits > finder.thresholds["logit"],
                **{f"input above {share}": drawn > share for share in LEAST_SHARES},
                "every voxel": drawn >= 0,
                "true mask": true_masks(event, grid),
            }
            for name, mask in masks.items():
                guess = inferred._replace(logits=np.where(mask, SURE, -SURE))
                labels.setdefault(name, []).append(finder.label(guess, finder.thresholds))
        for name, parts in labels.items():
            hits = events.hits.with_columns(track_id=np.concatenate(parts))
            score, error = mean_score(replace(events, hits=hits), detector)
            print(f"{generator}, {name}: {score:.3f} ± {error:.3f}", flush=True)


if __name__ == "__main__":
    main()
