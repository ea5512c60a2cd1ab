"""The `[reduced]` table of a description: REDVID's unitless detector, and the tracks in it."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, model_validator

from hitweave.detectors.settings import Settings

SubDetector = Literal["pixel", "short_strip", "long_strip", "barrel"]
SUB_DETECTORS: tuple[SubDetector, ...] = ("pixel", "short_strip", "long_strip", "barrel")
LINEAR, UNIFORM, EXPANDING = "linear", "helical_uniform", "helical_expanding"
MOST_TRACKS = 2000

Length = Annotated[float, Field(ge=1e-3, le=1e4)]
Count = Annotated[int, Field(ge=1, le=MOST_TRACKS)]
Smearing = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]  # r, theta, z


class _Stack(Settings):
    layers: Annotated[int, Field(ge=1, le=16)]
    first: Length
    spacing: Length = 1.0

    @property
    def places(self) -> list[float]:
        return [self.first + k * self.spacing for k in range(self.layers)]


class Discs(_Stack):
    """So many on each side, from `z = first` on."""

    radius: Length = 1.0


class Cylinders(_Stack):
    """From `r = first` on. `half_length` is the outermost's, and all cover the same angles."""

    half_length: Length = 1.0


class Shell(NamedTuple):
    """One layer. In two dimensions every layer is a circle: a cylinder whose hits have z = 0."""

    sub_detector: SubDetector
    number: int  # within its sub-detector; even discs lie at positive z
    is_disc: bool
    place: float  # z or the radius
    extent: float  # the radius or the half length


class Reduced(Settings):
    """`docs/redvid.md` explains each key."""

    dimension: Literal[2, 3] = 3
    track_type: Literal["linear", "helical_uniform", "helical_expanding"]
    targets: tuple[SubDetector, ...] = ()
    pitch: tuple[Length, Length] = (0.8, 2.6)
    azimuth_step: Annotated[float, Field(ge=0, le=360)] = 0.0  # degrees
    tracks: Count | tuple[Count, Count] = (10, 50)
    draws: Annotated[int, Field(ge=1, le=100)] = 1
    hit_smearing: Smearing = (0.0, 0.0, 0.0)
    origin_smearing: Smearing = (0.0, 0.0, 0.0)
    efficiency: Annotated[float, Field(gt=0, le=1)] = 1.0
    noise: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    pixel: Cylinders | None = None
    short_strip: Discs | None = None
    long_strip: Discs | None = None
    barrel: Cylinders | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        places = [(shell.is_disc, shell.place) for shell in self.shells]
        if not places:
            raise ValueError(f"a reduced detector needs one of {', '.join(SUB_DETECTORS)}")
        if len(set(places)) < len(places):
            raise ValueError("two layers lie in the same place")
        if any(getattr(self, name) is None for name in self.targets):
            raise ValueError("targets names a sub-detector that is not described")
        if any(low > high for low, high in (self.pitch, self.track_range)):
            raise ValueError("pitch and tracks are ranges, from the lower end to the higher")
        if not self.aims:
            raise ValueError("a uniform helix keeps its radius, so its targets must be discs")
        return self

    @property
    def track_range(self) -> tuple[int, int]:
        return (self.tracks, self.tracks) if isinstance(self.tracks, int) else self.tracks

    @property
    def shells(self) -> list[Shell]:
        """In the order of the detector's `layers`."""
        shells = []
        for name in SUB_DETECTORS:
            if (stack := getattr(self, name)) is None:
                continue
            places, is_disc = stack.places, isinstance(stack, Discs) and self.dimension == 3
            if is_disc:
                sizes = [(side * z, stack.radius) for z in places for side in (1, -1)]
            else:
                longest = getattr(stack, "half_length", 1.0)
                sizes = [(radius, longest * radius / places[-1]) for radius in places]
            shells += [Shell(name, k, is_disc, *size) for k, size in enumerate(sizes)]
        return shells

    @property
    def aims(self) -> list[Shell]:
        """The last layers of the targets. A track aims at one of them, each as often."""
        return [
            shell
            for shell in self.shells
            if shell.sub_detector in (self.targets or SUB_DETECTORS)
            and abs(shell.place) == getattr(self, shell.sub_detector).places[-1]
            and (shell.is_disc or self.track_type != UNIFORM)
        ]
