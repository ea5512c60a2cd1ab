"""Search for a network's design, up a ladder of difficulty."""

import hashlib
import logging
import math
from collections.abc import Sequence
from pathlib import Path

from hitweave.api.train import require_training
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.search import Search, Trial, beats
from hitweave.execution.identity import content
from hitweave.execution.locating import listed, locate
from hitweave.execution.shipped import named_model
from hitweave.formats.atomic import check_target
from hitweave.formats.flat import files_beside
from hitweave.pipeline.finders import load_finder
from hitweave.pipeline.users_finders import AnyModel
from hitweave.reporting.reports import report_files
from hitweave.studies.search.folder import REPORTS, claim
from hitweave.studies.search.ladder import SHIPPED_LADDER, Ladder, detector_of

MOST_DESIGNS = 1000
_WEAK_SCORE = 0.5

_log = logging.getLogger("hitweave")


def search(
    out: str | Path,
    *,
    minutes: float,
    ladder: str | Path | None = None,
    designs: int = 16,
    rounds: int = 1,
    finders: AnyModel | Sequence[AnyModel] = (),
    top_only: bool = False,
    seed: int = 0,
) -> Search:
    """Train designs level by level for `minutes` of CPU time in all, and drop the weak ones.

    The same call resumes an interrupted search in the folder `out`. `finders` are names, model
    folders or "module:Class", to be scored on each level as they are. With `top_only`, the top
    level stands in for every other, which shows what the ladder is worth.
    """
    if not 0 < minutes < math.inf:
        raise InputError(f"A search needs a positive number of minutes, not {minutes}.")
    if min(designs, rounds) < 1 or designs * rounds > MOST_DESIGNS:
        raise InputError(f"A search takes from 1 to {MOST_DESIGNS:,} designs in all its rounds.")
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed cannot be {seed}.")
    out, path = Path(out), Path(ladder or SHIPPED_LADDER)
    steps = Ladder.read(path)
    if top_only:
        steps = steps.model_copy(update={"levels": steps.levels[-1:] * len(steps.levels)})
    detectors = {level.model_dump_json(): detector_of(level, path) for level in steps.levels}
    given = list(map(named_model, listed(finders)))
    for finder in given:
        load_finder(finder, detectors[steps.levels[-1].model_dump_json()])
    require_training("optuna")
    from hitweave.studies.search.halving import successive_halving
    from hitweave.studies.search.trials import LevelEvents, TrialRunner
    from hitweave.training.learned.trainer import one_thread

    options = {"minutes": minutes, "designs": designs, "rounds": rounds, "seed": seed}
    described = [_digest(detector) for detector in detectors.values()]
    located = {
        level.data: locate([path.parent / name for name in level.data])
        for level in steps.levels
        if level.data
    }
    files = {data: found.as_files() for data, found in located.items()}
    read = [_contents(file) for own in files.values() for file in own]
    levels = {
        key: LevelEvents(
            level, detectors[key], steps.events, seed, steps.final_events, files.get(level.data, ())
        )
        for key, level in {level.model_dump_json(): level for level in steps.levels}.items()
    }
    top = levels[steps.levels[-1].model_dump_json()]
    refused = {kind: why for kind in steps.kinds if (why := top.refusal(kind))}
    if not (kinds := tuple(kind for kind in steps.kinds if kind not in refused)):
        raise InputError(f"No kind can take '{top.settings.name}': {refused[steps.kinds[0]]}")
    for level in levels.values():
        if level.files:
            level.samples(1)  # a fault in a file shows now, and not after hours of training
    claim(out, {**options, "ladder": steps.model_dump(), "detectors": described, "data": read})
    steps = steps.model_copy(update={"kinds": kinds})
    for name in REPORTS:  # now, and not after the training
        check_target(out / name, [path])

    words = ["hitweave search", *([f"--ladder {path.name}"] if ladder else [])]
    words += [f"--{name} {value}" for name, value in options.items()] + ["--top-only"] * top_only
    runner = TrialRunner(
        [levels[level.model_dump_json()] for level in steps.levels], out, " ".join(words)
    )
    with one_thread():
        others = [runner.score_finder(finder) for finder in given]
        halved = successive_halving(
            steps, runner.train, seconds=60 * minutes, designs=designs, rounds=rounds, seed=seed
        )
        trained = [runner.finish(number, *entry) for number, entry in enumerate(halved)]
    trained.sort(key=lambda one: (-len(one.visits), not one.final, -(one.visits[-1].score or 0)))
    if trained[0].final is None:
        raise InputError(f"No finalist could be exported: {trained[0].visits[-1].failure}")
    if (score := trained[0].final.score) < _WEAK_SCORE:
        _log.warning("The best design scores only %.2f: train it further with --from.", score)
    found = Search(
        levels=tuple(level.name for level in steps.levels),
        entrants=_with_front([*trained, *others]),
        best=trained[0].name,
        ranking_events=len(top.ranking),
        refused=refused,
        cpu_seconds=sum(result.cpu_seconds for one in trained for result in one.visits),
    )
    with report_files([out / name for name in REPORTS]) as save:
        save(found)
    return found


def _digest(detector: Detector) -> str:
    text = detector.description.model_dump_json() + detector.calibration.model_dump_json()
    return hashlib.sha256(text.encode()).hexdigest()


def _contents(source: Path) -> list[str]:
    """Of a file and the tables beside it, or of a folder of events."""
    files = source.glob("*") if source.is_dir() else [source, *files_beside(source).values()]
    return [content(file) for file in sorted(files) if file.is_file()]


def _with_front(entrants: Sequence[Trial]) -> tuple[Trial, ...]:
    finals = [one.final for one in entrants if one.final]
    return tuple(
        one.model_copy(update={"on_front": True})
        if one.final and not any(beats(other, one.final) for other in finals)
        else one
        for one in entrants
    )
