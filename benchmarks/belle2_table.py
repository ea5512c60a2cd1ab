"""Write Belle II hits, given by channel, as a measurement table with the same ids.

    python benchmarks/belle2_table.py NAME-hits.parquet OUT-hits.parquet [--events 0 99]

The table knows no track, so a wire's flight time and signal delay are those of its middle. A time
outside the drift relation gets the relation's first or last distance. The particles are copied,
with the column `counts` that `benchmarks.layouts.score` reads.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from hitweave.detectors.detector import Detector, load_detector

LIGHT = 299.792458  # mm/ns
WEIGHTS, LEAST_WEIGHT = {"wire": 1, "point": 4}, 7  # of hits, and of a primary that counts
IDS = ["event_id", "hit_id", "particle_id"]


def vector(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip((prefix + axis for axis in "xyz"), values.T, strict=True))


def wires(hits: pd.DataFrame, detector: Detector) -> pd.DataFrame:
    layer = detector.wire_layers[hits.layer]
    wire = detector.wires[layer["first_wire"] + hits.wire.to_numpy(int)]
    slope = np.stack([wire["slope_x"], wire["slope_y"], np.ones(len(wire))], axis=1)
    half_z, stretch = (layer["z_forward"] - layer["z_backward"]) / 2, np.linalg.norm(slope, axis=1)
    middle = slope * (layer["z_backward"] + half_z)[:, None]
    middle[:, :2] += np.stack([wire["x"], wire["y"]], axis=1)
    readout, (relation,) = detector.readout, detector.calibration.drift
    time = (readout.tdc_zero - hits.tdc) * readout.tdc_ns
    time -= np.linalg.norm(middle, axis=1) / LIGHT + half_z / readout.wire_speed
    return hits[IDS].assign(
        kind="wire",
        **vector("", middle),
        **vector("v", slope / stretch[:, None]),
        half_length=half_z * stretch,
        drift_distance=np.interp(time, relation.time, relation.distance),
        sigma_u=np.interp(time, relation.time, relation.resolution),
        charge=hits.adc,
    )


def points(hits: pd.DataFrame, detector: Detector) -> pd.DataFrame:
    address = ["layer", "ladder", "sensor"]
    known = pd.MultiIndex.from_arrays([detector.sensors[name] for name in address])
    rows = pd.Series(np.arange(len(known)), known).loc[pd.MultiIndex.from_frame(hits[address])]
    sensor = detector.sensors[rows]
    return hits[[*IDS, *"xyz"]].assign(
        kind="point",
        **vector("u", sensor["u"]),
        **vector("v", sensor["v"]),
        sigma_u=sensor["sigma_u"],
        sigma_v=sensor["sigma_v"],
    )


def particles_file(hits_file: Path) -> Path:
    return hits_file.with_name(hits_file.name.replace("-hits", "-particles"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("hits", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--events", type=int, nargs=2, default=(0, 99), metavar=("FIRST", "LAST"))
    options = parser.parse_args()
    if "-hits" not in options.out.name:
        parser.error("the output's name needs '-hits', so that its particles can lie beside it")
    chosen = [("event_id", ">=", options.events[0]), ("event_id", "<=", options.events[1])]
    hits, detector = pd.read_parquet(options.hits, filters=chosen), load_detector("belle2")
    on_wire = hits.subdetector == "cdc"
    table = pd.concat([wires(hits[on_wire], detector), points(hits[~on_wire], detector)])
    table = table.astype(dict.fromkeys(table.select_dtypes(float), "f4"))
    table.sort_values(["event_id", "hit_id"]).to_parquet(options.out, index=False)

    particles = pd.read_parquet(particles_file(options.hits), filters=chosen)
    weights = table.kind.map(WEIGHTS).groupby([table.event_id, table.particle_id]).sum()
    weight = particles.join(weights.rename("weight"), on=["event_id", "particle_id"]).weight
    particles["counts"] = particles.primary & (weight >= LEAST_WEIGHT)
    particles.to_parquet(particles_file(options.out), index=False)


if __name__ == "__main__":
    main()
