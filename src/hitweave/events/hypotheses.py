"""The columns of identification, and those of a track's fits with further masses.

Such a fit has the same columns as the track's own, each with a prefix, as in `kaon_px`.
"""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from hitweave.events.collection import Collection

SPECIES = ("electron", "muon", "pion", "kaon", "proton", "deuteron")
LIKELIHOODS = tuple(f"log_likelihood_{name}" for name in SPECIES)
DEDX_COLUMNS = ("dedx", "dedx_error", *LIKELIHOODS)
LIKELIEST = "likeliest"

_Value = TypeVar("_Value")


def likeliest_fit(tracks: Collection) -> Collection:
    """The same tracks, each with the state, covariance and `mass` of its likeliest fit."""
    return fit_named(tracks, LIKELIEST)


def fit_named(tracks: Collection, name: str) -> Collection:
    """The tracks with the columns of this fit in the place of their own, if they have it."""
    prefix = f"{name}_"
    own = (k for k in tracks.columns if k.startswith(prefix))
    return tracks.with_columns(**{k.removeprefix(prefix): tracks[k] for k in own})


def prefixed(name: str, columns: Mapping[str, _Value]) -> dict[str, _Value]:
    return {f"{name}_{key}": value for key, value in columns.items()}


def further_fits(columns: Iterable[str]) -> list[str]:
    """The names of the fits among these columns of tracks."""
    names = list(columns)
    stems = [name.removesuffix("_mass") for name in names if name.endswith("_mass")]
    return [stem for stem in stems if f"{stem}_covariance" in names and f"{stem}_ndf" in names]
