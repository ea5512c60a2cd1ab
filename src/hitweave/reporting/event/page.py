"""Write scenes into one HTML page, which holds plotly.js and needs nothing else."""

import json
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from hitweave.events.collection import Array
from hitweave.extras import require
from hitweave.reporting.event.scene import EYE, TAG_ROWS, Scene, palette

_SCRIPTS = ("figure.js", "projection.js", "overlay.js", "list.js", "page.js")


def require_plotly() -> None:
    require("display", "plotly")


def page_of(scenes: Sequence[Scene], light: bool = False) -> str:
    require_plotly()
    here = files("hitweave.reporting.event")
    colours = palette(light)
    data = {"colours": colours, "eye": EYE, "tagRows": TAG_ROWS, "scenes": [*map(_scene, scenes)]}
    return Template((here / "page.html").read_text("utf-8")).substitute(
        scheme="light" if light else "dark",
        colours="".join(f"--{name}:{value};" for name, value in colours.items()),
        style=(here / "page.css").read_text("utf-8"),
        # With no "<" in it, no name from a user's file can end the element that holds the data.
        data=json.dumps(data, default=_binary, allow_nan=False).replace("<", "\\u003c"),
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        script="".join((here / name).read_text("utf-8") for name in _SCRIPTS),
    )


def _scene(scene: Scene) -> dict[str, Any]:
    """Ids go as text or as 64-bit integers, since JavaScript's numbers would round them."""
    items, index = scene.items, scene.items.index
    findings = [
        {
            "kind": f.kind,
            "title": f.title,
            "reason": f.reason,
            "items": [index[f"{noun} {k}"] for noun, k in ((f.subject, f.id), *f.related)],
        }
        for f in scene.findings
    ]
    numbers = {"pt": np.array(items.pt), "partner": np.array(items.partner, np.int32)}
    return {
        **vars(scene),
        "event_id": str(scene.event_id),
        "summary": scene.summary,
        "legend": scene.legend,
        "views": [{**vars(view), "box": view.box.tolist()} for view in scene.views],
        "marks": [vars(marks) for marks in scene.marks],
        "items": {**vars(items), **numbers},
        "findings": findings,
    }


def _binary(array: Array) -> dict[str, str]:
    kind = "f4" if array.dtype.kind == "f" else "i8" if array.dtype.itemsize == 8 else "i4"
    with np.errstate(over="ignore"):  # what is too large for 32 bits is off the page anyway
        return {"dtype": kind, "bytes": b64encode(array.astype(f"<{kind}").tobytes()).decode()}
