"""What a detector's TOML file may say."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.detectors.layers import BARREL, DISC, LAYER, PLANE
from hitweave.detectors.reduced import Reduced
from hitweave.detectors.settings import Settings
from hitweave.physics.material import CYLINDER, Z_PLANE

Vector = tuple[float, float, float]
Share = Annotated[float, Field(ge=0, le=1)]
Eta = Annotated[float, Field(ge=-10, le=10)]
_MOST_STEREO = 0.5  # radians


class Readout(Settings):
    """A wire's time is `(tdc_zero - tdc) * tdc_ns`; its signal runs to the backward end."""

    tdc_zero: float = 0.0
    tdc_ns: float = 1.0
    wire_speed: PositiveFloat = 270.0  # mm/ns
    # mm, for the first superlayers: the drift after which their time window ends. For the others
    # it is the end of their drift relation.
    longest_drift: tuple[PositiveFloat, ...] = ()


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
                return (Z_PLANE, z, 0.0, low, high, *material)
        raise ValueError("one of radius and z must be a number, and the other a rising range")


class Layer(Settings):
    """A barrel (one `radius`, a range of `z`), a disc (the reverse) or a plane (`centre`, `size`).

    `docs/detectors.md` explains each key.
    """

    name: str = ""
    radius: PositiveFloat | tuple[NonNegativeFloat, PositiveFloat] | None = None
    z: float | tuple[float, float] | None = None
    centre: Vector | None = None
    size: tuple[PositiveFloat, PositiveFloat] | None = None
    normal: Vector = (0.0, 0.0, 1.0)
    depth: NonNegativeFloat = 0.0
    resolution: tuple[PositiveFloat, PositiveFloat]
    radiation_lengths: NonNegativeFloat
    grams_per_cm2: NonNegativeFloat = 0.0
    efficiency: Share = 0.99
    overlap: Share = 0.0
    pitch: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0)
    thickness: NonNegativeFloat = 0.0
    tilt: Annotated[float, Field(gt=-1.5, lt=1.5)] = 0.0
    noise: NonNegativeFloat = 0.0
    kind: Literal["point", "strip", "wire"] = "point"
    stereo: Annotated[float, Field(ge=-math.pi, le=math.pi)] = 0.0
    length: NonNegativeFloat = 0.0
    offset: float = 0.0
    turn: Annotated[float, Field(ge=-math.tau, le=math.tau)] = 0.0  # of a plane, from u towards v
    plane: int | None = None  # its number in a table of raw pixels; by default, its place
    cluster_time: PositiveFloat | None = None  # ns between neighbouring pixels of one cluster
    under_test: bool = False

    @model_validator(mode="before")
    @classmethod
    def _pitch_may_give_resolution(cls, given: Any) -> Any:
        pitch = given.get("pitch") if isinstance(given, dict) else None
        if not isinstance(pitch, int | float | list | tuple) or "resolution" in given:
            return given
        return {"resolution": (np.broadcast_to(pitch, 2).astype(float) / 12**0.5).tolist(), **given}

    @field_validator("resolution", "pitch", mode="before")
    @classmethod
    def _one_may_serve_both_axes(cls, given: Any) -> Any:
        return (given, given) if isinstance(given, int | float) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        shape = self.record()[0]
        if self.kind == "point" and (self.stereo or self.length or self.offset):
            raise ValueError("stereo, length and offset are for the kinds strip and wire")
        if shape != PLANE and (self.turn or self.under_test or self.plane is not None):
            raise ValueError("turn, plane and under_test are for planes")
        if self.kind == "strip" and not self.length:
            raise ValueError("strips need a length")
        if self.kind == "wire" and (
            shape == DISC or not self.pitch[0] or self.depth or self.overlap
        ):
            raise ValueError("wires need a pitch, and a barrel or a plane with no depth or overlap")
        if self.kind == "wire" and shape == BARREL and abs(self.stereo) > _MOST_STEREO:
            raise ValueError(
                f"the stereo angle of a barrel's wires is in radians, up to {_MOST_STEREO}"
            )
        return self

    def record(self) -> tuple[Any, ...]:
        """The fields of `LAYER`."""
        material = (self.radiation_lengths, 0.5 * self.grams_per_cm2, 173e-9)  # as for silicon
        readout = (self.efficiency, self.overlap, *self.pitch, self.thickness)
        fields = (*self._shape(), self.depth / 2, *self.resolution, *material, *readout)
        assert len(fields) == len(LAYER.names or ())
        return fields

    def _shape(self) -> tuple[Any, ...]:
        match self.radius, self.z, self.centre, self.size:
            case float(radius), (low, high), None, None if low < high:
                return (BARREL, radius, (0, 0, 0), *np.eye(3), -math.pi, math.pi, low, high)
            case (low, high), float(z), None, None if low < high:
                return (DISC, 0.0, (0, 0, z), *np.eye(3), -math.pi, math.pi, low, high)
            case None, None, (*centre,), (width, length) if any(self.normal):
                extent = (-width / 2, width / 2, -length / 2, length / 2)
                u, v, normal = plane_axes(self.normal)
                cos, sin = math.cos(self.turn), math.sin(self.turn)
                return (PLANE, 0.0, centre, cos * u + sin * v, cos * v - sin * u, normal, *extent)
        raise ValueError(
            "a layer needs a radius and a rising range of z, or the reverse, or a centre and a size"
        )


def plane_axes(normal: Vector) -> tuple[Any, ...]:
    """u, v and the unit normal. v is as near to y as it can be or, facing y, to z."""
    facing = np.divide(normal, np.linalg.norm(normal))
    u = np.cross(np.eye(3)[1 if abs(facing[1]) < 0.9 else 2], facing)
    u /= np.linalg.norm(u)
    return u, np.cross(facing, u), facing


class FieldProfile(Settings):
    """The field's strength along z, as a share of `field`, with straight lines between points."""

    z: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    axis: tuple[float, float] = (0.0, 0.0)  # x and y of a solenoid's, which may be off the beam
    integral_known: bool = True  # if not, tracks are found and fitted, but get no momentum

    @model_validator(mode="after")
    def _check(self) -> Self:
        rising = all(a < b for a, b in pairwise(self.z))
        if len(self.z) != len(self.scale) or len(self.z) == 1 or not rising:
            raise ValueError("z must rise, and z and scale need the same length, 2 or more")
        return self


class FieldMapFormat(Settings):
    """Of a text file in ACTS's layout: rows of r, z, Br, Bz, or of x, y, z, Bx, By, Bz."""

    length_unit: PositiveFloat = 1.0  # mm
    field_unit: float = 1.0  # tesla
    mirror: bool = False  # the file holds a solenoid's first quadrant or octant


class Source(Settings):
    """Where most tracks come from: the luminous region, a target, or a beam's waist.

    `docs/simulation.md` explains the keys from `momentum` on.
    """

    centre: Vector = (0.0, 0.0, 0.0)
    spread: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0, 0.0)
    momentum: tuple[PositiveFloat, PositiveFloat] | None = None
    particles: PositiveFloat | None = None
    pileup: NonNegativeFloat | None = None
    species: Literal["hadrons", "electron", "muon", "pion", "kaon", "proton"] = "hadrons"
    eta: tuple[Eta, Eta] | None = None
    direction: Vector | None = None
    divergence: NonNegativeFloat = 0.0
    noise: Annotated[float, Field(ge=0, le=0.9)] = 0.05
    turns: PositiveFloat = 2.0
    decays_in_flight: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(ends and ends[0] > ends[1] for ends in (self.momentum, self.eta)):
            raise ValueError("momentum and eta are ranges, from the lower end to the higher")
        if self.direction is not None and (self.eta or not any(self.direction)):
            raise ValueError("a direction cannot be zero, nor be given together with eta")
        if self.divergence and self.direction is None:
            raise ValueError("a divergence needs a direction")
        return self


class Region(Settings):
    """Sensors within ranges of the distance from the z axis and of z, whatever their outlines."""

    radius: tuple[NonNegativeFloat, PositiveFloat]
    z: tuple[float, float]
    shape: Literal["barrel", "disc"] | None = None  # which way a point with no axes faces
    resolution: tuple[PositiveFloat, PositiveFloat] | None = None
    radiation_lengths: NonNegativeFloat | None = None


class Measurements(Settings):
    """For the hits of a measurement table that lie on no layer.

    A resolution, in mm, serves a hit that has no error of its own. The material is that of one hit.
    """

    point_resolution: PositiveFloat = 0.1
    strip_resolution: PositiveFloat = 0.1
    wire_resolution: PositiveFloat = 0.1
    alignment_error: NonNegativeFloat = 0.0  # mm, added in quadrature to those of points and strips
    time_resolution: PositiveFloat | None = None  # ns; without it, a time with no error is unused
    sensor_radiation_lengths: NonNegativeFloat = 0.0
    wire_radiation_lengths: NonNegativeFloat = 0.0
    regions: tuple[Region, ...] = ()  # the first that holds a sensor's hit overrules the above


# The keys of a description that name files, of which an output may hold a copy.
FILE_KEYS = ("field_map", "wire_layers", "sensors", "calibration")


class Description(Settings):
    """File names are relative to the description's folder."""

    name: str
    field: Vector
    field_known: bool = True  # if not, a reconstruction must be given one
    field_profile: FieldProfile = FieldProfile()
    field_map: str | None = None
    field_map_format: FieldMapFormat = FieldMapFormat()
    wire_layers: str | None = None
    sensors: str | None = None
    modules: str | None = None
    calibration: str | None = None
    readout: Readout = Readout()
    gas: Gas | None = None
    surfaces: tuple[Surface, ...] = ()
    layers: tuple[Layer, ...] = ()
    measurements: Measurements = Measurements()
    source: Source = Source()
    calorimeter: Calorimeter | None = None
    reduced: Reduced | None = None

    @property
    def files(self) -> list[str]:
        return [name for key in (*FILE_KEYS, "modules") if (name := getattr(self, key))]

    @model_validator(mode="before")
    @classmethod
    def _field_may_be_left_out(cls, given: Any) -> Any:
        """A reduced detector has none, and a map gives its own."""
        keys = ("reduced", "field_map")
        optional = isinstance(given, dict) and any(given.get(key) is not None for key in keys)
        return {"field": (0.0, 0.0, 0.0), **given} if optional else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        others = self.model_dump(exclude_defaults=True).keys() - {"name", "field", "reduced"}
        if self.reduced and (others or any(self.field)):
            raise ValueError("a reduced detector has only a name and its [reduced] table")
        if self.calorimeter and self.has_lines:
            raise ValueError("particle flow needs layers of the kind point")
        return self

    @property
    def has_lines(self) -> bool:
        """Whether any of `layers` has strips or wires."""
        return any(layer.kind != "point" for layer in self.layers)

    @property
    def point_layers(self) -> tuple[Layer, ...]:
        """`layers`, or those of the reduced detector, whose errors are its own affair."""
        if self.reduced is None:
            return self.layers
        return tuple(
            Layer(
                radius=(0.0, shell.extent) if shell.is_disc else shell.place,
                z=shell.place if shell.is_disc else (-shell.extent, shell.extent),
                resolution=(1.0, 1.0),
                radiation_lengths=0.0,
                efficiency=self.reduced.efficiency,
            )
            for shell in self.reduced.shells
        )
