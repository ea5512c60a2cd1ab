"""The kind of particle that a fit assumes."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

from hitweave.errors import InputError
from hitweave.physics.units import MASSES, MULTIPLE_CHARGES

Masses: TypeAlias = str | float | Sequence[str | float]

_HIGHEST_CHARGE = 118


def mass_and_charge(given: str | float) -> tuple[float, int]:
    """From a name, a mass in GeV, or a mass and the size of the charge, as in "11.175,6"."""
    if isinstance(given, str) and given in MASSES:
        return MASSES[given], MULTIPLE_CHARGES.get(MASSES[given], 1)
    mass, comma, charge = str(given).partition(",")
    with suppress(ValueError):
        size = int(charge) if comma else 1
        if 0 < float(mass) < math.inf and 1 <= size <= _HIGHEST_CHARGE:
            return float(mass), size
    raise InputError(
        f"The mass hypothesis '{given}' is not one of: {', '.join(MASSES)};"
        " nor is it a mass in GeV, or a mass and a charge such as 11.175,6."
    )


def hypotheses(given: Masses) -> list[str]:
    """One or several, each once and checked. Text may be "pion,kaon" or "pion 11.175,6"."""
    text = " ".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    found: list[str] = []
    for word in re.sub(r"\s*,\s*", ",", text).split() or [text]:
        found += word.split(",") if MASSES.keys() >= {*word.split(",")} else [word]
    for hypothesis in found:
        mass_and_charge(hypothesis)
    return list(dict.fromkeys(found))
