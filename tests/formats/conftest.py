from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.flow import DEPOSIT, LABELS, SINGLE, STORED
from hitweave.events.schema import (
    POINT,
    POINT_MEASUREMENTS,
    SVD,
    TRACK_HIT_EXTRAS,
    TRACK_HITS,
    TRACKS,
)
from hitweave.formats.read import read_events


@pytest.fixture
def hit_table(belle2):
    """Events 3, 5, 8 and 9, each with 6 wires and then 4 strip points."""
    random = np.random.default_rng(1)
    strips = belle2.sensors[belle2.sensors["subdetector"] == SVD]
    parts = []
    for event_id in (3, 5, 8, 9):
        wires = {name: random.integers(1, 56, 6) for name in ("layer", "wire", "adc", "tot")}
        wires |= {"subdetector": "cdc", "tdc": random.integers(4300, 4900, 6)}
        sensors = random.choice(strips, 4)
        position = sensors["centre"] + random.uniform(-9, 9, (4, 1)) * sensors["u"]
        points = {name: sensors[name] for name in ("layer", "ladder", "sensor")}
        points |= dict(zip("xyz", position.round(3).T, strict=True)) | {"subdetector": "svd"}
        for side in "uv":
            points[f"cluster_{side}"] = np.arange(4)
            for name in ("charge", "time", "snr"):
                points[f"{name}_{side}"] = random.uniform(5, 50, 4).round(1)
        event = pd.concat([pd.DataFrame(wires), pd.DataFrame(points)])
        event.insert(0, "hit_id", np.arange(10))
        event.insert(0, "event_id", event_id)
        parts.append(event.assign(particle_id=random.integers(0, 3, 10)))
    return pd.concat(parts, ignore_index=True)


@pytest.fixture
def particle_table():
    """Two particles in each event with hits, and in event 4, which has none."""
    table = pd.DataFrame({"event_id": np.repeat([3, 4, 5, 8, 9], 2), "particle_id": [1, 2] * 5})
    for number, name in enumerate(("vx", "vy", "vz", "px", "py", "pz")):
        table[name] = np.arange(10) + number / 8
    return table.assign(pdg=13, charge=-1, primary=[True, False] * 5)


@pytest.fixture(scope="session")
def trackml():
    return load_detector("trackml")


@pytest.fixture
def point_table():
    """Events 2 and 7, each with 30 lines through TrackML's first four barrels, and their truth."""
    random = np.random.default_rng(2)
    parts = []
    for event_id in (2, 7):
        phi, slope = np.repeat(random.uniform((-3, -1), (3, 1), (30, 2)), 4, axis=0).T
        radius, number = np.tile([32.0, 72.0, 116.0, 172.0], 30), np.repeat(np.arange(30), 4)
        columns = {
            "event_id": event_id,
            "hit_id": random.permutation(120) + 1,
            **{"x": radius * np.cos(phi), "y": radius * np.sin(phi), "z": radius * slope},
            # Odd ids above 2^53 do not survive a float. Every third is of the second generation.
            "particle_id": (100 + number << 52) + ((number % 3 == 0) << 24) + 1,
            "weight": random.uniform(0, 0.01, 120),
        }
        parts.append(pd.DataFrame(columns).round(4))
    return pd.concat(parts, ignore_index=True)


@pytest.fixture
def read_points(trackml):
    def read(path, detector=trackml, **options):
        return Events.concatenate(list(read_events(path, detector, **options)))

    return read


@pytest.fixture
def read(belle2):
    """All of a file as one batch."""
    return lambda path, **options: Events.concatenate(list(read_events(path, belle2, **options)))


@pytest.fixture
def saved(tmp_path):
    def save(table, name="sample-hits.parquet"):
        path = tmp_path / name
        (table.to_parquet if name.endswith(".parquet") else table.to_csv)(path, index=False)
        return path

    return save


@pytest.fixture
def events(hit_table, particle_table, saved, read):
    """Five events, one of them empty, with four tracks, one of them not fitted."""
    saved(particle_table, "sample-particles.parquet")
    events = read(saved(hit_table.assign(t0=hit_table.event_id / 4)))
    tracks = {name: np.arange(4).astype(dtype) for name, dtype in TRACKS.items()}
    tracks["covariance"] = np.arange(100.0).reshape(4, 25)
    tracks["px"][1] = tracks["covariance"][1] = np.nan
    track_hits = {
        name: np.arange(9).astype(dtype) for name, dtype in (TRACK_HITS | TRACK_HIT_EXTRAS).items()
    }
    return replace(
        events,
        hits=events.hits.with_columns(track_id=np.arange(40) % 3 - 1),
        tracks=Collection(offsets_of([2, 0, 0, 1, 1]), tracks),
        track_hits=Collection(offsets_of([3, 0, 2, 4]), track_hits),
    )


@pytest.fixture
def flow_events():
    """Three events with every collection of particle flow. The second is empty."""

    def rows(schema, counts=(3, 0, 2)):
        numbers = np.arange(sum(counts)) + 1
        columns = {
            k: (numbers % 2 if t is np.bool_ else numbers).astype(t) for k, t in schema.items()
        }
        return Collection(offsets_of(counts), columns)

    flow = {k: rows(v, (1, 1, 1) if k in SINGLE else (3, 0, 2)) for k, v in STORED.items()}
    flow |= {name: rows(STORED[name] | LABELS) for name in ("cells", "helices", "clusters")}
    flow["clusters"] = flow["clusters"].with_columns(candidate=np.array([1, 0, -1, 1, 1]))
    hits = rows({"hit_id": np.int64} | POINT_MEASUREMENTS | DEPOSIT | LABELS)
    hits = hits.with_columns(subdetector=np.full(5, POINT, np.int8), layer=np.full(5, -1, np.int32))
    return Events("flow", np.array([4, 6, 9]), np.zeros(3), hits, flow=flow)
