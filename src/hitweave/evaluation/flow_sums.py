"""How well particles add up: to jets, and to the event's visible and missing momentum."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hitweave.evaluation.axes import JET_PT, OVERALL, Bin, bins_of, slots_on
from hitweave.evaluation.pairing import match_jets
from hitweave.evaluation.spreads import Histogram, Spread
from hitweave.evaluation.tallies import Rate, Tally
from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import pick
from hitweave.flow.jets import find_jets, without_pileup
from hitweave.flow.kinematics import visible

TRUE_JETS = ("gen_jets", "target_jets")
_RESPONSE, _SUM_RESPONSE = (0.5, 1.5), (0.75, 1.25)
# The range of each histogram. Those that are not responses are differences, in GeV.
SUMS = {
    "visible_energy": _SUM_RESPONSE,
    "visible_mass": _SUM_RESPONSE,
    "missing_pt": (-25.0, 25.0),
    "missing_momentum": (0.0, 50.0),
}
_LIGHTEST = 1e-3  # GeV: a smaller mass is a massless particle's rounding error


@dataclass(frozen=True)
class JetFigures:
    response: Spread  # pT over the true jet's
    matched: Rate  # out of true jets
    unmatched: Rate  # out of reconstructed jets
    by_pt: list[Bin[Spread]]  # of the true jet
    histogram: Histogram


@dataclass(frozen=True)
class SumFigures:
    spread: Spread
    histogram: Histogram


class SumTally(Tally):
    """Quartiles need every sample, so this keeps a few floats for each jet and each event."""

    def __init__(self) -> None:
        self.samples: defaultdict[str, Any] = defaultdict(partial(array, "f"))
        self.n_jets = dict.fromkeys(TRUE_JETS, 0)

    def add(self, found: Collection, truth: Mapping[str, Collection]) -> None:
        found = without_pileup(found)
        jets, samples = find_jets(found)[0], _errors(found, truth)
        for name in TRUE_JETS:
            if name in truth:
                pt = pick(jets["pt"], match_jets(jets, truth[name]), np.nan)
                samples |= {name: pt / truth[name]["pt"], f"{name}_pt": truth[name]["pt"]}
                self.n_jets[name] += len(jets)
        for name, values in samples.items():
            self.samples[name].frombytes(values.astype(np.float32).tobytes())

    def jets(self, name: str) -> JetFigures:
        response, n_jets = self._all(name), self.n_jets[name]
        matched = ~np.isnan(response)
        response, slots = response[matched], slots_on([JET_PT], self._all(f"{name}_pt")[matched])

        def spread(slot: int) -> Spread:
            return Spread.of(response[(slots == slot).any(axis=1)])

        return JetFigures(
            response=spread(OVERALL),
            matched=Rate.of_flags(matched),
            unmatched=Rate.of(n_jets - len(response), n_jets),
            by_pt=bins_of([JET_PT], spread)[JET_PT.name],
            histogram=Histogram.of(response, *_RESPONSE),
        )

    def sum(self, name: str) -> SumFigures:
        values, span = self._all(name), SUMS[name]
        return SumFigures(Spread.of(values, span == _SUM_RESPONSE), Histogram.of(values, *span))

    def _all(self, name: str) -> Array:
        return np.array(self.samples[name], np.float32)


def _errors(found: Collection, truth: Mapping[str, Collection]) -> dict[str, Array]:
    """A sample for each event, or for a response each event in which there is something to see."""
    ours, true = visible(found), visible(without_pileup(truth["targets"]))
    seen, massive = true[:, 3] > 0, _mass(true) > _LIGHTEST
    errors = {
        "visible_energy": ours[seen, 3] / true[seen, 3],
        "visible_mass": _mass(ours[massive]) / _mass(true[massive]),
        "missing_momentum": np.linalg.norm((ours - true)[:, :3], axis=1),
    }
    if "gen_met" in truth:
        errors["missing_pt"] = np.hypot(ours[:, 0], ours[:, 1]) - truth["gen_met"]["pt"]
    return errors


def _mass(vectors: Array) -> Array:
    return np.sqrt(np.maximum(vectors[:, 3] ** 2 - (vectors[:, :3] ** 2).sum(axis=1), 0))
