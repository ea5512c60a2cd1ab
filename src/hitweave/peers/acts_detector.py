"""ACTS's GenericDetector, which has the TrackML layout, in a uniform field."""

from collections.abc import Mapping
from pathlib import Path

import acts
import acts.examples as ex
import numpy as np
import pandas as pd

from hitweave.events.collection import Array

QUIET = acts.logging.FATAL
FIELD_Z = 2 * acts.UnitConstants.T
FIELD = acts.ConstantBField(acts.Vector3(0, 0, FIELD_Z))
PIXELS, SHORT_STRIPS, LONG_STRIPS, BARRELS = (7, 8, 9), (12, 13, 14), (16, 17, 18), (8, 13, 17)
_RESOLUTION = {  # along the module's u and v axes
    **dict.fromkeys(PIXELS, (0.0144, 0.0144)),
    **dict.fromkeys(SHORT_STRIPS, (0.023, 0.35)),
    **dict.fromkeys(LONG_STRIPS, (0.035, 3.1)),
}
MODULE_KEY = ["volume_id", "layer_id", "module_id"]
BARCODE = [f"particle_id_{part}" for part in ("pv", "sv", "part", "gen", "subpart")]
POSITION, MOMENTUM = ["vx", "vy", "vz"], ["px", "py", "pz"]
PARTICLE_COLUMNS = [*BARCODE, "particle_type", "process", *POSITION, "vt", *MOMENTUM, "m", "q"]
# ACTS numbers a disc's modules ring by ring; TrackML interleaves the rings in one sweep of azimuth.
# For each size of disc: the ring (0 = innermost) of TrackML's module 1, 2, 3, ...
_DISC_SWEEPS = {
    108: "011010110110101101101101011011010110110110101101101011" * 2,
    170: "0122012012102102102102102102102120120120120120120210210210212012012012012012012012012"
    * 2,
    98: "0110101010101010101010101010101010101010101010101"
    "0101010101101010101010101010101010101010101010101",
}
_OFF_MODULE = 20.0  # mm: far more than a strip's error, and less than any module's length


class GenericDetector:
    """ACTS's geometry, with one row of `modules` per sensor, numbered as in TrackML."""

    def __init__(self, scratch: Path) -> None:
        self._owner = ex.GenericDetector(
            logLevel=QUIET, surfaceLogLevel=QUIET, layerLogLevel=QUIET, volumeLogLevel=QUIET
        )
        self.scratch, self.geometry = scratch, self._owner.trackingGeometry()
        steps = sequencer(scratch)
        steps.addWriter(
            ex.CsvTrackingGeometryWriter(
                level=QUIET,
                trackingGeometry=self.geometry,
                outputDir=str(scratch),
                writePerEvent=False,
            )
        )
        steps.run()
        table = pd.read_csv(scratch / "detectors.csv").query("module_id > 0")
        for (volume, _), layer in table.groupby(MODULE_KEY[:2]):
            if volume not in BARRELS:
                numbers = np.argsort(list(_DISC_SWEEPS[len(layer)]), kind="stable") + 1
                table.loc[layer.index, "module_id"] = numbers[layer.module_id - 1]
        self.modules = table = table.sort_values(MODULE_KEY, ignore_index=True)
        self.centre = table[["cx", "cy", "cz"]].to_numpy()
        self.axes = table[[f"rot_{x}{a}" for a in "uv" for x in "xyz"]].to_numpy().reshape(-1, 2, 3)
        self.sigma = np.array([_RESOLUTION[volume] for volume in table.volume_id])
        # Half-widths at -v and +v, and half-length. Rectangles list two corners instead.
        bounds = table[[f"bound_param{i}" for i in range(4)]].to_numpy()
        self.half_size = np.where(bounds[:, :1] < 0, bounds[:, [2, 2, 3]], bounds[:, :3])

    def measurements(self, columns: Mapping[str, Array]) -> pd.DataFrame | None:
        """Each hit's surface, local position and variance; None if any is not on its module."""
        hits = pd.DataFrame(columns)
        module = pd.MultiIndex.from_frame(self.modules[MODULE_KEY]).get_indexer(
            pd.MultiIndex.from_frame(hits[MODULE_KEY])
        )
        offset: Array = hits[["x", "y", "z"]].to_numpy() - self.centre[module]
        reach = np.linalg.norm(self.half_size[module, 1:], axis=1) + _OFF_MODULE
        if (module < 0).any() or (np.linalg.norm(offset, axis=1) > reach).any():
            return None
        return pd.DataFrame(
            {
                "surface": self.modules.geometry_id.to_numpy()[module],
                "local": np.einsum("nax,nx->na", self.axes[module], offset).tolist(),
                "variance": (self.sigma[module] ** 2).tolist(),
            }
        )


def sequencer(scratch: Path) -> ex.Sequencer:
    """Runs one event on one thread."""
    return ex.Sequencer(
        events=1, numThreads=1, logLevel=QUIET, outputDir=str(scratch), trackFpes=False
    )


def particle_reader(particles: pd.DataFrame, scratch: Path) -> ex.CsvParticleReader:
    """Gives ACTS a table of PARTICLE_COLUMNS under the name "generated"."""
    particles.to_csv(scratch / "event000000000-generated.csv", index=False)
    return ex.CsvParticleReader(
        level=QUIET, inputDir=str(scratch), inputStem="generated", outputParticles="generated"
    )
