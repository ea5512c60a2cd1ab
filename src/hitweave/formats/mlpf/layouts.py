"""The one table of MLPF's data sets: their features in order, and their classes.

Features have hitweave's names here. The same width does not mean the same features.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from hitweave.errors import InputError
from hitweave.events.flow import CLASSES

OBJECTS, HITS = REPRESENTATIONS = ("objects", "hits")  # tracks and clusters, or raw hits
# The kinds of element in each, in the order of their rows.
KINDS = {OBJECTS: ("track", "cluster"), HITS: ("hit_tracker", "hit_calo")}
DEFAULT_VERSION = "3.2.1"
IN_TRACKER = 3  # a tracker hit's `subdetector`

JET = ("pt", "eta", "phi", "energy")
PARTICLE = (
    *("pdg", "charge", "pt", "eta", "sin_phi", "cos_phi", "energy", "ispu", "generator_status"),
    *("simulator_status", "track_weight", "cluster_weight", "jet", "particle_number"),
)
TRACK = (
    *("kind", "pt", "eta", "sin_phi", "cos_phi", "p", "chi2", "ndf", "dedx", "dedx_error"),
    *("inner_radius", "tan_lambda", "d0", "omega", "z0", "time"),
)
_DEPOSIT = ("kind", "et", "eta", "sin_phi", "cos_phi", "energy", "x", "y", "z")
CLUSTER = (
    *(*_DEPOSIT, "theta", "energy_ecal", "energy_hcal", "energy_other", "n_hits"),
    *("sigma_x", "sigma_y", "sigma_z", "n_muon_hits", "energy_muon"),
)
HIT = (*_DEPOSIT, "time", "subdetector", "type", "system", "side", "readout_layer")
_CMS = (
    *("kind", "pt", "eta", "sin_phi", "cos_phi", "energy", "layer", "depth", "charge", "trajpoint"),
    *("eta_ecal", "phi_ecal", "eta_hcal", "phi_hcal", "muon_dt_hits", "muon_csc_hits", "muon_type"),
    *("px", "py", "pz", "deltap", "sigmadeltap", "gsf_electronseed_trkorecal"),
    *(f"gsf_electronseed_dnn{i}" for i in range(1, 6)),
    *("num_hits", "cluster_flags", "corr_energy", "corr_energy_err", "vx", "vy", "vz", "pterror"),
    *("etaerror", "phierror", "lambd", "lambdaerror", "theta", "thetaerror", "time", "timeerror"),
    *(f"{angle}error{i}" for angle in ("eta", "phi") for i in range(1, 5)),
    *("sigma_x", "sigma_y", "sigma_z"),
)
_CMS_CLASSES = (0, 211, 130, 1, 2, 22, 11, 13, 15)  # 1 and 2 are of the forward calorimeter

# For each version: the widths of clusters, of hits and of particles. Later columns were appended.
_WIDTHS = {
    "2.5.0": (17, None, 13),
    "2.6.0": (17, None, 13),
    "3.0.0": (17, None, 13),
    "3.1.0": (17, 12, 13),
    "3.1.1": (17, 12, 13),
    "3.2.0": (17, 12, 14),
    "3.2.1": (17, 15, 14),
    "3.2.2": (None, 15, 14),
    "3.3.0": (None, 15, 14),
    "3.4.0": (19, 15, 14),
}


@dataclass(frozen=True)
class Layout:
    detector: str
    representation: str
    version: str
    features: Mapping[str, tuple[str, ...]]  # of each kind of element
    particle: tuple[str, ...]  # the columns of `ytarget` and `ycand`
    classes: tuple[int, ...] = CLASSES  # Parquet holds these codes, and TFDS their indices

    @property
    def width(self) -> int:
        """Of `X`, in which the shorter kinds are padded with zeros."""
        return max(map(len, self.features.values()))


def _key4hep(detector: str, version: str) -> list[Layout]:
    cluster, hit, particle = _WIDTHS[version]
    features = {
        OBJECTS: cluster and {"track": TRACK, "cluster": CLUSTER[:cluster]},
        HITS: hit and dict.fromkeys(KINDS[HITS], HIT[:hit]),
    }
    return [Layout(detector, k, version, v, PARTICLE[:particle]) for k, v in features.items() if v]


LAYOUTS = {
    (layout.detector, layout.representation, layout.version): layout
    for layout in (
        *(one for name in ("cld", "clic") for v in _WIDTHS for one in _key4hep(name, v)),
        Layout("cms", OBJECTS, "3.2.0", {"element": _CMS}, PARTICLE, _CMS_CLASSES),
    )
}
READ_ONLY = ("cms",)


def find_layout(detector: str, representation: str, version: str) -> Layout:
    if (layout := LAYOUTS.get((detector, representation, version))) is not None:
        return layout
    if representation not in REPRESENTATIONS:
        raise InputError(f"The representation is objects or hits, not '{representation}'.")
    known = [key[2] for key in LAYOUTS if key[:2] == (detector, representation)]
    if not known:
        raise InputError(f"No MLPF data set of {representation} is known for '{detector}'.")
    raise InputError(
        f"Version {version} of MLPF's {detector} {representation} is unknown, and its features may"
        f" differ from those of {', '.join(known)}."
    )
