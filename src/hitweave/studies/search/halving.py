"""Successive halving over levels, with designs from Optuna.

A search follows from its seed and its results alone. So one that is given the results of an
interrupted search makes the same choices.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import optuna
from optuna.trial import TrialState

from hitweave.errors import InputError
from hitweave.evaluation.search import LevelResult
from hitweave.studies.search.ladder import Ladder

FINALISTS = 2  # at least, so that the top level decides something
_LEAST_FRACTION = 0.25  # of a level's time, however long the scoring on those below took

Choices = Mapping[str, Any]
# Given a design's number and choices, its results so far, and the CPU seconds to train for.
TrainOnLevel = Callable[[int, Choices, list[LevelResult], float], LevelResult]


def successive_halving(
    ladder: Ladder, train: TrainOnLevel, *, seconds: float, designs: int, rounds: int, seed: int
) -> list[tuple[Choices, list[LevelResult]]]:
    """Every design with its results. Each level has an equal part of the time that is left."""
    study, n_levels = _study(ladder, designs, seed), len(ladder.levels)
    results: list[list[LevelResult]] = []
    for round_ in range(rounds):
        trials = [_propose(study, ladder) for _ in range(designs)]
        results += [[] for _ in trials]
        for k, level in enumerate(ladder.levels):
            left = seconds - sum(done.cpu_seconds for own in results for done in own)
            allowed = left / ((rounds - round_) * n_levels - k)
            each = max(allowed, _LEAST_FRACTION * seconds / (rounds * n_levels)) / len(trials)
            scores = {}
            for trial in trials:
                own = results[trial.number]
                own.append(train(trial.number, trial.params, own, each))
                if (score := own[-1].score) is not None:
                    trial.report(score, k)
                    scores[trial] = score
            if not scores:
                raise InputError(f"No design could learn '{level.name}': {own[-1].failure}")
            kept = max(math.ceil(ladder.keep * len(trials)), FINALISTS)
            ranked = sorted(scores, key=lambda trial: -scores[trial])
            survivors = ranked[:kept] if k < n_levels - 1 else ranked
            for trial in trials:
                if trial not in survivors:
                    study.tell(trial, state=TrialState.PRUNED)
            trials = survivors
        for trial in trials:
            study.tell(trial, scores[trial])
    return [(trial.params, results[trial.number]) for trial in study.trials]


def _study(ladder: Ladder, designs: int, seed: int) -> optuna.Study:
    """In the first round the kinds take turns, and the rest is drawn at random."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=designs, seed=seed)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for number in range(designs):
        study.enqueue_trial({"kind": ladder.kinds[number % len(ladder.kinds)]})
    return study


def _propose(study: optuna.Study, ladder: Ladder) -> optuna.Trial:
    trial = study.ask()
    trial.suggest_categorical("kind", ladder.kinds)
    trial.suggest_categorical("size", ladder.sizes)
    trial.suggest_categorical("depth", ladder.depths)
    trial.suggest_float("learning_rate", *ladder.learning_rates, log=True)
    return trial
