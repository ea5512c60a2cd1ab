import numpy as np
import pandas as pd
import pytest

from hitweave.events.events import Events
from hitweave.events.schema import SVD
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
