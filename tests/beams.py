"""A toy test beam: straight tracks with scattering, through planes that may be out of place."""

import tomllib
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.spatial.transform import Rotation


@dataclass(frozen=True)
class Plane:
    z: float
    sigma: tuple = (0.004, 0.004)
    half: tuple = (10.0, 5.0)
    tilt: float = 0.0  # about y, as built
    strips: float | None = None  # their angle from y towards x
    shift: tuple = (0.0, 0.0, 0.0)  # from where its readout believes it to be
    rotation: tuple = (0.0, 0.0, 0.0)
    x: float = 0.0
    efficiency: float = 0.99
    material: float = 0.001  # radiation lengths

    @property
    def axes(self):
        return Rotation.from_rotvec((0, self.tilt, 0)).as_matrix().T


@dataclass(frozen=True)
class Beam:
    planes: tuple = tuple(Plane(z) for z in (0, 100, 200, 400, 500, 600))
    events: int = 400
    tracks: float = 2.0  # the mean of an event
    noise: float = 0.3  # on each plane of an event
    width: tuple = (3.0, 2.0)
    divergence: float = 1e-3
    kink: float = 7e-5

    def misaligned(self, shift, angle, height=0.0, tilt=0.0, seed=1):
        rng, scales = np.random.default_rng(seed), (shift, shift, height, tilt, tilt, angle)
        moves = rng.normal(size=(len(self.planes), 6)) * scales
        moved = zip(self.planes, moves.tolist(), strict=True)
        return replace(
            self, planes=tuple(replace(p, shift=m[:3], rotation=m[3:]) for p, m in moved)
        )

    def table(self, seed=0):
        """`true_u` and `true_v` are where a particle crossed its sensor."""
        rng, parts = np.random.default_rng(seed), []
        event = np.repeat(np.arange(self.events), rng.poisson(self.tracks, self.events))
        n = len(event)
        at = np.c_[rng.normal(size=(n, 2)) * self.width, np.full(n, -50.0)]
        to = np.c_[rng.normal(size=(n, 2)) * self.divergence, np.ones(n)]
        for k, plane in enumerate(self.planes):
            centre = np.array([plane.x, 0, plane.z])
            u, v, normal = Rotation.from_rotvec(plane.rotation).apply(plane.axes)
            at = at + to * ((centre + plane.shift - at) @ normal / (to @ normal))[:, None]
            true = (at - centre - plane.shift) @ np.c_[u, v]
            inside = (abs(true) < plane.half).all(axis=1)
            kink = self.kink * _scattering(plane.material) / _scattering(0.001)
            to[:, :2] += rng.normal(size=(n, 2)) * kink * inside[:, None]
            seen = np.flatnonzero(inside & (rng.random(n) < plane.efficiency))
            n_noise = rng.poisson(self.noise * self.events)
            true = np.r_[true[seen], rng.uniform(-1, 1, (n_noise, 2)) * plane.half]
            columns = {
                "event_id": np.r_[event[seen], rng.integers(self.events, size=n_noise)],
                "particle_id": np.r_[seen + 1, np.zeros(n_noise, int)],
                "sensor_number": np.full(len(true), k),
                "true_u": true[:, 0],
                "true_v": true[:, 1],
            }
            read = true + rng.normal(size=true.shape) * plane.sigma
            parts.append(pa.table(columns | _readout(plane, centre, read)))
        table = pa.concat_tables(parts, promote_options="default").sort_by("event_id")
        return table.append_column("hit_id", [np.arange(len(table))])

    def description(self, tested=(), pitch=None):
        """As built, with the momentum at which 0.001 radiation lengths give the kinks."""
        lines = ['name = "toy"', "field = [0.0, 0.0, 0.0]"]
        for k, plane in enumerate(self.planes):
            lines += [
                f"[[layers]]\ncentre = [{plane.x}, 0, {plane.z}]",
                f"size = {[2 * h for h in plane.half]}",
                f"normal = {plane.axes[2].tolist()}\nradiation_lengths = {plane.material}",
                f"pitch = {pitch}" if pitch else f"resolution = {list(plane.sigma)}",
                "under_test = true" * (k in tested),
            ]
        momentum = _scattering(0.001) / self.kink
        lines.append(f"[source]\nmomentum = [{momentum}, {momentum}]")
        return tomllib.loads("\n".join(lines))


def _scattering(material):
    """Highland's angle at 1 GeV."""
    return 0.0136 * np.sqrt(material) * (1 + 0.038 * np.log(material))


def raw_pixels(beam, hits, pitch, cloud=0.0):
    """Each crossing shares its charge among the pixels under a square `cloud` of this side."""
    plane, half = hits["sensor_number"].to_numpy(), np.array([p.half for p in beam.planes])
    place = (np.c_[hits["true_u"], hits["true_v"]] + half[plane]) / pitch
    side = cloud / np.array(pitch) + 1e-9
    first = np.floor(place - side / 2)
    share, parts = ((first + 1 - place) / side + 0.5).clip(0, 1), []
    for step in np.ndindex(2, 2):
        charge, pixel = 100 * np.where(step, 1 - share, share).prod(axis=1), first + step
        fired = (charge > 10) & (pixel >= 0).all(axis=1) & (pixel < 2 * half[plane] / pitch).all(1)
        columns = {
            "plane": plane,
            "column": pixel[:, 0].astype(int),
            "row": pixel[:, 1].astype(int),
        }
        columns |= {k: hits[k] for k in ("event_id", "particle_id", "true_u", "true_v")}
        parts.append(pa.table(columns | {"charge": charge.round()}).filter(fired))
    return pa.concat_tables(parts).sort_by("event_id")


def with_hot_pixels(pixels, hot, rate, seed=0):
    """Each of `hot` is a plane, a column and a row, and fires in this fraction of the events."""
    rng, n_events = np.random.default_rng(seed), pixels["event_id"].to_numpy().max() + 1
    which, event = np.nonzero(rng.random((len(hot), n_events)) < rate)
    columns = dict(zip(("plane", "column", "row"), np.array(hot)[which].T, strict=True))
    columns |= {"event_id": event, "particle_id": 0 * event, "charge": 20.0 + 0 * event}
    return pa.concat_tables([pixels, pa.table(columns)], promote_options="default")


def _readout(plane, centre, local):
    if plane.strips is None:
        return dict(zip("xyz", (centre + local @ plane.axes[:2]).T, strict=True))
    cos, sin = np.cos(plane.strips), np.sin(plane.strips)
    u, v = np.array([[cos, -sin], [sin, cos]]) @ plane.axes[:2]
    middles = centre + np.outer(local @ (cos, -sin), u)
    same = {"half_length": float(np.hypot(*plane.half)), "kind": "strip"}
    same |= {
        axis + k: value
        for axis, unit in (("u", u), ("v", v))
        for k, value in zip("xyz", unit, strict=True)
    }
    return dict(zip("xyz", middles.T, strict=True)) | {
        k: [one] * len(local) for k, one in same.items()
    }


def flat(result, name):
    """A collection of a result, as arrays with each row's `event`."""
    lists = result.to_arrow()[name].combine_chunks()
    rows, event = lists.flatten(), np.repeat(np.arange(len(lists)), np.diff(lists.offsets))
    columns = {k: rows.field(k) for k in rows.type.names}
    plain = {k: (v.flatten() if pa.types.is_list(v.type) else v) for k, v in columns.items()}
    return {k: v.to_numpy(zero_copy_only=False) for k, v in plain.items()} | {"event": event}


def efficiency_and_fakes(result, least_hits=4):
    """By double majority."""
    hits = flat(result, "hits")
    _, particle, of_particle = np.unique(
        hits["event"] << 32 | hits["particle_id"], False, True, True
    )
    _, track, of_track = np.unique(hits["event"] << 32 | hits["track_id"] + 1, False, True, True)
    both = (hits["particle_id"] > 0) & (hits["track_id"] >= 0)
    (p, t), shared = np.unique([particle[both], track[both]], axis=1, return_counts=True)
    matched = (2 * shared > of_particle[p]) & (2 * shared > of_track[t])
    counted = np.unique(particle[(hits["particle_id"] > 0) & (of_particle[particle] >= least_hits)])
    return np.isin(counted, p[matched]).mean(), 1 - matched.sum() / max(result.n_tracks, 1)
