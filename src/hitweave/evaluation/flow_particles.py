"""How many of the targets particle flow finds, and how well."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from hitweave.evaluation.axes import ENERGY, OVERALL, Bin, bins_of, count_slots, slots_on
from hitweave.evaluation.pairing import match_particles
from hitweave.evaluation.tallies import Rate, RateTally, Resolution, ResolutionTally, Score, Tally
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import CLASS_NAMES, CLASSES
from hitweave.events.indexing import marked
from hitweave.flow.jets import is_pileup

_N_BINS = count_slots([ENERGY])


@dataclass(frozen=True)
class Matches:
    efficiency: Rate  # out of targets
    fakes: Rate  # out of particles
    f1: Score

    @classmethod
    def of(cls, efficiency: Rate, fakes: Rate) -> "Matches":
        # F1 is a function of one binomial share: matches, out of matches, losses and fakes.
        share = Rate.of(efficiency.count, efficiency.total + fakes.count)
        if share.value is None or share.error is None:
            return cls(efficiency, fakes, Score(None, None))
        f1 = 2 * share.count / (share.count + share.total)
        return cls(efficiency, fakes, Score(f1, 2 * share.error / (1 + share.value) ** 2))


@dataclass(frozen=True)
class ParticleFigures(Matches):
    pt_error: Resolution  # relative, of the matches
    by_energy: list[Bin[Matches]]  # a target goes by its energy, and a particle by its own


@dataclass(frozen=True)
class CutsFirst:
    """With the cuts before the assignment, so that no stray particle spoils another's pair."""

    f1: Score
    right_class: Rate
    right_charge: Rate


class ParticleTally(Tally):
    """Class 0 stands for all particles, with the class ignored. In any other it must be right."""

    def __init__(self) -> None:
        self.found, self.fakes = (RateTally(len(CLASSES) * _N_BINS) for _ in range(2))
        self.pt_error = ResolutionTally(len(CLASSES))
        self.shares: defaultdict[str, RateTally] = defaultdict(partial(RateTally, 1))

    def add(self, found: Collection, targets: Collection) -> None:
        row, target = match_particles(found, targets)
        ours, theirs = _classes(found), _classes(targets)
        right = ours[row] == theirs[target]
        pt_error = found["pt"][row] / targets["pt"][target] - 1
        own_bins, true_bins = (slots_on([ENERGY], rows["energy"]) for rows in (found, targets))
        for by_class, kept in ((0, np.ones_like(right)), (1, right)):
            own_slots = own_bins + by_class * _N_BINS * ours[:, None]
            true_slots = true_bins + by_class * _N_BINS * theirs[:, None]
            self.fakes.add(own_slots, ~marked(row[kept], len(found)))
            self.found.add(true_slots, marked(target[kept], len(targets)))
            self.pt_error.add(by_class * ours[row[kept], None], pt_error[kept])

        shares = {"right_class": right, "right_charge": _right_charge(found, targets, row, target)}
        row, target = match_particles(found, targets, cuts_first=True)
        shares["cut_class"] = ours[row] == theirs[target]
        shares["cut_charge"] = _right_charge(found, targets, row, target)
        if "pileup" in found:
            called, true = is_pileup(found)[row], is_pileup(targets)[target]
            shares |= {"pileup_found": called[true], "pileup_lost": called[~true]}
        for name, passed in shares.items():
            self.shares[name].add(np.full((len(passed), 1), OVERALL), passed)

    def share(self, name: str) -> Rate:
        return self.shares[name].figure(OVERALL)

    def cuts_first(self) -> CutsFirst:
        n_found, n_true = self.fakes.figure(OVERALL).total, self.found.figure(OVERALL).total
        n = self.share("cut_class").total
        f1 = Matches.of(Rate.of(n, n_true), Rate.of(n_found - n, n_found)).f1
        return CutsFirst(f1, self.share("cut_class"), self.share("cut_charge"))

    def figures(self, name: str = CLASS_NAMES[0]) -> ParticleFigures:
        number = CLASS_NAMES.index(name)

        def matches(slot: int) -> Matches:
            slot += number * _N_BINS
            return Matches.of(self.found.figure(slot), self.fakes.figure(slot))

        by_energy = bins_of([ENERGY], matches)[ENERGY.name]
        pt_error = self.pt_error.figure(number)
        return ParticleFigures(**vars(matches(OVERALL)), pt_error=pt_error, by_energy=by_energy)


def _classes(particles: Collection) -> Array:
    """Any code outside the classes, such as a neutron's, is a hadron's."""
    pdg = np.abs(particles["pdg"])
    hadron = np.where(particles["charge"] != 0, CLASSES.index(211), CLASSES.index(130))
    return np.select([pdg == code for code in CLASSES[1:]], range(1, len(CLASSES)), hadron)


def _right_charge(found: Collection, targets: Collection, row: Array, target: Array) -> Array:
    charge = np.sign(targets["charge"][target])
    return (np.sign(found["charge"][row]) == charge)[charge != 0]
