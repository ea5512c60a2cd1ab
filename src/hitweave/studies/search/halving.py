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
from hitweave.evaluation.search import BREAKING_FALL, LevelResult
from hitweave.studies.search.ladder import Ladder

FINALISTS = 2  # at least, so that the top level decides something
_GROWTH = 2.0  # of the time from one level to the next
_LEAST_FRACTION = 0.25  # of a level's time, however long the scoring on those below took
_SEPARATION = 0.05  # in score, beyond two errors: a kind that is no further behind stays alive

Choices = Mapping[str, Any]
# Given a design's number and choices, its results so far, and the CPU seconds to train for.
TrainOnLevel = Callable[[int, Choices, list[LevelResult], float], LevelResult]
Results = list[list[LevelResult]]  # by design and level


def successive_halving(
    ladder: Ladder, train: TrainOnLevel, *, seconds: float, designs: int, rounds: int, seed: int
) -> list[tuple[Choices, list[LevelResult]]]:
    """Every design with its results, which are empty for a level that it skipped."""
    study, n_levels = _study(ladder, designs, seed), len(ladder.levels)
    shares = [_GROWTH**k for k in range(n_levels)] * rounds
    results: Results = []

    def visit(trials: list[optuna.Trial], level: int, allowed: float) -> list[optuna.Trial]:
        """Gives those that have a score."""
        for trial in trials:
            own = results[trial.number]
            own += [LevelResult()] * (level - len(own))
            own.append(train(trial.number, trial.params, own, allowed / len(trials)))
            if (score := own[-1].score) is not None:
                trial.report(score, level)
        return [trial for trial in trials if results[trial.number][-1].score is not None]

    for round_ in range(rounds):
        trials = proposed = [_propose(study, ladder) for _ in range(designs)]
        results += [[] for _ in trials]
        best_below = None
        for k, level in enumerate(ladder.levels):
            left = seconds - sum(done.cpu_seconds for own in results for done in own)
            planned = _LEAST_FRACTION * seconds / sum(shares)
            allowed = shares[k] * max(left / sum(shares[round_ * n_levels + k :]), planned)
            scored = visit(trials, k, allowed)
            if best_below is not None and _best(scored, results) < best_below - BREAKING_FALL:
                back = _of_other_kinds(proposed, trials, results)
                scored += visit(back, k, allowed * len(back) / (len(trials) + len(back)))
            if not scored:
                failure = results[trials[-1].number][-1].failure
                raise InputError(f"No design could learn '{level.name}': {failure}")
            best_below = _best(scored, results)
            kept = max(math.ceil(ladder.keep * len(trials)), FINALISTS)
            trials = _survivors(scored, results, kept) if k < n_levels - 1 else scored
        for trial in proposed:
            if trial in trials:
                study.tell(trial, results[trial.number][-1].score)
            else:
                study.tell(trial, state=TrialState.PRUNED)
    return [(trial.params, results[trial.number]) for trial in study.trials]


def promise(result: LevelResult) -> float:
    """The score, plus its error, plus what as much time again would add at the present slope."""
    assert result.score is not None
    gain = 0.0 if result.halfway is None else max(result.score - result.halfway, 0.0)
    # A score cannot pass 1, so the same time removes the same fraction of what is missing.
    missing = max(1 - result.score, 0.0)
    return result.score + (result.error or 0.0) + gain * missing / max(missing + gain, 1e-9)


def _best(trials: list[optuna.Trial], results: Results) -> float:
    return max((results[trial.number][-1].score or 0.0 for trial in trials), default=-math.inf)


def _first_of_kinds(ranked: list[optuna.Trial]) -> list[optuna.Trial]:
    kinds = [trial.params["kind"] for trial in ranked]
    return [trial for k, trial in enumerate(ranked) if kinds[k] not in kinds[:k]]


def _survivors(trials: list[optuna.Trial], results: Results, kept: int) -> list[optuna.Trial]:
    """The best of each kind that the level has not separated from the leader, and then the rest."""
    last = {trial: results[trial.number][-1] for trial in trials}
    ranked = sorted(trials, key=lambda trial: -promise(last[trial]))
    leader = max(last.values(), key=lambda result: result.score or 0.0)
    bar = (leader.score or 0.0) - 2 * (leader.error or 0.0) - _SEPARATION
    alive = [
        trial
        for trial in _first_of_kinds(ranked)
        if promise(last[trial]) + (last[trial].error or 0.0) >= bar
    ]
    others = [trial for trial in ranked if trial not in alive]
    return alive + others[: max(kept - len(alive), 0)]


def _of_other_kinds(
    proposed: list[optuna.Trial], present: list[optuna.Trial], results: Results
) -> list[optuna.Trial]:
    """The dropped design that got furthest, of each kind that has none `present`."""
    kinds = {trial.params["kind"] for trial in present}
    dropped = [
        trial
        for trial in proposed
        if trial.params["kind"] not in kinds and results[trial.number][-1].score is not None
    ]
    dropped.sort(key=lambda t: (-len(results[t.number]), -promise(results[t.number][-1])))
    return _first_of_kinds(dropped)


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
