"""What a detector's TOML file may say."""

import math
from typing import Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from hitweave.detectors.settings import Settings
from hitweave.physics.material import CYLINDER, PLANE


class Readout(Settings):
    """A wire's time is `(tdc_zero - tdc) * tdc_ns`; its signal runs to the backward end."""

    tdc_zero: float = 0.0
    tdc_ns: float = 1.0
    wire_speed: PositiveFloat = 270.0  # mm/ns


class Gas(Settings):
    r_inner: float
    r_outer: float
    z_low: float
    z_high: float
    radiation_length: PositiveFloat  # mm
    density: NonNegativeFloat  # g/cm3
    z_over_a: PositiveFloat = 0.5
    excitation_ev: PositiveFloat

    def record(self) -> tuple[float, ...]:
        """The fields of `GAS`."""
        extent = (self.r_inner, self.r_outer, self.z_low, self.z_high)
        electrons = self.density * 0.1 * self.z_over_a
        return (*extent, 1 / self.radiation_length, electrons, self.excitation_ev * 1e-9)


class Surface(Settings):
    """A cylinder or cone (one `radius`, a range of `z`), a disc (the reverse) or a plane (`z`)."""

    name: str = ""
    radius: float | tuple[float, float] = (0.0, math.inf)
    forward_radius: float | None = None
    z: float | tuple[float, float]
    radiation_lengths: NonNegativeFloat
    grams_per_cm2: NonNegativeFloat = 0.0
    z_over_a: PositiveFloat = 0.5
    excitation_ev: PositiveFloat = 173.0  # silicon

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.record()
        return self

    def record(self) -> tuple[float, ...]:
        """The fields of `SURFACE`."""
        electrons = self.grams_per_cm2 * self.z_over_a
        material = (self.radiation_lengths, electrons, self.excitation_ev * 1e-9)
        match self.radius, self.z:
            case float(radius), (low, high) if low < high:
                flare = 0.0 if self.forward_radius is None else self.forward_radius - radius
                return (CYLINDER, radius, flare / (high - low), low, high, *material)
            case (low, high), float(z) if low < high:
                return (PLANE, z, 0.0, low, high, *material)
        raise ValueError("one of radius and z must be a number, and the other a rising range")


class Description(Settings):
    """File names are relative to the description's folder."""

    name: str
    field: tuple[float, float, float]
    wire_layers: str | None = None
    sensors: str | None = None
    calibration: str
    readout: Readout = Readout()
    gas: Gas | None = None
    surfaces: tuple[Surface, ...] = ()
