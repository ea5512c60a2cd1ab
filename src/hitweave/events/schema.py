"""The columns of each collection and their types.

A measurement that a hit's sub-detector does not make is -1 if an integer and NaN if a float.
"""

import numpy as np

SUBDETECTORS = ("cdc", "svd", "pxd", "point")
CDC, SVD, PXD, POINT = range(4)  # a point's `layer` is its row in the detector's `layers`, or -1

WIRE_COLUMNS = dict.fromkeys(("wire", "tdc", "adc", "tot"), np.int32)
POINT_COLUMNS = {
    **dict.fromkeys(("ladder", "sensor"), np.int32),
    **dict.fromkeys(("x", "y", "z"), np.float64),
}
STRIP_COLUMNS = {
    **dict.fromkeys(("cluster_u", "cluster_v"), np.int32),
    **dict.fromkeys(("charge_u", "charge_v", "time_u", "time_v", "snr_u", "snr_v"), np.float64),
}
# An event has each of these on all the hits of its sub-detector, or on none.
OPTIONAL = ("adc", "tot", "charge_u", "charge_v", "time_u", "time_v", "snr_u", "snr_v")
# Every batch of wires and strips has all of these, with -1 or NaN for what the readout lacks.
MEASUREMENTS = {
    "subdetector": np.int8,
    "layer": np.int32,
    **WIRE_COLUMNS,
    **POINT_COLUMNS,
    **STRIP_COLUMNS,
}
SIZE_COLUMNS = dict.fromkeys(("size_u", "size_v"), np.int32)  # a cluster's extent in cells
# A batch of space points has these instead.
POINT_MEASUREMENTS = {k: MEASUREMENTS[k] for k in ("subdetector", "layer", *"xyz")} | SIZE_COLUMNS
# It also has those of the measurement table's columns that its file has: see `docs/formats.md`.
HIT_KINDS = ("point", "strip", "wire")
STRIP, WIRE = 1, 2  # a hit's `kind`; without that column, every hit is a point
SHAPE_COLUMNS: dict[str, type] = {
    "kind": np.int8,
    **dict.fromkeys(("ux", "uy", "uz", "vx", "vy", "vz", "half_length"), np.float64),
    **dict.fromkeys(("sigma_u", "sigma_v", "drift_distance", "drift_time"), np.float64),
}
SIGNAL_COLUMNS = {**dict.fromkeys(("time", "sigma_t", "charge"), np.float64), "module": np.int64}
OWN_COLUMNS = SHAPE_COLUMNS | SIGNAL_COLUMNS
OBSERVED = MEASUREMENTS | SIZE_COLUMNS | OWN_COLUMNS  # all that a finder may see
# `track_id` (-1: none) is there after reconstruction. `particle_id` (0: background, -1: unknown)
# is there with truth, and so may be `weight`, the hit's share of the TrackML score.
HITS = {
    **dict.fromkeys(("hit_id", "track_id"), np.int64),
    **MEASUREMENTS,
    **SIZE_COLUMNS,
    "particle_id": np.int64,
    "weight": np.float64,
}
# A simulated hit's particle, at the wire or on the sensor; NaN for background.
TRUE_STATE = tuple(f"true_{name}" for name in ("x", "y", "z", "px", "py", "pz", "time"))

PARTICLES = {
    "particle_id": np.int64,
    "pdg": np.int64,
    **dict.fromkeys(("charge", "vx", "vy", "vz", "px", "py", "pz"), np.float64),
    "primary": np.bool_,
}
# Particles may have these too; 0 is none, or unknown. A parent that left no hit is not listed.
PARENTS = dict.fromkeys(("parent_id", "parent_pdg"), np.int64)

FIT_STATUSES = ("fitted", "too_few_hits", "bad_seed", "diverged")
FITTED, TOO_FEW_HITS, BAD_SEED, DIVERGED = range(4)

# A track starts at its first hit. One that is not FITTED has NaN parameters and charge 0.
TRACKS = {
    "track_id": np.int64,  # unique within the event
    "charge": np.int8,
    **dict.fromkeys(("x", "y", "z", "px", "py", "pz"), np.float64),
    "covariance": np.float64,  # 25 a track: see `physics/helix.py` for the five parameters
    **dict.fromkeys(("last_x", "last_y", "last_z", "last_px", "last_py", "last_pz"), np.float64),
    "mass": np.float64,
    "chi2": np.float64,
    "ndf": np.float64,  # the sum of weights less the parameters, so not a whole number
    "status": np.int8,
}
# Only some detectors' tracks have these: a unit vector, where a track may meet no field.
TRACK_EXTRAS = tuple(f"{end}direction_{axis}" for end in ("", "last_") for axis in "xyz")

TRACK_HITS = {
    "hit_id": np.int64,
    "weight": np.float64,  # 0 for an outlier, 1 for a sure hit
    "side": np.int8,  # +1: the track passes to the left of the wire, seen from +z; 0: no side
    # Measured less predicted, from a fit without this hit: drift distance, or u on a sensor.
    "residual": np.float64,
    "residual_error": np.float64,  # of the measurement and the prediction together
    "drift_time": np.float64,  # after flight and wire delay; NaN on a sensor
}
# Files of release 0.1.0 lack these. They are NaN for a strip or a wire.
TRACK_HIT_EXTRAS = dict.fromkeys(("residual_v", "residual_v_error"), np.float64)
