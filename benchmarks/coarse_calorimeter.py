"""Merge CLD's cells into those of a coarse calorimeter with no times, and describe it.

    python benchmarks/coarse_calorimeter.py NAME-hits.parquet FOLDER [EVERY]

The cells become cubes of 40 mm in the ECAL, which leaves five layers, and of 120 mm in the HCAL.
With EVERY, only one layer in so many is read out and weighted up, which is a coarser sampling.
"""

import re
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

CUBES = {"ecal": (40.0, 5), "hcal": (120.0, 10), "muon": (30.0, 7)}  # mm, and layers


def sampled(cells: pa.Table, every: int) -> pa.Table:
    step = np.where(pc.equal(cells["subdetector"], "muon"), 1, every)
    energy = pa.array(step * cells["energy"].to_numpy())
    cells = cells.drop_columns("energy").append_column("energy", energy)
    return cells.filter(cells["layer"].to_numpy() % step == 0)


def merged(cells: pa.Table, links: pa.Table) -> tuple[pa.Table, pa.Table]:
    part = pc.index_in(cells["subdetector"], pa.array(CUBES)).to_numpy()
    size, number = np.array([side for side, _ in CUBES.values()])[part], part.astype(np.int64)
    for axis in "xyz":
        step = np.floor(cells[axis].to_numpy() / size)
        number = number * 1024 + step.astype(np.int64) + 512
        cells = cells.drop_columns(axis).append_column(axis, pa.array((step + 0.5) * size))
    cells = cells.append_column("cube", pa.array(number))
    links = links.join(cells, ["event_id", "cell_id"], join_type="inner", use_threads=False)
    links = links.append_column("deposit", pc.multiply(links["share"], links["energy"]))
    cells = cells.group_by(["event_id", "cube", "subdetector", *"xyz"], use_threads=False)
    links = links.group_by(["event_id", "cube", "particle_id"], use_threads=False)
    names = {"cube": "cell_id", "energy_sum": "energy", "deposit_sum": "share"}
    sums = cells.aggregate([("energy", "sum")]), links.aggregate([("deposit", "sum")])
    return tuple(t.rename_columns([names.get(k, k) for k in t.column_names]) for t in sums)


def description() -> str:
    text = (files("hitweave.detectors") / "cld/detector.toml").read_text()
    text = text.replace('name = "cld"', 'name = "coarse"').replace("calibration = ", "# ")
    for part, (side, layers) in CUBES.items():
        section = rf"(\[calorimeter.{part}\][^\0]*?)layers = \d+\ncell = \S+"
        text = re.sub(section, rf"\1layers = {layers}\ncell = {side}", text, count=1)
    return text


if __name__ == "__main__":
    hits, folder = map(Path, sys.argv[1:3])
    every = int(sys.argv[3]) if len(sys.argv) > 3 else 1
    paths = {k: Path(str(hits).replace("-hits", f"-{k}")) for k in ("cells", "links", "particles")}
    folder.mkdir()
    for path in (hits, paths.pop("particles")):
        shutil.copyfile(path, folder / path.name)
    cells, links = map(pq.read_table, paths.values())
    for path, table in zip(paths.values(), merged(sampled(cells, every), links), strict=True):
        pq.write_table(table, folder / path.name)
    (folder / "coarse.toml").write_text(description())
