"""What a ladder gains over a search on its top level alone, in half the time and in equal time.

    python benchmarks/ladder_gain.py benchmarks/dense_ladder.toml --kinds enccla encreg --seconds 40

It runs the halving of `hitweave search`, but scores the best design in PyTorch and exports nothing.
"""

import argparse
import tempfile
from pathlib import Path

from hitweave.studies.search.halving import successive_halving
from hitweave.studies.search.ladder import Ladder, detector_of
from hitweave.studies.search.trials import LevelEvents, TrialRunner
from hitweave.training.learned.designs import shipped_design
from hitweave.training.learned.trainer import DesignTrainer, one_thread

# Whether a search has the top level alone, and its share of the time.
SEARCHES = {"top only": (True, 1.0), "half time": (False, 0.5), "equal time": (False, 1.0)}


def events_of(ladder: Ladder, path: Path, seed: int) -> dict[str, LevelEvents]:
    """With the inputs for scoring already made, so that the first search pays no more for them."""
    levels = {}
    for level in ladder.levels:
        detector = detector_of(level, path)
        own = LevelEvents(level, detector, ladder.events, seed, ladder.final_events)
        samples = own.samples(ladder.events // 2)
        finder = DesignTrainer(shipped_design("encreg", detector), samples).finder()
        finder.find(own.ranking, detector)
        levels[level.name] = own
    return levels


def searched(
    ladder: Ladder, events: dict[str, LevelEvents], seconds: float, designs: int, seed: int
) -> str:
    """The best design's score on new events, and the CPU time of the search."""
    with tempfile.TemporaryDirectory() as folder:
        runner = TrialRunner([events[level.name] for level in ladder.levels], Path(folder), "")
        trials = successive_halving(
            ladder, runner.train, seconds=seconds, designs=designs, rounds=1, seed=seed
        )
        spent = sum(visit.cpu_seconds for _, visits in trials for visit in visits)
        ranks = [(len(visits), visits[-1].score or 0) for _, visits in trials]
        best = ranks.index(max(ranks))
        score, error = runner.final_score(best, *trials[best])
    kind, steps = trials[best][0]["kind"], trials[best][1][-1].steps
    return f"{score:.3f} ± {error:.3f} in {spent:.0f} s ({kind}, {steps} steps)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ladder", type=Path)
    parser.add_argument("--kinds", nargs="+", required=True, help="that can take the top level")
    parser.add_argument("--seconds", type=float, default=40.0)
    parser.add_argument("--designs", type=int, default=6)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    options = parser.parse_args()
    ladder = Ladder.read(options.ladder).model_copy(update={"kinds": tuple(options.kinds)})
    if any(level.data for level in ladder.levels):
        parser.error("the levels must be simulated")
    top = ladder.model_copy(update={"levels": ladder.levels[-1:] * len(ladder.levels)})
    with one_thread():
        for seed in options.seeds:
            events = events_of(ladder, options.ladder, seed)
            for name, (top_only, share) in SEARCHES.items():
                levels, seconds = top if top_only else ladder, share * options.seconds
                result = searched(levels, events, seconds, options.designs, seed)
                print(f"seed {seed}, {name}: {result}", flush=True)


if __name__ == "__main__":
    main()
