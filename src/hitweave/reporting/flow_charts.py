"""The charts of particle flow, with a series for each result."""

from collections.abc import Mapping
from dataclasses import replace

from hitweave.evaluation.axes import ENERGY, JET_PT
from hitweave.evaluation.flow import FlowFigures
from hitweave.evaluation.flow_particles import Matches, ParticleFigures
from hitweave.evaluation.tallies import Rate
from hitweave.events.flow import CLASS_NAMES
from hitweave.reporting.report import Chart, Look, Panel
from hitweave.reporting.series import (
    WILSON,
    Estimate,
    along,
    binned,
    counted,
    figures_of,
    fractions_along,
    looks,
)

_OVERFLOW = "The end bins hold all that lies beyond them."
_SUMS = {
    "visible_energy": "Visible energy / the targets'",
    "visible_mass": "Visible mass / the targets'",
    "missing_pt": "Missing pT - the generator's (GeV)",
    "missing_momentum": "Error of the missing momentum (GeV)",
}


def jets(sides: Mapping[str, FlowFigures], truth: str, whose: str, title: str) -> Chart:
    found = {look: getattr(figures, truth) for look, figures in _by_look(sides).items()}
    histograms = [counted(look, one.histogram) for look, one in found.items()]
    panels = [Panel("Jet response", "Jets", histograms, title, y_limits=(0, None))]
    for name, label in (("median", "Median response"), ("resolution", "IQR / median")):
        series = []
        for look, one in found.items():
            values, errors = (figures_of(one.by_pt, key) for key in (name, f"{name}_error"))
            known = [(None if e is None else v, e) for v, e in zip(values, errors, strict=True)]
            series.append(binned(look, JET_PT, known))
        panels.append(along(JET_PT, label, series, title))
    panels[1:] = replace(panels[1], y_mark=1), replace(panels[2], y_limits=(0, None))
    caption = (
        f"The response is a jet's pT over that of {whose} jet. {_OVERFLOW}"
        " Bars are standard errors, and a bin of pT needs ten jets."
    )
    return Chart(panels, caption, main=True)


def particles(sides: Mapping[str, FlowFigures], title: str) -> Chart:
    found = {look: figures.particles for look, figures in _by_look(sides).items()}
    panels = [_by_energy(found, name, title) for name in ("efficiency", "fakes", "f1")]
    return Chart(panels, f"The class is ignored. {WILSON} F1 has its standard error.", main=True)


def classes(sides: Mapping[str, FlowFigures]) -> Chart:
    panels = []
    for figure in ("efficiency", "fakes"):
        for name in CLASS_NAMES[1:4]:
            found = {look: figures.classes[name] for look, figures in _by_look(sides).items()}
            panels.append(_by_energy(found, figure, f"{name.capitalize()}s"))
    return Chart(panels, f"The three common classes; a match must have the right one. {WILSON}")


def sums(sides: Mapping[str, FlowFigures]) -> Chart:
    panels = []
    for name, label in _SUMS.items():
        series = [counted(k, getattr(one, name).histogram) for k, one in _by_look(sides).items()]
        if any(one.y.any() for one in series):
            panels.append(Panel(label, "Events", series, y_limits=(0, None)))
    return Chart(panels, f"Pile-up is left out. {_OVERFLOW} Bars are Poisson errors.")


def _by_look(sides: Mapping[str, FlowFigures]) -> dict[Look, FlowFigures]:
    return dict(zip(looks(sides).values(), sides.values(), strict=True))


def _by_energy(found: Mapping[Look, ParticleFigures], name: str, title: str) -> Panel:
    def figure(matches: Matches) -> Rate | Estimate:
        return (matches.f1.value, matches.f1.error) if name == "f1" else getattr(matches, name)

    series = [binned(k, ENERGY, [figure(b.figures) for b in f.by_energy]) for k, f in found.items()]
    return fractions_along(ENERGY, name.capitalize(), series, title)
