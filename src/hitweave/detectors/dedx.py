"""The constants that turn charges into dE/dx."""

from pydantic import PositiveFloat

from hitweave.detectors.settings import Settings


class DedxResponse(Settings):
    """How the readout of gas, or of silicon, answers to ionisation."""

    # The truncated mean of charge over path for a minimum-ionising particle, by group of hits:
    # "wire", "strip", "point" or "layer N". The charges of any other group are not used.
    gains: dict[str, PositiveFloat]
    power: float = 1.0  # the charge grows as this power of the ionisation; under 1, it saturates
    resolution: PositiveFloat  # that of log(dE/dx), times the square root of the number of hits


class DedxCalibration(Settings):
    gas: DedxResponse | None = None
    silicon: DedxResponse | None = None
