"""A report as HTML that needs no other file and runs no script."""

import io
import re
import warnings
from base64 import b64encode
from html import escape

from hitweave import __version__
from hitweave.formats.authorship import PICTURE_METADATA
from hitweave.reporting.plot_numbers import csv_of
from hitweave.reporting.report import Block, Chart, Heading, Panel, Report, Table

# Every rule is scoped, since a notebook shows the report among its own elements.
_STYLE = """
.hitweave { max-width: 70rem; margin: auto; padding: 1rem 1.25rem; color: #1b1f24;
  background: white; font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
.hitweave h1 { font-size: 1.5rem; margin: .5rem 0 1rem }
.hitweave h2 { font-size: 1.2rem; margin: 2rem 0 .6rem; border-bottom: 1px solid #d0d7de }
.hitweave p, .hitweave figcaption, .hitweave footer { color: #4b535d; max-width: 52rem }
.hitweave figcaption, .hitweave footer { font-size: .87rem }
.hitweave footer { margin-top: 2rem }
.hitweave dl { display: flex; flex-wrap: wrap; gap: .75rem; margin: 0 0 1rem }
.hitweave dl div { background: #f2f5f8; border-radius: 6px; padding: .6rem 1rem }
.hitweave dt { float: none; width: auto; font-size: .87rem; font-weight: 400; color: #4b535d }
.hitweave dd { float: none; width: auto; margin: 0; font-size: 1.25rem; font-weight: 600 }
.hitweave figure { margin: 1.25rem 0 }
.hitweave .plots { display: grid; gap: .5rem 1rem; margin-bottom: .5rem;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 19rem), 1fr)) }
.hitweave svg { width: 100%; max-width: 30rem; height: auto; display: block }
.hitweave .save { max-width: 30rem; font-size: .8rem; text-align: right; color: #4b535d }
.hitweave a { color: #0072b2; padding: .3rem }
.hitweave .wide { overflow-x: auto; margin: 1rem 0 }
.hitweave table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 0 }
.hitweave caption { caption-side: top; text-align: left; font-weight: 600; color: inherit;
  white-space: nowrap }
.hitweave th, .hitweave td { padding: .2rem .8rem; text-align: right; white-space: nowrap;
  color: inherit; border-bottom: 1px solid #e8ecf0 }
.hitweave thead th { border-bottom: 1px solid #1b1f24 }
.hitweave tr > :first-child { text-align: left; white-space: pre; padding-left: 0 }
.hitweave tbody th { font-weight: 400 }
.hitweave .words tr > :last-child { text-align: left }
.hitweave .dim { color: #68717b; font-style: italic }
.hitweave summary { cursor: pointer; color: #0072b2 }
@media print { .hitweave figure, .hitweave table { break-inside: avoid }
  .hitweave .save { display: none } }
"""
_DPI = 200  # of a saved PNG
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
"""


def page(report: Report) -> str:
    return f"{_HEAD}<title>{escape(report.title)}</title>\n{article(report)}\n</html>\n"


def article(report: Report) -> str:
    headlines = "".join(
        f"<div>{_tag('dt', name)}{_tag('dd', value)}</div>"
        for name, value in report.headlines.items()
    )
    parts = [
        _tag("h1", report.title),
        report.subtitle and _tag("p", report.subtitle),
        headlines and f"<dl>{headlines}</dl>",
        *map(_block, report.blocks),
    ]
    parts.append(_tag("footer", f"Made by hitweave {__version__}."))
    return "\n".join([f'<style>{_STYLE}</style><article class="hitweave">', *parts, "</article>"])


def _block(block: Block) -> str:
    match block:
        case Heading():
            return _tag("h2", block.text)
        case Table(detail=True):
            return f"<details>{_tag('summary', block.title)}{_table(block, '')}</details>"
        case Table():
            return _table(block, block.title and _tag("caption", block.title))
        case Chart():
            plots = f'<div class="plots">{"".join(map(_plot, block.panels))}</div>'
            return f"<figure>{plots}{_tag('figcaption', block.caption)}</figure>"
    return _tag("p", block)


def _table(table: Table, caption: str) -> str:
    header = "".join(_tag("th", name) for name in table.header)
    rows = "\n".join(
        ('<tr class="dim">' if number in table.dim else "<tr>")
        + "".join([_tag("th", name), *(_tag("td", cell) for cell in cells), "</tr>"])
        for number, (name, *cells) in enumerate(table.rows)
    )
    return (
        f'<div class="wide{" words" * table.words_last}"><table>{caption}'
        f"<thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table></div>"
    )


def _plot(panel: Panel) -> str:
    """Each is a picture of its own, so that a narrow page has fewer in a row, and no smaller."""
    svg, png = _pictures(panel)
    words = f"{panel.title} {panel.y_label} {panel.x_label}"
    name = "-".join(re.findall("[a-z0-9]+", words.lower()))[:80] or "plot"
    files = {
        "svg": ("image/svg+xml", svg),
        "png": ("image/png", png),
        "csv": ("text/csv", csv_of(panel).encode(errors="replace")),
    }
    links = "".join(
        f'<a download="{name}.{suffix}" href="data:{kind};base64,{b64encode(content).decode()}">'
        f"{suffix.upper()}</a>"
        for suffix, (kind, content) in files.items()
    )
    inline = re.sub("(?s).*?(<svg.*?)<metadata>.*?</metadata>", r"\1", svg.decode(), count=1)
    return f'<div>{inline}<div class="save">Save as {links}</div></div>'


def _pictures(panel: Panel) -> tuple[bytes, bytes]:
    """As SVG and as PNG."""
    from matplotlib import rc_context

    from hitweave.reporting.charts import draw_chart

    svg, png = io.BytesIO(), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the SVG's text
        figure = draw_chart(Chart([panel]), least_width=0)
        figure.savefig(svg, format="svg", metadata={**PICTURE_METADATA, "Date": None})
        figure.set_layout_engine(None)  # laying out takes longer than drawing
        figure.savefig(png, format="png", dpi=_DPI, metadata=dict(PICTURE_METADATA))
    return svg.getvalue(), png.getvalue()


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
