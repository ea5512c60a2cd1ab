"""The kinds of layout. Each function draws a detector, a field and the particles of some events."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from . import sources
from .silicon import Layer, barrel, disc, rectangles, with_stereo
from .transport import GEV_PER_TESLA_MM, Array, Shell, transverse, unit, vectors_of
from .wires import Drift, Wires, cylinders, tube_planes, wheels

BARE = ("kind", "u", "v", "sigma_u", "sigma_v")
BEAM_PIPE = Shell(True, 18.0, radiation_lengths=0.003)


class Counted(NamedTuple):
    """What a particle needs to count in the efficiency, whether it is a primary or not."""

    pt: float = 0.0
    hits: int = 0
    silicon_layers: int = 0


class Layout(NamedTuple):
    field: float
    particles: Array
    counted: Counted
    layers: Sequence[Layer] = ()
    wires: Sequence[Wires] = ()
    passive: Sequence[Shell] = ()
    noise: float = 0.1  # hits for each hit of a particle, in silicon
    drift: Drift | None = None
    omit: tuple[str, ...] = ("drift_time",)  # fields of the hits that the table leaves out
    sigma_t: float | None = None  # with it, hits in silicon have a time
    upright: bool = False  # turn everything, so that what flew along +z falls along -y
    spoil: Callable[[Generator, Array], None] | None = None  # leaves no track in the hits


def signed(rng: Generator, low: float, high: float) -> float:
    return round(float(rng.choice([-1, 1]) * rng.uniform(low, high)), 2)


def spaced(rng: Generator, low: float, high: float, n: int, power: float = 1.0) -> Array:
    """Rising values with uneven gaps, which widen if `power` is over 1."""
    steps = np.append(0, np.cumsum(rng.uniform(0.7, 1.3, n - 1)))
    return low + (high - low) * (steps / steps[-1]) ** power


def absorber(radius: float, half_length: float) -> list[Shell]:
    return [Shell(True, radius), Shell(False, half_length), Shell(False, -half_length)]


def pixel_pitch(rng: Generator) -> tuple[float, float]:
    pitch = rng.uniform(0.025, 0.1)
    return pitch, pitch * rng.choice([1, 1.5, 4])


def discs(
    rng: Generator, places: Array, radii: tuple[float, float], pitch: tuple[float, ...], x0: float
) -> list[Layer]:
    return [disc(rng, side * z, radii, pitch, x0) for z in places for side in (-1, 1)]


def tracker(rng: Generator, half_length: float, n_discs: int) -> Layout:
    """Pixel barrels and discs in a solenoid, as yet with no particles."""
    radii = spaced(rng, rng.uniform(26, 45), rng.uniform(350, 650), rng.integers(7, 11), 1.4)
    fine, x0 = pixel_pitch(rng), rng.uniform(0.005, 0.02)
    coarse = (1.5 * fine[0], rng.uniform(0.2, 1.5))
    layers = [barrel(rng, r, half_length, fine if r < 180 else coarse, x0) for r in radii]
    if n_discs:
        places = spaced(rng, half_length + 60, half_length * rng.uniform(2.4, 3), n_discs, 1.2)
        layers += discs(rng, places, (radii[0] + 10, radii[-1]), fine, x0)
    passive = [BEAM_PIPE, *absorber(radii[-1] + 80, 3.2 * half_length)]
    counted, noise = Counted(pt=0.3, silicon_layers=5), rng.uniform(0.05, 0.25)
    return Layout(signed(rng, 1, 3), np.empty(0), counted, layers, passive=passive, noise=noise)


def points(rng: Generator) -> Layout:
    layout = tracker(rng, rng.uniform(400, 600), rng.integers(5, 8))
    particles = sources.collisions(rng, 10, rng.uniform(80, 300), (-2.5, 2.5), rng.integers(2, 9))
    return layout._replace(particles=particles)


def bare_points(rng: Generator) -> Layout:
    return points(rng)._replace(omit=BARE)


def pixels_strips(rng: Generator) -> Layout:
    pixel, stereo, outer = pixel_pitch(rng), rng.uniform(0.06, 0.12), rng.uniform(900, 1100)
    inner = spaced(rng, rng.uniform(30, 45), rng.uniform(105, 160), rng.integers(3, 5))
    layers = [barrel(rng, radius, 270, pixel, 0.018) for radius in inner]
    layers += discs(rng, spaced(rng, 330, 490, rng.integers(2, 4)), (50, 155), pixel, 0.018)
    radii = spaced(rng, rng.uniform(220, 260), outer, rng.integers(8, 11))
    fine, coarse, middle = (rng.uniform(0.08, 0.12),), (rng.uniform(0.12, 0.2),), len(radii) // 2
    for i, radius in enumerate(radii):
        length, pitch = (680, fine) if i < middle else (1100, coarse)
        paired = i in (0, 1, middle, middle + 1)
        layer = barrel(rng, radius, length, pitch, 0.035 if paired else 0.022)
        layers.append(with_stereo(layer, stereo) if paired else layer)
    small = discs(rng, spaced(rng, 760, 1040, 3), (radii[0], radii[middle - 1]), fine, 0.03)
    large = discs(
        rng, spaced(rng, 1250, 2700, rng.integers(7, 10)), (radii[0], outer), coarse, 0.03
    )
    for layer in small + large:  # only the two inner rings and one further out have pairs
        _, ring = np.unique(layer.modules["fan"].round(9), return_inverse=True)
        paired = np.isin(ring.max() - ring, (0, 1, 4))
        pairs = with_stereo(layer._replace(modules=layer.modules[paired]), stereo).modules
        layers.append(layer._replace(modules=np.concatenate([pairs, layer.modules[~paired]])))
    particles = sources.collisions(rng, 4, rng.uniform(150, 350), (-2.5, 2.5), rng.integers(2, 9))
    passive = [BEAM_PIPE, Shell(True, 190, (-700, 700), 0.02), *absorber(outer + 150, 2900)]
    counted = Counted(pt=0.5, hits=8, silicon_layers=6)
    return Layout(signed(rng, 3, 4), particles, counted, layers, passive=passive, noise=0.3)


def straws(rng: Generator) -> Layout:
    pixel, strip = (0.05, rng.uniform(0.25, 0.4)), (rng.uniform(0.07, 0.09),)
    inner = spaced(rng, rng.uniform(33, 50), rng.uniform(120, 140), rng.integers(3, 5))
    layers = [barrel(rng, radius, 400, pixel, 0.025) for radius in inner]
    layers += discs(rng, spaced(rng, 490, 650, 3), (85, 150), pixel, 0.025)
    radii = spaced(rng, rng.uniform(270, 310), rng.uniform(490, 520), 4)
    strips = [barrel(rng, radius, 750, strip, 0.028) for radius in radii]
    strips += discs(rng, spaced(rng, 850, 2700, 9, 1.3), (275, 560), strip, 0.028)
    layers += [with_stereo(layer, rng.choice([-0.04, 0.04])) for layer in strips]

    tube = rng.uniform(2, 2.5)
    cell, outer = tube * rng.uniform(3.2, 3.6), rng.uniform(1000, 1080)
    waists, planes = np.arange(565, outer, cell), np.arange(850, 2700, tube * rng.uniform(5.5, 7))
    halves = ((-715, -2), (2, 715))
    wires = [cylinders(rng, waists, 0 * waists, cell, z, tube) for z in halves]
    wires.append(wheels(np.append(-planes[::-1], planes), (640, outer), int(1536 / tube), tube))
    passive = [BEAM_PIPE, *absorber(outer + 70, 2750)]
    passive += [Shell(True, radius, (-715, 715), 0.012) for radius in np.linspace(555, outer, 10)]
    passive += [Shell(False, side * z, (640, outer), 0.02) for z in planes[::8] for side in (-1, 1)]
    particles = sources.collisions(rng, 3, rng.uniform(250, 400), (-2.4, 2.4), rng.integers(3, 12))
    drift = Drift(rng.uniform(0.12, 0.17), 0.95, occupancy=rng.uniform(0.04, 0.08))
    counted = Counted(pt=0.5, hits=7, silicon_layers=5)
    return Layout(signed(rng, 2, 2), particles, counted, layers, wires, passive, drift=drift)


def drift_chamber(rng: Generator, inner: float, stereo: Array, half_length: float) -> Layout:
    """Layers with these stereo angles, between two walls, as yet with no particles."""
    cell = rng.uniform(11, 18)
    waists, bulges = [inner + cell], (stereo * half_length) ** 2
    for last, this in pairwise(bulges):  # a layer clears the last in the middle and at the ends
        at_end = np.sqrt(waists[-1] ** 2 + last) + cell
        waists.append(max(waists[-1] + cell, np.sqrt(at_end**2 - this)))
    outer, z = np.sqrt(waists[-1] ** 2 + bulges[-1]) + cell, (-half_length, half_length)
    gas = (outer - inner) / rng.uniform(1.5e5, 6e5) / 10
    passive = [BEAM_PIPE, Shell(True, inner, z, 0.002), Shell(True, outer, z, 0.02)]
    passive += [Shell(True, radius, z, gas) for radius in np.linspace(inner, outer, 12)[1:-1]]
    passive += absorber(outer + 60, half_length + 50)
    wires = [cylinders(rng, np.array(waists), stereo, cell, z, 0.0)]
    drift = Drift(rng.uniform(0.1, 0.18), rng.uniform(0.94, 0.99), 1.0, 0, rng.uniform(0.4, 1.2))
    return Layout(
        signed(rng, 0.8, 1.5), np.empty(0), Counted(hits=12), (), wires, passive, 0, drift
    )


def chamber(rng: Generator) -> Layout:
    pattern = ((0, 1, 0, -1), (0, 1, -1), (1, -1, 0))[rng.integers(3)]
    angles = np.resize(pattern, rng.integers(6, 10)) * rng.uniform(0.035, 0.075)
    stereo = np.repeat(angles, rng.integers(3, 6))
    layout = drift_chamber(rng, rng.uniform(80, 220), stereo, rng.uniform(600, 1000))
    particles = sources.gun(rng, rng.integers(1, 3, 150), (0.15, 2.5), 1.1)
    displaced = rng.random(len(particles)) < 0.1
    particles["position"][displaced] += rng.normal(0, 40, (displaced.sum(), 3))
    particles["primary"] = ~displaced
    return layout._replace(particles=particles, omit=("drift_time", "sigma_u"))


def chamber_time(rng: Generator) -> Layout:
    return chamber(rng)._replace(omit=("drift_distance", "sigma_u"))


def stereo_chamber(rng: Generator) -> Layout:
    n, inner = rng.integers(40, 80), rng.uniform(230, 350)
    stereo = np.linspace(0.05, rng.uniform(0.1, 0.2), n) * (-1) ** np.arange(n)
    layout = drift_chamber(rng, inner, stereo, rng.uniform(1100, 1600))
    radii, pitch = spaced(rng, 24, inner - 30, rng.integers(3, 6), 1.6), (rng.uniform(0.02, 0.05),)
    return layout._replace(
        particles=sources.collisions(rng, 25, rng.uniform(8, 22), (-1.5, 1.5), length=2.0),
        counted=Counted(pt=0.15, hits=12),
        layers=[barrel(rng, radius, 60 + 2.2 * radius, 2 * pitch, 0.004) for radius in radii],
        noise=0.2,
        drift=layout.drift._replace(noise=0.0, occupancy=0.01),
    )


def tubes(rng: Generator, angles: Sequence[float]) -> Layout:
    """A block of close-packed layers for each angle, crossed by one to three muons."""
    pitch, n_layers = rng.uniform(10, 42), rng.integers(3, 5) if len(angles) < 6 else 2
    depth = np.arange(n_layers) * pitch * np.sqrt(3) / 2
    blocks = 50 + np.cumsum(depth[-1] + pitch + rng.uniform(30, 200, len(angles)))
    planes = (blocks[:, None] + depth).ravel()
    wires = tube_planes(planes, np.repeat(angles, n_layers), pitch, int(1600 / pitch))
    passive = [Shell(False, z, radiation_lengths=0.006) for z in planes]
    counts = rng.choice([1, 2, 3], 300, p=[0.6, 0.3, 0.1])
    p = sources.log_uniform(rng, 1, 30, counts.sum())
    return Layout(
        0.0,
        sources.beam(rng, counts, 220, rng.uniform(0.08, 0.2), p),
        Counted(hits=int(np.ceil(0.7 * len(planes)))),
        wires=[wires],
        passive=[*passive, Shell(False, planes[-1] + pitch)],
        drift=Drift(rng.uniform(0.1, 0.25), 0.97, noise=rng.uniform(0.15, 0.4)),
    )


def tubes_parallel(rng: Generator) -> Layout:
    return tubes(rng, [0.0] * rng.integers(3, 5))


def tubes_crossed(rng: Generator) -> Layout:
    return tubes(rng, [0.0, np.pi / 2] * rng.integers(2, 4))._replace(upright=True)


def tubes_stereo(rng: Generator) -> Layout:
    angle = rng.uniform(0.08, 0.3)
    return tubes(rng, [0.0, angle, -angle, 0.0] * rng.integers(2, 4))


def telescope(rng: Generator) -> Layout:
    """The table gives each hit where it would be if its plane were where it was meant to be."""
    places = spaced(rng, 20, rng.uniform(300, 900), rng.integers(5, 9))
    pitch, half = rng.uniform(0.018, 0.055), rng.uniform(7, 11)
    x0 = rng.uniform(0.0008, 0.005)
    layers = []
    for z in places:
        layer = rectangles(z, np.zeros(1), (half, 0.7 * half), (pitch, pitch), x0)
        real = layer.modules.copy()
        real["centre"] += rng.normal(0, [0.3, 0.3, 0.5])
        real["u"] = unit(real["u"] + rng.normal(0, 0.008, 3))
        real["v"] = unit(np.cross([0, rng.normal(0, 0.008), 1], real["u"]))
        layers.append(layer._replace(modules=real, nominal=layer.modules))
    counts = 1 + rng.poisson(rng.uniform(0.5, 3), 3000)
    particles = sources.beam(rng, counts, 0.35 * half, 5e-4, sources.log_uniform(rng, 3, 120, 1))
    counted = Counted(silicon_layers=len(places) - 1)
    return Layout(0.0, particles, counted, layers, noise=rng.uniform(0.2, 0.8), omit=BARE)


def half_planes(rng: Generator) -> Layout:
    """Two L-shaped halves at different z, round a hole for the beam."""
    hole, width = rng.uniform(5, 8), rng.uniform(28, 40)
    middle = np.arange(-5, rng.integers(7, 11)) * rng.uniform(24, 32)
    places = [*(middle[0] - spaced(rng, 50, 170, 3)), *middle]
    places += [*(middle[-1] + spaced(rng, 60, rng.uniform(350, 500), 5))]
    pitch, x0, layers = (rng.uniform(0.04, 0.06),) * 2, rng.uniform(0.006, 0.012), []
    for z, side in product(places, (-1, 1)):
        z, corner = z + 6 * side, side * (hole + width / 2 + 1j * (width / 2))
        arm = rectangles(z, np.array([corner]), (width / 2, width / 2 + hole), pitch, x0)
        foot = rectangles(z + 1, np.array([-1j * corner]), (width / 2 + hole, width / 2), pitch, x0)
        modules = np.concatenate([arm.modules, foot.modules])
        layers.append(Layer(arm.shell._replace(side=side), modules, pitch))
    particles = sources.collisions(rng, 20, rng.uniform(60, 200), (1.6, 5), rng.integers(1, 7), 45)
    particles["direction"][:, 2] *= np.where(
        particles["primary"] & (rng.random(len(particles)) < 0.4), -1, 1
    )
    return Layout(0.0, particles, Counted(silicon_layers=4), layers, noise=0.05, omit=BARE)


def forward_planes(rng: Generator) -> Layout:
    places = spaced(rng, rng.uniform(200, 350), rng.uniform(1300, 2000), rng.integers(7, 11))
    pitch, x0 = pixel_pitch(rng), rng.uniform(0.004, 0.015)
    layers = [disc(rng, z, (22 + 0.01 * z, 120 + 0.3 * z), pitch, x0) for z in places]
    particles = sources.collisions(rng, 15, rng.uniform(40, 150), (1.6, 3.6), rng.integers(1, 5))
    passive, counted = absorber(900, places[-1] + 50), Counted(pt=0.2, silicon_layers=5)
    return Layout(signed(rng, 1, 3), particles, counted, layers, passive=passive)


def with_cosmic_muons(rng: Generator, layout: Layout, counted: Counted) -> Layout:
    radius = max(shell.place for shell in layout.passive if shell.cylinder)
    muons = sources.cosmic_muons(rng, 150, (0.5 * radius, 300), radius - 1, layout.field)
    return layout._replace(particles=muons, counted=counted)


def cosmic_barrel(rng: Generator) -> Layout:
    layout = tracker(rng, rng.uniform(600, 900), 0)
    return with_cosmic_muons(rng, layout, Counted(hits=6, silicon_layers=3))


def cosmic_timed(rng: Generator) -> Layout:
    return cosmic_barrel(rng)._replace(sigma_t=rng.uniform(0.05, 0.3))


def cosmic_chamber(rng: Generator) -> Layout:
    layout = with_cosmic_muons(rng, chamber(rng), Counted(hits=20))
    return layout._replace(drift=layout.drift._replace(noise=0.4), omit=("drift_time",))


def off_centre(rng: Generator) -> Layout:
    layout = tracker(rng, rng.uniform(550, 700), rng.integers(5, 8))
    n_tracks, z = rng.uniform(50, 150), signed(rng, 300, 300)
    return layout._replace(particles=sources.collisions(rng, 15, n_tracks, (-2, 2), 2, z=z))


def loopers(rng: Generator) -> Layout:
    """Circles that reach from a half to nine tenths of the way to the last layer."""
    layout = tracker(rng, rng.uniform(700, 1000), 0)._replace(field=signed(rng, 2.5, 4))
    grazing = GEV_PER_TESLA_MM * abs(layout.field) * layout.layers[-1].shell.place / 2
    particles = sources.gun(rng, np.full(3, 100), (0.5 * grazing, 0.9 * grazing), 0.6)
    return layout._replace(particles=particles, counted=Counted(hits=7, silicon_layers=4))


def jet(rng: Generator) -> Layout:
    layout = tracker(rng, rng.uniform(650, 800), 0)
    return layout._replace(particles=sources.jets(rng, 10, 50, 0.005))


def timed(rng: Generator) -> Layout:
    """Three times as much noise as signal, spread over 50 ns, and tracks of other crossings."""
    layout = points(rng)
    particles = layout.particles[layout.particles["event"] < 5]
    crossing = rng.choice([-1, 0, 1], len(particles), p=[0.1, 0.8, 0.1]) * particles["primary"]
    particles["time"] += 25 * crossing + rng.normal(0, 0.2, 5)[particles["event"]]
    return layout._replace(particles=particles, noise=3.0, sigma_t=rng.uniform(0.03, 0.15))


def fill_volume(rng: Generator, hits: Array) -> None:
    hits["position"] = rng.uniform(-1, 1, (len(hits), 3)) * abs(hits["position"]).max(axis=0)


def turn_layers(rng: Generator, hits: Array) -> None:
    """Each event has its own angles, since fixed ones would only be a misalignment."""
    turns = rng.random((hits["event"].max() + 1, hits["layer"].max() + 1))
    phase = np.exp(2j * np.pi * turns[hits["event"], hits["layer"]])
    for name in ("position", "u", "v"):
        hits[name] = vectors_of(transverse(hits[name]) * phase, hits[name][:, 2])


def volume(rng: Generator) -> Layout:
    return bare_points(rng)._replace(spoil=fill_volume)


def turned(rng: Generator) -> Layout:
    return points(rng)._replace(spoil=turn_layers)


KINDS = {
    kind.__name__: kind
    for kind in (
        *(bare_points, points, pixels_strips, straws, chamber, chamber_time, stereo_chamber),
        *(tubes_parallel, tubes_crossed, tubes_stereo, telescope, half_planes, forward_planes),
        *(cosmic_barrel, cosmic_timed, cosmic_chamber, off_centre, loopers, jet, timed),
        *(volume, turned),
    )
}
