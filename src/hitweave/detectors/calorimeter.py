"""Calorimeters and the muon system: barrels with flat sides, closed by end caps."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from hitweave.detectors.settings import Settings

Range = tuple[PositiveFloat, PositiveFloat]


class Section(Settings):
    """A barrel's `radius` is the distance of its sides from the axis. One side faces +x."""

    radius: Range
    half_length: PositiveFloat
    endcap_z: Range
    endcap_radius: Range
    layers: PositiveInt
    cell: PositiveFloat
    sides: NonNegativeInt = 12


class Calorimeter(Settings):
    ecal: Section
    hcal: Section
    muon: Section
    crossing_angle: float = 0.0  # between the beams, in the plane of x and z
    collision_energy: PositiveFloat  # the highest that the collider reaches
