"""A jet algorithm with its parameters and cuts, and the text that names one."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

from hitweave.errors import InputError

DURHAM = "durham"
# The power p of each algorithm's distance; the generalised ones take it from the user.
_POWERS = {
    **{"anti-kt": -1.0, "cambridge-aachen": 0.0, "kt": 1.0, "genkt": None},
    **{"ee-anti-kt": -1.0, "ee-genkt": None, DURHAM: 1.0},
}
_USUAL_RADIUS = 0.4
_STOPS = ("n_jets", "y_cut", "d_cut")


@dataclass(frozen=True)
class JetDefinition:
    """With `n_jets`, `y_cut` or `d_cut` (GeV to the power 2p), the clustering is exclusive.

    The other cuts apply to the finished jets.
    """

    algorithm: str
    radius: float = _USUAL_RADIUS
    power: float = -1.0
    n_jets: int | None = None
    y_cut: float | None = None
    d_cut: float | None = None
    min_pt: float = 0.0
    min_energy: float = 0.0
    max_eta: float = math.inf

    @property
    def is_ee(self) -> bool:
        """Whether it uses energies and angles, and not pT, rapidity and azimuth."""
        return self.algorithm == DURHAM or self.algorithm.startswith("ee-")

    @classmethod
    def parse(cls, text: str, **given: Any) -> Self:
        """From text such as "anti-kt,radius=0.6,min_pt=20". Keywords give further settings."""
        algorithm, *settings = (part.strip() for part in str(text).split(","))
        if algorithm not in _POWERS:
            raise InputError(f"A jet algorithm is one of {', '.join(_POWERS)}, not '{algorithm}'.")
        values: dict[str, Any] = {}
        for key, value in [*map(_setting, settings), *given.items()]:
            if key in values:
                raise InputError(f"The jets' {key} is given twice.")
            values[key] = _checked(algorithm, key, value)
        _check_together(algorithm, values)
        if _POWERS[algorithm] is not None:
            values["power"] = _POWERS[algorithm]
        return cls(algorithm, **values)


def _setting(text: str) -> tuple[str, float]:
    key, _, value = text.partition("=")
    try:
        return key.strip(), float(value)
    except ValueError:
        raise InputError(
            f"A setting of the jets looks like radius=0.4, and not '{text}'."
        ) from None


def _checked(algorithm: str, key: str, value: Any) -> float:
    foreign = {"algorithm", "radius" if algorithm == DURHAM else "y_cut"}
    foreign |= set() if _POWERS[algorithm] is None else {"power"}
    keys = [field.name for field in fields(JetDefinition) if field.name not in foreign]
    if key not in keys:
        raise InputError(f"The settings of {algorithm} are {', '.join(keys)}, and not '{key}'.")
    if not isinstance(value, Real) or not math.isfinite(number := float(value)):
        raise InputError(f"The jets' {key} must be a finite number, and not {value!r}.")
    if key == "n_jets":
        if number < 1 or not number.is_integer():
            raise InputError(f"n_jets must be a whole number of 1 or more, and not {number:g}.")
        return int(number)
    if key != "power" and (number < 0 or (number == 0 and key == "radius")):
        raise InputError(f"The jets' {key} must be positive, and not {number:g}.")
    return number


def _check_together(algorithm: str, values: dict[str, Any]) -> None:
    power, stops = values.get("power", _POWERS[algorithm]), [k for k in _STOPS if k in values]
    if power is None:
        raise InputError(f"{algorithm} needs its power, as in {algorithm},power=0.5.")
    if len(stops) > 1:
        raise InputError(f"Give only one of {' and '.join(stops)}, as each ends the clustering.")
    if algorithm == DURHAM and not stops:
        raise InputError("durham needs n_jets, y_cut or d_cut, as in durham,n_jets=2.")
    if stops and power < 0:
        raise InputError(
            f"With a negative power, {stops[0]} would leave the softest particles as the jets,"
            " so use durham or kt."
        )
