"""The columns and rows of a description's planes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import PLANE
from hitweave.errors import InputError
from hitweave.events.collection import Array, offsets_of

MOST_PIXELS = 2**36  # in all planes, so that an event and a pixel fit one integer
BORDER = 4  # unused pixels round each plane, so that no neighbour is sought on another


@dataclass(frozen=True)
class PixelMatrices:
    """Each array has a row for each layer. Columns run along u and rows along v."""

    plane: Array  # the number by which raw pixels name it
    shape: Array  # its columns and rows; 0 unless it is a plane of points with both pitches
    pitch: Array
    corner: Array  # the u and v at which column 0 and row 0 begin
    cluster_time: Array

    @property
    def stride(self) -> Array:
        """From a pixel's address to that in the next column."""
        return self.shape[:, 1] + 2 * BORDER

    @property
    def first_address(self) -> Array:
        """Of each layer, and then the number of all."""
        return offsets_of((self.shape[:, 0] + 2 * BORDER) * self.stride)

    def address(self, layer: Array, column: Array, row: Array) -> Array:
        return self.first_address[layer] + (column + BORDER) * self.stride[layer] + row + BORDER

    def pixel(self, address: Array) -> tuple[Array, Array, Array]:
        """The layer, column and row of each address."""
        layer = np.searchsorted(self.first_address, address, "right") - 1
        column, row = np.divmod(address - self.first_address[layer], self.stride[layer])
        return layer, column - BORDER, row - BORDER


def plane_numbers(detector: Detector) -> list[int]:
    layers = detector.description.layers
    return [k if layer.plane is None else layer.plane for k, layer in enumerate(layers)]


@lru_cache(maxsize=4)
def pixel_matrices(detector: Detector) -> PixelMatrices:
    described, layers = detector.description.layers, detector.layers[: len(plane_numbers(detector))]
    pitch = np.column_stack([layers["pitch_u"], layers["pitch_v"]])
    size = 2 * np.column_stack([layers["s_high"], layers["t_high"]])
    are_points = np.array([layer.kind == "point" for layer in described], bool)
    has_pixels = (layers["kind"] == PLANE) & are_points & (pitch > 0).all(axis=1)
    shape = np.divide(size, pitch, out=np.zeros_like(size), where=has_pixels[:, None]).round()
    if (shape + 2 * BORDER).prod(axis=1).sum() > MOST_PIXELS:
        raise InputError(
            f"The detector '{detector.name}' has more pixels than the limit of {MOST_PIXELS:,}."
        )
    plane = np.array(plane_numbers(detector), np.int64)
    if len(np.unique(plane)) < len(plane):
        raise InputError(f"Two layers of the detector '{detector.name}' have the same `plane`.")
    cluster_time = np.array([layer.cluster_time or np.inf for layer in described])
    return PixelMatrices(plane, shape.astype(np.int64), pitch, -shape * pitch / 2, cluster_time)


def masked_addresses(detector: Detector) -> Array:
    """Those of the calibration's hot pixels."""
    matrices, calibration = pixel_matrices(detector), detector.calibration
    pixels = np.array(calibration.hot_pixels or (), np.int64).reshape(-1, 3)
    shape = np.r_[matrices.shape, [[-1, -1]]].take(pixels[:, 0], axis=0, mode="clip")
    if (beyond := (pixels[:, 1:] > shape).any(axis=1)).any():
        raise InputError(
            f"The calibration '{calibration.name}' masks the pixel {pixels[beyond][0].tolist()},"
            f" which is no layer, column and row of the detector '{detector.name}'."
        )
    return matrices.address(*pixels.T)
