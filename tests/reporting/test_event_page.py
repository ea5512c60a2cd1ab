"""The event display's page, in a browser."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from browser import HOSTILE, visit  # noqa: F401
from matplotlib.image import imread

import hitweave
from hitweave.reporting.event.display import Display

BIG = 2**60 + 1  # JavaScript's numbers would round it
RADII = (32.0, 72.0, 116.0, 172.0, 260.0, 360.0, 500.0, 660.0)


@pytest.fixture(scope="module")
def display():
    """Two events of two straight particles. In the first, one has all its hits on no track."""
    radius, particle = np.tile(RADII, 4), np.tile(np.repeat([1, BIG], 8), 2)
    phi, event_id = np.where(particle == 1, 0.5, 2.5), np.repeat([BIG, BIG + 1], 16)
    hits = {"event_id": event_id, "hit_id": BIG + np.arange(32), "particle_id": particle}
    hits |= {"x": radius * np.cos(phi), "y": radius * np.sin(phi), "z": 0.3 * radius}
    hits["track_id"] = np.where(particle == 1, 7, np.where(event_id == BIG, -1, 8))
    scenes = hitweave.show(pa.table(hits), detector="trackml").scenes
    return Display(None, [replace(scene, source=HOSTILE, detector=HOSTILE) for scene in scenes])


def settled(page):
    page.wait_for_selector("body[aria-busy=false]", timeout=120_000)


def yellow(page, path):
    """How many pixels of each half of the figure have the colour of what was lost."""
    page.locator("#plot").screenshot(path=path)
    red, green, blue = imread(path)[..., :3].T
    return [
        int(half.sum()) for half in np.array_split((red > 0.6) & (green > 0.6) & (blue < 0.4), 2)
    ]


def test_a_lost_particle_can_be_found_and_names_stay_text(display, visit, tmp_path):  # noqa: F811
    display.write(tmp_path / "page.html", ".html")
    with visit(tmp_path / "page.html", 900, 560) as page:
        settled(page)
        assert page.title() == page.inner_text("h1") == f"{HOSTILE}, event {BIG}"
        assert page.text_content("#summary").startswith(f"{HOSTILE}: 16 hits")
        assert page.locator("body img, body a[href]").count() == 0
        kinds = page.evaluate("plot.data.map((trace) => trace.type)")
        assert {"scatter3d", "scattergl"} <= {*kinds}
        assert page.locator(".annotation").count() == 6  # three views of both sides

        page.get_by_role("button", name="x-y").click()
        settled(page)
        assert min(yellow(page, tmp_path / "lost.png")) > 20
        # The outermost hit of the lost particle, from the left panel's own axes.
        x, y = page.evaluate(
            """([x, y]) => {
                const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
                return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
            }""",
            [660 * np.cos(2.5), 660 * np.sin(2.5)],
        )
        page.mouse.move(x, y)
        page.wait_for_selector("#tip:visible")
        assert f"Particle {BIG}: lost, 8 hits" in page.inner_text("#tip")
        page.mouse.click(x, y)
        (finding,) = display.findings
        chosen = page.wait_for_selector("#findings [aria-pressed=true]")
        assert chosen.text_content() == finding.title + finding.reason
        settled(page)
        ranges = page.evaluate("[plot.layout.xaxis.range, plot.layout.xaxis2.range]")
        assert ranges[0] == pytest.approx(ranges[1]) and ranges[0][1] < 500  # zoomed in on it

        page.get_by_role("button", name="Detector").click()
        settled(page)
        assert page.evaluate("plot.layout.xaxis.range") == pytest.approx(ranges[0], abs=1)
        page.evaluate("plot.emit('plotly_doubleclick')")  # two real clicks may come too slowly
        settled(page)
        assert page.evaluate("plot.layout.xaxis.range")[1] > 1000

        page.fill("#search", "track 7")
        assert page.locator("#findings b").all_inner_texts() == ["Track 7"]
        page.get_by_label("Next event").click()
        settled(page)
        assert page.inner_text("#verdict") == "Nothing is lost, fake or cloned."
        assert yellow(page, tmp_path / "found.png") == [0, 0]


def test_a_notebook_gets_the_page_in_a_frame(display, visit, tmp_path):  # noqa: F811
    (scene, _) = display.scenes
    flat = Display(None, [replace(scene, views=scene.views[1:2])])
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{flat._repr_html_()}", "utf-8")
    with visit(tmp_path / "notebook.html", 800, 400) as page:
        frame = page.frames[1]
        settled(frame)
        assert frame.inner_text("h1") == f"{HOSTILE}, event {BIG}"
        assert frame.evaluate("window.hacked") is None
        assert frame.locator("#plot canvas").count()
