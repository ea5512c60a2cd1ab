"""A report as HTML that needs no other file and runs no script."""

import io
import warnings
from html import escape

from hitweave import __version__
from hitweave.reporting.report import Block, Chart, Heading, Report, Table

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
.hitweave svg { max-width: 100%; height: auto; display: block }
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
@media print { .hitweave figure, .hitweave table { break-inside: avoid } }
"""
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
            return f"<figure>{_svg(block)}{_tag('figcaption', block.caption)}</figure>"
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


def _svg(chart: Chart) -> str:
    from matplotlib import rc_context

    from hitweave.reporting.charts import draw_chart

    text, blank = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        draw_chart(chart).savefig(text, format="svg", metadata=blank)
    return "".join(text.getvalue().partition("<svg")[1:])


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
