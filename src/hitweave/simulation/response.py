"""How the readout responds, and how that varies between training events."""

from typing import NamedTuple

from numpy.random import Generator

from hitweave.events.collection import Array


class Response(NamedTuple):
    """What a calibration does not say. The defaults follow the Geant4 reference sample.

    Give floats, not integers: another type compiles the kernels again.
    """

    wire_efficiency: float = 0.94
    dead_boards: float = 0.0  # mean number of blocks of 3 layers by 16 wires
    # True: the calibration's Gaussian round the closest approach, which is what a fit assumes.
    # False: charge drifts from inside the cell only, and never arrives before the particle.
    gaussian_drift: bool = False
    resolution_scale: float = 1.0
    time_shift: float = 0.0  # ns
    drift_scale: float = 1.0
    edge_slowing: float = 0.0  # the drift time's relative growth at a cell's edge
    window_start: float = -130.0  # ns
    window_scale: float = 1.0  # on the end of each layer's time window
    gain: float = 2.6  # typical ADC counts per mm of a minimum-ionising particle
    adc_power: float = 1.0  # below 1, large pulses saturate
    adc_spread: float = 0.5
    adc_threshold: float = 1.5
    tot_scale: float = 1.0
    cross_talk: float = 0.26  # the chance that a large pulse fires another channel of its chip
    cross_talk_onset: float = 800.0  # ADC counts
    cross_talk_adc: float = 15.0  # its largest pulse

    sensor_efficiency: float = 0.99
    strip_resolution_scale: float = 1.0
    strip_gain: float = 1.0
    strip_noise: float = 1.0
    strip_time_resolution: float = 3.0  # ns
    strip_time_shift: float = 0.0

    soft_background: float = 0.25  # the share of the chamber's background in small clusters
    sensor_background: float = 1.0  # relative to the chamber's


def varied_response(rng: Generator) -> Response:
    """A response near the default in four events of ten, and far from it in the others."""
    if rng.random() < 0.4:
        return Response(time_shift=rng.normal(0, 1), resolution_scale=rng.uniform(0.9, 1.2))
    usual, uniform = Response(), rng.uniform
    return Response(
        wire_efficiency=uniform(0.88, 0.99),
        dead_boards=max(uniform(-10, 15), 0.0),
        gaussian_drift=rng.random() < 0.5,
        resolution_scale=0.8 + 2.2 * rng.random() ** 2,
        time_shift=rng.normal(0, 4),
        drift_scale=rng.normal(1, 0.04),
        edge_slowing=uniform(-0.1, 0.2),
        window_scale=uniform(0.85, 1.03),
        gain=usual.gain * rng.lognormal(0, 0.2),
        adc_power=uniform(0.7, 1.05),
        adc_spread=uniform(0.22, 0.55),
        adc_threshold=max(uniform(-10, 16), 0.0),
        tot_scale=uniform(0.8, 1.25),
        cross_talk=uniform(0.03, 0.35),
        cross_talk_onset=uniform(300, 1200),
        cross_talk_adc=uniform(10, 35),
        sensor_efficiency=uniform(0.95, 1),
        strip_resolution_scale=uniform(0.8, 2),
        strip_gain=rng.lognormal(-0.05, 0.15),
        strip_noise=rng.lognormal(0, 0.2),
        strip_time_resolution=uniform(2, 5),
        strip_time_shift=rng.normal(0, 2),
        soft_background=uniform(0.1, 0.85),
        sensor_background=rng.lognormal(0, 0.4),
    )


def varied_layers(rng: Generator, layers: Array) -> Array:
    """Layers as they may be if their description is a little off."""
    varied, resolution = layers.copy(), rng.uniform(0.6, 1.2)
    varied["sigma_u"] *= resolution
    varied["sigma_v"] *= resolution
    varied["radiation_lengths"] *= rng.uniform(0.5, 1.3) * rng.uniform(0.85, 1.15, len(layers))
    varied["electrons"] *= rng.uniform(0.3, 1.3)
    varied["efficiency"] **= rng.uniform(0.1, 2)
    return varied


def varied_level(rng: Generator) -> float:
    """A background level from 0 to 5, most often near the low level, 1, or the high one, 4."""
    choice = rng.random()
    if choice < 0.45:
        return rng.uniform(0.8, 1.2)
    return rng.uniform(3.5, 4.5) if choice < 0.75 else rng.uniform(0, 5)
