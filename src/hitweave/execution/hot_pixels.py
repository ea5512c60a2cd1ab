"""Find the hot pixels once, before a run, in a first part of the input that no option changes."""

import logging
from dataclasses import replace

import numpy as np

from hitweave.calibration.hot_pixels import hot_pixels
from hitweave.detectors.detector import Detector
from hitweave.detectors.pixel_matrix import pixel_matrices, plane_numbers
from hitweave.events.collection import Array
from hitweave.execution.inputs import Inputs, load_setup
from hitweave.execution.learning import BEAM_ROWS, lowest_ids
from hitweave.formats.grouping import grouped
from hitweave.formats.opening import open_source
from hitweave.formats.raw_pixels import has_raw_pixels, read_addresses
from hitweave.formats.table import CHUNK_ROWS, Table

_MOST_NAMED = 8


def with_hot_pixels(inputs: Inputs) -> Inputs:
    """Raw pixels whose calibration has no list of hot ones get it."""
    detector = inputs.detector
    if detector.calibration.hot_pixels is not None or not detector.layers["pitch_u"].any():
        return inputs
    with inputs.downloads.naming_urls():
        if not len(addresses := _first_addresses(inputs)):
            return inputs
    found = hot_pixels(addresses, pixel_matrices(detector))
    calibration = detector.calibration.model_copy(update={"hot_pixels": found})
    setup = inputs.setup._replace(calibration_copy=calibration.to_toml())
    inputs = replace(inputs, setup=setup, detector=load_setup(setup))
    if found:
        logging.getLogger("hitweave").warning(_in_words(inputs.detector))
    return inputs


def _first_addresses(inputs: Inputs) -> Array:
    parts, left = [np.zeros(0, np.int64)], BEAM_ROWS
    for source in inputs.sources:
        if left <= 0 or not (
            isinstance(table := open_source(source), Table) and has_raw_pixels(table)
        ):
            break
        with grouped(table, "event_id") as found:
            for rows in found.rows(4 * CHUNK_ROWS, lowest_ids(source, left)):
                parts.append(read_addresses(rows, inputs.detector))
                left -= len(rows)
    return np.concatenate(parts)


def _in_words(detector: Detector) -> str:
    pixels, planes = detector.calibration.hot_pixels or (), plane_numbers(detector)
    named = [f"({planes[layer]}, {column}, {row})" for layer, column, row in pixels[:_MOST_NAMED]]
    more = f" and {len(pixels) - _MOST_NAMED:,} more" * (len(pixels) > _MOST_NAMED)
    return f"Hot pixels are masked, by plane, column and row: {', '.join(named)}{more}."
