"""Pulse heights as the finders expect them, whatever the readout gave.

The finders tell background by its amplitude. So, event by event, a column on another scale is
rescaled, and one that is absent or says nothing gets values that a track's hits could have.
Only the finders see these values.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, SVD
from hitweave.jit.kernel import kernel


class _Scale(NamedTuple):
    level: float  # what `_levels` gives for an ordinary event
    tolerance: float  # the factor by which ordinary events differ from that


_ADC, _TOT = _Scale(36.0, 1.8), _Scale(3.3, 1.6)
_CHARGE, _SNR = _Scale(32.0, 2.5), _Scale(24.0, 2.5)
# High for a track's wire, so that the networks ask more of its neighbours before they trust it.
_UNKNOWN_ADC = 160.0
_TYPICAL_CHARGE, _SNR_PER_CHARGE = 38.0, 0.77
# The time over threshold grows as the logarithm of the pulse height.
_ADC_AT_NO_TOT, _TOT_PER_E_FOLD, _LONGEST_TOT = 4.55, 1.86, 14.0
_LEAST = 0.5  # counts: what a reading of 0 stands for
_MOST_ZEROS = 0.1  # of an event's wires
_BINS_PER_OCTAVE, _OCTAVES = 4, 32  # on either side of 1
# Background lies both below and above the signal. Between these quantiles the two balance.
_LOW, _HIGH = 0.1, 0.65


def standard_amplitudes(events: Events) -> Events:
    """An ordinary event keeps its values."""
    hits = events.hits
    return replace(events, hits=hits.with_columns(**_of_wires(hits), **_of_strips(events)))


def lacks_amplitudes(standard: Collection) -> Array:
    """By event, for hits with standard amplitudes: whether no wire has one of its own."""
    own = (standard["subdetector"] == CDC) & (standard["adc"] != _UNKNOWN_ADC)
    return _counts(own, standard.offsets) == 0


def _counts(flags: Array, offsets: Array) -> Array:
    return np.diff(np.searchsorted(np.flatnonzero(flags), offsets))


def _of_wires(hits: Collection) -> dict[str, Array]:
    on_wire = hits["subdetector"] == CDC
    gains = [
        _gains(hits[name], on_wire, hits.offsets, scale, _LEAST)
        for name, scale in (("adc", _ADC), ("tot", _TOT))
    ]
    # Such zeros are wires that were not read, or a scale too coarse to tell signal by.
    n_zeros, n_wires = (_counts(rows, hits.offsets) for rows in (hits["adc"] == 0, on_wire))
    gains[0][n_zeros > _MOST_ZEROS * n_wires] = np.nan
    if all((gain == 1).all() for gain in gains):
        return {}
    adc_gain, tot_gain = (np.repeat(gain, hits.counts) for gain in gains)
    adc, tot = hits["adc"] * adc_gain, hits["tot"] * tot_gain
    from_tot = _ADC_AT_NO_TOT * np.exp(tot.clip(max=_LONGEST_TOT) / _TOT_PER_E_FOLD)
    adc = _or_else(adc, _or_else(from_tot, _UNKNOWN_ADC))
    return {
        name: np.where(on_wire, np.rint(values).clip(max=2**30), -1).astype(np.int32)
        for name, values in (("adc", adc), ("tot", _or_else(tot, -1)))
    }


def _of_strips(events: Events) -> dict[str, Array]:
    hits = events.hits
    on_strip = hits["subdetector"] == SVD
    columns: dict[str, Array] = {}
    for name, scale in (("charge", _CHARGE), ("snr", _SNR)):
        # One gain for both sides, since their agreement tells a point from a ghost.
        gain = _gains(hits[f"{name}_u"] + hits[f"{name}_v"], on_strip, hits.offsets, scale, 0.0, 2)
        for side in "uv" if (gain != 1).any() else "":
            charge = columns.get(f"charge_{side}", hits[f"charge_{side}"])
            typical = _TYPICAL_CHARGE if name == "charge" else _SNR_PER_CHARGE * charge
            values = _or_else(hits[f"{name}_{side}"] * np.repeat(gain, hits.counts), typical)
            columns[f"{name}_{side}"] = np.where(on_strip, values, np.nan)
    for name in ("time_u", "time_v"):
        if (untimed := on_strip & np.isnan(hits[name])).any():
            columns[name] = np.where(untimed, events.t0[hits.group], hits[name])
    return columns


def _or_else(values: Array, otherwise: Array | float) -> Array:
    return np.where(np.isnan(values), otherwise, values)


def _gains(
    values: Array, used: Array, offsets: Array, scale: _Scale, least: float, summed: int = 1
) -> Array:
    """By event: the factor to the usual scale, or NaN if the values say nothing."""
    gain = summed * scale.level / _levels(values.astype(np.float64), used, offsets, least)
    ordinary = (gain == 0) | ((gain < scale.tolerance) & (gain > 1 / scale.tolerance))
    return np.where(ordinary, 1.0, gain)


@kernel
def _levels(values: Array, used: Array, offsets: Array, least: float) -> Array:
    """By event: a trimmed geometric mean. NaN if the values hardly differ; infinite with none."""
    levels = np.full(len(offsets) - 1, np.inf)
    counts = np.zeros(2 * _OCTAVES * _BINS_PER_OCTAVE + 1)
    for event in range(len(levels)):
        counts[:], n = 0.0, 0
        for row in range(offsets[event], offsets[event + 1]):
            if used[row]:
                value = max(values[row], least)
                octave = min(max(math.log2(value), -_OCTAVES), _OCTAVES) if value > 0 else -_OCTAVES
                counts[int((octave + _OCTAVES) * _BINS_PER_OCTAVE + 0.5)] += 1
                n += 1
        if n == 0:
            continue
        below, total, filled = 0.0, 0.0, 0
        for k in range(len(counts)):
            above = below + counts[k] / n
            total += k * max(min(above, _HIGH) - max(below, _LOW), 0.0)
            filled += min(above, 1 - _LOW) > max(below, _LOW)
            below = above
        octave = total / (_HIGH - _LOW) / _BINS_PER_OCTAVE - _OCTAVES
        levels[event] = 2.0**octave if filled >= 3 else np.nan
    return levels
