"""Toy detectors and their labelled hits, made without hitweave's physics or geometry.

`LAYOUTS[name].table(events, seed)` has the columns event_id, hit_id, x, y, z and particle_id.
Units are mm, GeV and tesla.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.spatial.transform import Rotation

from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events

X, Y, Z = np.eye(3)


@dataclass(frozen=True)
class Sheet:
    """A cylinder round z if it has a `radius`, else flat: a ring if it has `radii`."""

    layer: int  # the sheets of one layer share it; -1 for the edge of a magnet
    centre: tuple = (0.0, 0.0, 0.0)
    u: tuple = (1.0, 0.0, 0.0)
    v: tuple = (0.0, 1.0, 0.0)
    half: tuple = (np.inf, np.inf)  # along u and v
    radius: float = 0.0
    radii: tuple | None = None
    sigma: tuple = (0.02, 0.02)
    material: float = 0.005  # radiation lengths
    shift: tuple = (0.0, 0.0)  # a flat sheet is not where its readout believes, along u and v
    turn: float = 0.0  # from u towards v
    pivot: tuple = (0.0, 0.0, 0.0)

    def axes(self, points):
        if not self.radius and self.radii is None:
            return np.array([self.u]), np.array([self.v])
        outward = points * (1, 1, 0) / np.hypot(*points.T[:2])[:, None]
        return np.cross(Z, outward), Z[None] if self.radius else outward

    def holds(self, points):
        if self.radius:
            return abs(points[:, 2]) < self.half[1]
        if self.radii:
            radius = np.hypot(*points.T[:2])
            return (self.radii[0] < radius) & (radius < self.radii[1])
        return (abs((points - self.centre) @ np.array([self.u, self.v]).T) < self.half).all(axis=1)

    def read(self, points, rng):
        if self.turn or any(self.shift):
            axes = np.array([self.u, self.v])
            true = (points - self.pivot) @ axes.T @ (1, 1j)
            error = (true - complex(*self.shift)) * np.exp(-1j * self.turn) - true
            points = points + np.c_[error.real, error.imag] @ axes
        (u, v), errors = self.axes(points), rng.normal(size=(len(points), 2)) * self.sigma
        return points + errors[:, :1] * u + errors[:, 1:] * v

    def anywhere(self, n, rng):
        a, b = rng.uniform(-1, 1, (2, n, 1))
        outward = np.cos(np.pi * a) * X + np.sin(np.pi * a) * Y
        if self.radius:
            return self.radius * outward + b * self.half[1] * Z
        if self.radii:
            return self.centre + np.interp(b, (-1, 1), self.radii) * outward
        return self.centre + a * self.half[0] * self.u + b * self.half[1] * self.v


@dataclass(frozen=True)
class Layout:
    sheets: tuple
    directions: Callable  # (n, rng) -> vectors
    momenta: tuple = (0.5, 10.0)  # log-uniform
    tracks: int = 200  # an event
    source: tuple = (0.0, 0.0, 0.0)
    spread: tuple = (0.02, 0.02, 30.0)
    field: tuple = (0.0, 0.0, 0.0)
    magnet: tuple = (-np.inf, np.inf)  # the range of z that has the field
    efficiency: float = 0.97
    noise: float = 0.1  # on the sheets, for each hit of a track
    volume_noise: float = 0.0
    displaced: float = 0.03  # the share of tracks that start part of the way to the first sheets

    @property
    def tesla(self):
        return float(np.linalg.norm(self.field))

    @property
    def n_layers(self):
        return len({sheet.layer for sheet in self.sheets})

    def table(self, events=7, seed=0, *, with_layer=False):
        rng = np.random.default_rng(seed)
        track, layer, points = self._hits(events * self.tracks, rng)
        event, particle = track // self.tracks, track % self.tracks + 1
        counts = rng.multinomial(self.noise * len(track), [1 / len(self.sheets)] * len(self.sheets))
        noise = [sheet.anywhere(n, rng) for sheet, n in zip(self.sheets, counts, strict=True)]
        n_loose = int(self.volume_noise * len(track))
        noise.append(rng.uniform(points.min(axis=0), points.max(axis=0), (n_loose, 3)))
        layer = np.r_[layer, np.repeat([*(s.layer for s in self.sheets), -1], [*counts, n_loose])]
        points = np.concatenate([points, *noise])
        event = np.r_[event, rng.integers(events, size=len(points) - len(track))]
        particle = np.r_[particle, np.zeros(len(points) - len(track), int)]
        order = np.lexsort((rng.random(len(event)), event))
        event = event[order]
        columns = {
            "event_id": event,
            "hit_id": np.arange(len(event)) - np.searchsorted(event, event) + 1,
            **dict(zip("xyz", points[order].T.copy(), strict=True)),
            "particle_id": particle[order],
        }
        return pa.table(columns | ({"true_layer": layer[order]} if with_layer else {}))

    def misaligned(self, moves):
        """`moves` has a row for each layer: shifts along u and v, and a turn about its middle."""
        sheets = [
            replace(
                sheet,
                shift=tuple(moves[sheet.layer, :2]),
                turn=moves[sheet.layer, 2],
                pivot=np.mean([s.centre for s in self.sheets if s.layer == sheet.layer], axis=0),
            )
            for sheet in self.sheets
        ]
        return replace(self, sheets=tuple(sheets))

    def particles(self, events=7, seed=0):
        """The true momenta and charges of the same `table`."""
        _, _, to, q_over_p = self._start(events * self.tracks, np.random.default_rng(seed))
        columns = {
            "particle_id": np.arange(len(to)) % self.tracks + 1,
            "charge": np.sign(q_over_p),
            **dict(zip(("px", "py", "pz"), to.T / abs(q_over_p), strict=True)),
        }
        return Collection(offsets_of(np.full(events, self.tracks)), columns)

    def _start(self, n, rng):
        reach = np.concatenate([sheet.anywhere(20, rng) for sheet in self.sheets]) - self.source
        reach = np.linalg.norm(reach, axis=1)
        at, to = self.source + rng.normal(size=(n, 3)) * self.spread, self.directions(n, rng)
        to /= np.linalg.norm(to, axis=1, keepdims=True)
        late = rng.random((n, 1)) < self.displaced
        at += late * reach.min() * rng.uniform(0, 1.2, (n, 1)) * self.directions(n, rng)
        q_over_p = rng.choice([-1, 1], n) / np.exp(rng.uniform(*np.log(self.momenta), n))
        return reach, at, to, q_over_p

    def _hits(self, n, rng):
        """March all tracks together, each to its next sheet or by a short step."""
        sheets = [*self.sheets, *(Sheet(-1, (0, 0, z)) for z in self.magnet if np.isfinite(z))]
        radii = np.array([sheet.radius for sheet in sheets])
        normals = np.array([np.cross(sheet.u, sheet.v) for sheet in sheets])
        offsets = (normals * [sheet.centre for sheet in sheets]).sum(axis=1)

        def heights(at):
            return np.where(radii, np.hypot(*at.T[:2])[:, None] - radii, at @ normals.T - offsets)

        reach, at, to, q_over_p = self._start(n, rng)
        track, flown, step, found = np.arange(n), np.zeros(n), reach.max() / 30, []
        while len(track):
            rate = q_over_p[track] * ((self.magnet[0] < at[:, 2]) & (at[:, 2] < self.magnet[1]))
            before, after = heights(at), heights(self._fly(at, to, rate, step)[0])
            share = np.where(before * after < 0, before / (before - after + 1e-300), 2.0)
            rows, which = np.arange(len(at)), share.argmin(axis=1)
            crosses = share[rows, which] <= 1
            path, start = step * share[rows, which].clip(max=1), before[rows, which]
            for _ in range(3):
                left = heights(self._fly(at, to, rate, path)[0])[rows, which]
                path *= np.where(crosses, start / (start - left + 1e-300), 1).clip(0.5, 2)
            at, to = self._fly(at, to, rate, path + 1e-3)
            for k in np.unique(which[crosses & (which < len(self.sheets))]):
                sheet, on = sheets[k], np.flatnonzero(crosses & (which == k))
                on = on[sheet.holds(at[on]) & (heights(at[on])[:, k] * start[on] < 0)]
                slant = abs((np.cross(*sheet.axes(at[on])) * to[on]).sum(axis=1)).clip(0.05)
                seen = on[rng.random(len(on)) < self.efficiency]
                points = sheet.read(at[seen] - 1e-3 * to[seen], rng)
                found.append((track[seen], np.full(len(seen), sheet.layer), points))
                angle = 0.0136 * abs(q_over_p[track[on]]) * np.sqrt(sheet.material / slant)
                to[on] += np.cross(to[on], rng.normal(size=(len(on), 3))) * angle[:, None]
            to /= np.linalg.norm(to, axis=1, keepdims=True)
            flown += path
            alive = flown < 1.2 * reach.max()
            track, at, to, flown = track[alive], at[alive], to[alive], flown[alive]
        return map(np.concatenate, zip(*found, strict=True))

    def _fly(self, at, to, q_over_p, path):
        path = np.broadcast_to(path, len(at))[:, None]
        axis = np.divide(self.field, self.tesla or 1)
        turn = 0.299792458e-3 * self.tesla * q_over_p[:, None] * path
        along, side = np.outer(to @ axis, axis), np.cross(to, axis)
        ahead, aside = np.sinc(turn / np.pi), turn / 2 * np.sinc(turn / 2 / np.pi) ** 2
        return (
            at + path * (along + (to - along) * ahead + side * aside),
            along + (to - along) * np.cos(turn) + side * np.sin(turn),
        )


@dataclass(frozen=True)
class Coil(Layout):
    """In a thin coil's field on its axis, with the radial field that keeps div B at zero."""

    half_length: float = 900.0
    radius: float = 600.0
    middle: tuple = (0.0, 0.0, 0.0)

    def scale(self, z):
        ends = [self.half_length + side * (z - self.middle[2]) for side in (-1, 1)]
        peak = 2 * self.half_length / np.hypot(self.half_length, self.radius)
        return sum(end / np.hypot(end, self.radius) for end in ends) / peak

    def _fly(self, at, to, q_over_p, path):
        def force(at, to):
            slope = self.scale(at[:, 2:] + 0.5) - self.scale(at[:, 2:] - 0.5)
            field = np.c_[-slope / 2 * (at - self.middle)[:, :2], self.scale(at[:, 2])]
            return 0.299792458e-3 * self.field[2] * q_over_p[:, None] * np.cross(to, field)

        h = np.broadcast_to(path, len(at))[:, None]  # one Runge-Kutta-Nystrom step
        a = force(at, to)
        b = force(half_way := at + h / 2 * to + h**2 / 8 * a, to + h / 2 * a)
        c = force(half_way, to + h / 2 * b)
        d = force(at + h * to + h**2 / 2 * c, to + h * c)
        return at + h * to + h**2 / 6 * (a + b + c), to + h / 6 * (a + 2 * b + 2 * c + d)


def events_of(table):
    """A table as a batch of events, with no reader in between."""
    columns = {name: table[name].to_numpy().copy() for name in table.column_names}
    event_id, counts = np.unique(columns.pop("event_id"), return_counts=True)
    return Events("toy", event_id, np.zeros(len(counts)), Collection(offsets_of(counts), columns))


def all_round(low, high, *, both_sides=False):
    """Flat in azimuth and in pseudorapidity."""

    def directions(n, rng):
        eta = rng.uniform(low, high, n) * (rng.choice([-1, 1], n) if both_sides else 1)
        phi = rng.uniform(-np.pi, np.pi, n)
        return np.c_[np.cos(phi), np.sin(phi), np.sinh(eta)] / np.cosh(eta)[:, None]

    return directions


def beam(axis, divergence):
    return lambda n, rng: axis + rng.normal(size=(n, 3)) * divergence * (1 - abs(axis))


def cylinders(radii, half_length, first=0, **options):
    return tuple(
        Sheet(first + k, radius=radius, half=(np.inf, half_length), **options)
        for k, radius in enumerate(radii)
    )


def discs(places, radii, first=0, **options):
    places = [sign * z for z in places for sign in (-1, 1)]
    return tuple(Sheet(first + k, (0, 0, z), radii=radii, **options) for k, z in enumerate(places))


def staves(radii, counts, half_length, stagger, **options):
    """Flat staves that overlap by a tenth; every other one stands further out."""
    return tuple(
        Sheet(
            layer,
            (radius + stagger * (k % 2)) * (np.cos(phi) * X + np.sin(phi) * Y),
            np.cos(phi) * Y - np.sin(phi) * X,
            Z,
            (1.1 * radius * np.tan(np.pi / count), half_length),
            **options,
        )
        for layer, (radius, count) in enumerate(zip(radii, counts, strict=True))
        for k, phi in enumerate(np.arange(count) * 2 * np.pi / count + 0.1 * layer)
    )


def planes(places, half, tilts=None, u=X, v=Y, **options):
    """`tilts` gives some layers an angle about v."""
    turned = {k: Rotation.from_rotvec(angle * v).apply(u) for k, angle in (tilts or {}).items()}
    return tuple(
        Sheet(k, place * np.cross(u, v), turned.get(k, u), v, half, **options)
        for k, place in enumerate(places)
    )


def half_planes(places, opening, stagger, **options):
    """Left and right halves that overlap in the middle, and grow with the distance."""
    return tuple(
        Sheet(
            k,
            (side * 0.48 * opening * z, 0, z + side * stagger / 2),
            half=(0.52 * opening * z, opening * z),
            **options,
        )
        for k, z in enumerate(places)
        for side in (-1, 1)
    )


_BEAM = {"momenta": (4.0, 5.0), "displaced": 0.0}
_FINE = {"sigma": (0.005, 0.005), "material": 0.001}
_STATIONS = (500, 650, 800, 950, 2500, 2700, 2900, 3100)
_FORWARD = {"momenta": (3.0, 60.0), "spread": (0.3, 0.3, 2.0), "directions": beam(Z, 0.05)}

LAYOUTS = {
    "barrel": Layout(cylinders((30, 60, 100, 150, 210, 280), 450), all_round(-1.3, 1.3)),
    "three_small_barrels": Layout(
        cylinders((8, 14, 22), 40, **_FINE), all_round(-1, 1), tracks=350, spread=(0.05, 0.05, 3)
    ),
    "solenoid": Layout(
        cylinders((35, 70, 120), 300, sigma=(0.01, 0.015), material=0.01)
        + cylinders((250, 380, 520), 750, 3, sigma=(0.03, 0.5), material=0.02)
        + discs((360, 450, 560, 700), (35, 170), 6, sigma=(0.01, 0.015), material=0.01)
        + discs((820, 1000, 1200, 1450, 1700, 2000, 2300, 2600), (120, 560), 14, sigma=(0.03, 0.5)),
        all_round(-3, 3),
        momenta=(0.6, 20.0),
        field=(0, 0, 2.0),
        volume_noise=0.03,
    ),
    "staves": Layout(
        staves((25, 50, 85, 130, 190), (8, 12, 16, 22, 28), 300, 3.0, sigma=(0.01, 0.04)),
        all_round(-1.2, 1.2),
        momenta=(0.3, 5.0),
        field=(0, 0, 1.0),
    ),
    "box": Layout(staves((40, 50, 62, 76, 92), [4] * 5, 150, 0.0), all_round(-1, 1)),
    "discs": Layout(
        discs((200, 300, 420, 560, 720), (15, 260)),
        all_round(1.7, 3.3, both_sides=True),
        momenta=(1.0, 20.0),
        field=(0, 0, 1.5),
    ),
    "double_layers": Layout(
        cylinders((200, 203, 450, 453, 750, 754, 1100, 1104), 1500, sigma=(0.03, 0.4)),
        all_round(-1.1, 1.1),
        momenta=(1.5, 30.0),
        field=(0, 0, 3.0),
    ),
    "telescope": Layout(
        planes((-190, -170, -150, 150, 170, 190), (15, 10), {3: 0.35}, **_FINE),
        beam(Z, 0.001),
        source=(1.0, -0.5, -1000.0),
        spread=(4.0, 3.0, 0.0),
        **_BEAM,
    ),
    "telescope_along_x": Layout(
        planes((0, 100, 200, 300, 400), (25, 25), u=Y, v=Z, sigma=(0.015, 0.03)),
        beam(X, 0.003),
        source=(-300.0, 0.0, 0.0),
        spread=(0.0, 8.0, 8.0),
        volume_noise=0.05,
        **_BEAM,
    ),
    "dipole": Layout(
        planes(np.arange(300, 1300, 100), (300, 200), sigma=(0.02, 0.1)),
        field=(0, 0.8, 0),
        **_FORWARD,
    ),
    "spectrometer": Layout(
        half_planes(_STATIONS, 0.2, 12.0, sigma=(0.05, 0.05)),
        field=(0, 1.0, 0),
        magnet=(1100, 2100),
        **_FORWARD,
    ),
}
