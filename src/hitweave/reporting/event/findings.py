"""One thing that went wrong in an event, and the words for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

KINDS = ("lost", "fake", "clone", "unfitted")
_SPECIES = {
    **{11: "electron", 13: "muon", 22: "photon", 130: "neutral hadron"},
    **{211: "pion", 321: "kaon", 2212: "proton"},
}


@dataclass(frozen=True)
class Finding:
    source: str
    event_id: int
    kind: str  # one of KINDS
    subject: str  # particle or track; in particle flow, target or candidate
    id: int
    cause: str  # a few words, which `docs/show.md` lists
    reason: str  # the evidence, in sentences
    pt: float | None
    hits: int | None
    related: tuple[tuple[str, int], ...]  # the subject and id of all that shares in it

    @property
    def title(self) -> str:
        pt = "" if self.pt is None else f", pT {self.pt:.3g} GeV"
        return f"{self.kind.capitalize()} {self.subject} {self.id}{pt}: {self.cause}"


def known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def species(pdg: float) -> str:
    """Empty if the truth does not say."""
    code = int(pdg) if math.isfinite(pdg) else 0
    return _SPECIES.get(abs(code), f"PDG {code}" if code else "")
