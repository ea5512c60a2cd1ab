"""Silicon: where steps cross sensors, and the strip points and pixel hits that they leave."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.events.records import with_room
from hitweave.events.schema import SVD
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.vectors import Vector, dot, moved, radius, vector
from hitweave.simulation.records import DEPOSIT, ZERO, along, blank_hits, record_passage, start_hit
from hitweave.simulation.response import Response

_EXCITATION, _PLATEAU = 173e-9, 6.0
_CHARGE_PER_MM = 74.0  # thousands of electrons
_NOISE_U, _NOISE_V = 1.33, 0.91  # of a cluster, in the same unit
_MERGING_U, _MERGING_V = 12.0, 19.0  # clusters within this many resolutions, two strips, are one
_WINDOW, _COINCIDENCE = 60.0, 20.0  # ns

# `deposit` is the row of the cluster's largest contribution.
_CLUSTER = np.dtype([("deposit", "i8"), *[(k, "f8") for k in ("at", "charge", "time", "snr")]])


@kernel
def sensor_deposits(steps: Array, sensors: Array) -> Array:
    """One deposit wherever a step passes through a sensor's mid-plane."""
    reach = 0.0
    for sensor in sensors:
        extent = max(sensor.width, sensor.forward_width) + sensor.length * radius(vector(sensor.v))
        reach = max(reach, radius(vector(sensor.centre)) + 0.5 * extent)
    deposits, n = np.empty(len(sensors), DEPOSIT), ZERO
    for step in steps:
        if radius((step.x, step.y, step.z)) < reach + step.length:
            deposits = with_room(deposits, n, len(sensors))
            n = _cross_sensors(step, sensors, deposits, n)
    return deposits[:n]


@inline
def _local(position: Vector, sensor: Record, axis: Array) -> float:
    return dot(moved(position, vector(sensor.centre), -1.0), vector(axis))


@inner
def _cross_sensors(step: Record, sensors: Array, deposits: Array, n: int) -> int:
    start, end = (step.x, step.y, step.z), along(step, step.length)[0]
    for row in range(len(sensors)):
        sensor = sensors[row]
        before, after = _local(start, sensor, sensor.normal), _local(end, sensor, sensor.normal)
        if (before < 0) == (after < 0):
            continue
        if abs(_local(start, sensor, sensor.v)) > 0.5 * sensor.length + step.length:
            continue
        path, position, cosine = step.length * before / (before - after), start, 1.0
        for _ in range(4):
            position, direction = along(step, path)
            cosine = dot(direction, vector(sensor.normal))
            path -= _local(position, sensor, sensor.normal) / math.copysign(
                abs(cosine) + 1e-9, cosine
            )
            path = min(max(path, 0.0), step.length)
        v = _local(position, sensor, sensor.v) / sensor.length
        width = sensor.width + (v + 0.5) * (sensor.forward_width - sensor.width)
        if abs(v) <= 0.5 and abs(_local(position, sensor, sensor.u)) <= 0.5 * width:
            deposit = deposits[n]
            deposit.layer, deposit.element = sensor.layer, row
            deposit.path = sensor.thickness / max(abs(cosine), 0.03)
            record_passage(deposit, step, path, _EXCITATION, _PLATEAU)
            n += 1
    return n


@kernel
def sensor_hits(rng: Generator, deposits: Array, sensors: Array, response: Response) -> Array:
    """Hits in order of sensor and position. Strips pair every u cluster with every v in time."""
    # The deposits that each sensor sees, as linked lists.
    head, following = np.full(len(sensors), -1), np.full(len(deposits), -1)
    charge, count = np.empty(len(deposits)), np.zeros(len(sensors), np.int64)
    for i in range(len(deposits)):
        deposit = deposits[i]
        if abs(deposit.time) < _WINDOW and rng.random() < response.sensor_efficiency:
            following[i], head[deposit.element] = head[deposit.element], i
            count[deposit.element] += 1
            landau = 1 + 0.08 * rng.standard_normal() + 0.06 / (rng.random() + 0.003)
            charge[i] = (
                _CHARGE_PER_MM * response.strip_gain * deposit.path * deposit.ionisation * landau
            )
    room = ZERO
    for crossings in count:
        room += int(crossings) ** 2
    hits, n = blank_hits(room), 0
    us, vs = np.empty(len(deposits), _CLUSTER), np.empty(len(deposits), _CLUSTER)

    for row in range(len(sensors)):
        if head[row] < 0:
            continue
        sensor = sensors[row]
        strips = sensor.subdetector == SVD
        n_u = _sorted(us, deposits, charge, head[row], following, sensor, sensor.u)
        n_v = _sorted(vs, deposits, charge, head[row], following, sensor, sensor.v)
        n_u = _read(rng, us, n_u, sensor.sigma_u, _NOISE_U, strips * _MERGING_U, response)
        n_v = _read(rng, vs, n_v, sensor.sigma_v, _NOISE_V, strips * _MERGING_V, response)
        for i in range(n_u):
            for j in range(n_v):
                u, v, hit = us[i], vs[j], hits[n]
                real = u.deposit == v.deposit
                if not (abs(u.time - v.time) < _COINCIDENCE if strips else real):
                    continue
                n += 1
                if real:
                    start_hit(hit, deposits[u.deposit])
                hit.subdetector, hit.layer = sensor.subdetector, sensor.layer
                hit.ladder, hit.sensor = sensor.ladder, sensor.sensor
                on_u = moved(vector(sensor.centre), vector(sensor.u), u.at)
                hit.x, hit.y, hit.z = moved(on_u, vector(sensor.v), v.at)
                if strips:
                    hit.cluster_u, hit.charge_u, hit.time_u, hit.snr_u = i, u.charge, u.time, u.snr
                    hit.cluster_v, hit.charge_v, hit.time_v, hit.snr_v = j, v.charge, v.time, v.snr
    return hits[:n]


@inner
def _sorted(
    clusters: Array,
    deposits: Array,
    charge: Array,
    row: int,
    following: Array,
    sensor: Record,
    axis: Array,
) -> int:
    """Put a sensor's deposits in order along one of its axes, and count them."""
    n = 0
    while row >= 0:
        deposit = deposits[row]
        at, slot = _local((deposit.x, deposit.y, deposit.z), sensor, axis), n
        while slot > 0 and clusters[slot - 1].at > at:
            clusters[slot] = clusters[slot - 1]
            slot -= 1
        cluster = clusters[slot]
        cluster.deposit, cluster.at, cluster.charge, cluster.time = (
            row,
            at,
            charge[row],
            deposit.time,
        )
        row, n = following[row], n + 1
    return n


@inner
def _read(
    rng: Generator,
    clusters: Array,
    count: int,
    sigma: float,
    noise: float,
    merging: float,
    response: Response,
) -> int:
    """Merge neighbouring clusters in place, add the readout's errors, and count what is left."""
    n = i = 0
    while i < count:
        largest, total, moment, edge = i, 0.0, 0.0, clusters[i].at
        while i < count and (total == 0 or clusters[i].at - edge < merging * sigma):
            part = clusters[i]
            total, moment, edge = total + part.charge, moment + part.charge * part.at, part.at
            if part.charge > clusters[largest].charge:
                largest = i
            i += 1
        clusters[n] = clusters[largest]
        cluster = clusters[n]
        cluster.at = (
            moment / total + sigma * response.strip_resolution_scale * rng.standard_normal()
        )
        cluster.charge = abs(total + 1.45 * response.strip_noise * rng.standard_normal())
        cluster.time += response.strip_time_shift
        cluster.time += response.strip_time_resolution * rng.standard_normal()
        cluster.snr = cluster.charge / (noise * response.strip_noise)
        cluster.snr *= math.exp(0.15 * rng.standard_normal())
        n += 1
    return n
