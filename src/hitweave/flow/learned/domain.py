"""The data that a flow model was trained on. It refuses any other, whatever its shape."""

from typing import Self

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.detectors.settings import Settings
from hitweave.errors import InputError
from hitweave.models.folder import Model

DOMAIN = "domain.json"
_TOLERANCE = 0.02  # so that a new calibration or alignment needs no training


class Setting(Settings):
    name: str
    field: float
    ecal_radius: float
    ecal_z: float

    @classmethod
    def of(cls, detector: Detector) -> Self:
        ecal, field = calorimeter_of(detector).ecal, float(detector.field[2])
        return cls(
            name=detector.name, field=field, ecal_radius=ecal.radius[0], ecal_z=ecal.endcap_z[0]
        )

    def resembles(self, other: Self) -> bool:
        pairs = ((getattr(self, k), getattr(other, k)) for k in ("field", "ecal_radius", "ecal_z"))
        return all(abs(ours - theirs) <= _TOLERANCE * abs(ours) for ours, theirs in pairs)


class Domain(Settings):
    detectors: tuple[Setting, ...]
    inputs: tuple[str, ...]
    pileup: bool  # whether any target was labelled as pile-up

    @classmethod
    def of(cls, model: Model) -> Self:
        if DOMAIN not in model.files:
            raise InputError(f"The model {model.folder} is not one for particle flow.")
        return cls.model_validate_json(model.files[DOMAIN])


def require_detector(model: Model, known: tuple[Setting, ...], detector: Detector) -> None:
    if not any(setting.resembles(Setting.of(detector)) for setting in known):
        raise InputError(
            f"The model {model.folder} was trained for {' and '.join(s.name for s in known)}, and"
            f" the detector '{detector.name}' has another field or calorimeter;"
            f" `hitweave train {model.card.kind}` makes a model for it."
        )
