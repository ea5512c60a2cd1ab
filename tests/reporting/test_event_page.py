"""The event display's page, in a browser. The tests share one page, since WebGL is emulated."""

import io
import re
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pyarrow as pa
import pytest
from browser import HOSTILE, visit  # noqa: F401
from matplotlib.image import imread
from matplotlib.text import Text
from measurement_tables import Track, barrel, table_of

import hitweave
from hitweave.reporting.event.display import Display
from hitweave.reporting.event.picture import draw_scenes

BIG = 2**60 + 1  # JavaScript's numbers would round it
RADII = np.array([32.0, 72.0, 116.0, 172.0, 260.0, 360.0, 500.0, 660.0])
NEAR, CROWD, CLEAN, FLOW, ALONE = range(5)
# Each event's straight particles: the id, species and azimuth, and the track of each hit.
PARTICLES = {
    NEAR: [
        (1, 211, 0.5, [7] * 8),
        (5, 13, 0.54, [7, 7, -1, -1, -1, -1, -1, 7]),
        (55, 211, 2.48, [-1] * 8),
        (BIG, 211, 2.5, [-1] * 8),
    ],
    CROWD: [
        *((k, 211, k / 100, [-1] * 3) for k in range(1, 211)),
        (300, 211, 4.0, [1] * 5 + [2] * 3),
        *((k, 211, k / 60, [3] * 3) for k in (301, 302)),
    ],
    CLEAN: [(1, 211, 0.5, [7] * 8)],
}


@pytest.fixture(scope="module")
def display():
    hits, particles, labels = [], [], []
    for event, rows in PARTICLES.items():
        for number, pdg, phi, tracks in rows:
            ids, along = {"event_id": BIG + event, "particle_id": number}, direction(phi)
            momentum = dict(zip(("px", "py", "pz"), 900 * along, strict=True))
            particles.append(ids | momentum | dict(vx=0.0, vy=0.0, vz=0.0, charge=1.0, pdg=pdg))
            for radius in RADII[: len(tracks)]:
                place = dict(zip("xyz", radius * along, strict=True))
                hits.append(ids | place | {"hit_id": BIG + len(hits)})
            labels += tracks
    tables = pa.Table.from_pylist(hits), pa.Table.from_pylist(particles)
    scenes = hitweave.show(tables, groups=labels, detector="trackml").scenes
    scenes += hitweave.show(hitweave.simulate(detector="cld", events=1, seed=1)).scenes
    tracks = [Track(np.zeros(3), k, 0.3 * k, q, 2.0, 500) for k, q in enumerate((1.0, -0.5, 2.0))]
    layers = [barrel("point", 30), barrel("point", 60), barrel("strip", 150), barrel("wire", 300)]
    alone = table_of(np.random.default_rng(1), tracks, layers).to_pydict()
    n_hits = len(alone["x"])
    alone |= {"particle_id": np.add(alone["event_id"], 1), "event_id": [0] * n_hits}
    alone = pa.table(alone | {"hit_id": range(n_hits)})
    scenes += hitweave.show(
        hitweave.reconstruct(alone, groups="truth", field=2, vertices=True)
    ).scenes
    return Display(None, [replace(scene, source=HOSTILE, detector=HOSTILE) for scene in scenes])


@pytest.fixture(scope="module")
def opened(display, visit, tmp_path_factory):  # noqa: F811
    display.write(path := tmp_path_factory.mktemp("display") / "page.html", ".html")
    with visit(path, 1000, 600) as page:
        yield page


@pytest.fixture
def page(opened):
    """Its first event, in x-y."""
    opened.set_viewport_size({"width": 1000, "height": 600})
    opened.evaluate("update({view: 'x-y', side: 'Both', hidden: new Set(), least: null}); open(0)")
    return settled(opened)


def direction(phi):
    return np.array([np.cos(phi), np.sin(phi), 0.3])


def settled(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("body[aria-busy=false]", timeout=120_000)
    return page


def press(page, name):
    page.get_by_role("button", name=name).first.dispatch_event("click")
    settled(page)


def go_to(page, event):
    page.select_option("#event", str(event))
    settled(page)


def pixel(page, point):
    """Where the first panel of x-y has a point, by plotly's own axes."""
    return page.evaluate(
        """([x, y]) => {
            const {xaxis, yaxis} = figures[1]._fullLayout, box = figures[1].getBoundingClientRect();
            return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
        }""",
        [float(value) for value in point[:2]],
    )


def tip_at(page, point):
    page.mouse.move(*pixel(page, point))
    return page.inner_text("#tip:visible")


def colours_at(page, *points):
    """The brightest within a pixel of each."""
    shot = imread(io.BytesIO(page.screenshot()))[..., :3]
    places = np.array([pixel(page, point) for point in points]).astype(int)
    return [max(shot[y - 1 : y + 2, x - 1 : x + 2].reshape(-1, 3), key=sum) for x, y in places]


def is_yellow(colour):
    return (colour[..., 0] > 0.6) & (colour[..., 1] > 0.6) & (colour[..., 2] < 0.4)


def ranges(page):
    return np.array(page.evaluate("rangesOf(figures[1])"))


def listed(page, words=""):
    page.fill("#search", words)
    return [title.split(",")[0] for title in page.locator("#findings b").all_text_contents()]


def test_a_lost_particle_can_be_found_and_names_stay_text(page, display):
    assert page.title() == page.inner_text("h1") == f"{HOSTILE}, event {BIG}"
    assert page.text_content("#summary").startswith(f"{HOSTILE}: 32 hits")
    assert page.locator("body img, body a[href]").count() == 0
    outermost = 660 * direction(2.5)
    assert tip_at(page, outermost).startswith(f"Hit {BIG + 31}\nParticle {BIG}: lost, pion, 8 hits")
    page.mouse.click(*pixel(page, outermost))
    (finding,) = (one for one in display.findings if one.id == BIG)
    chosen = page.wait_for_selector("#findings [aria-pressed=true]")
    assert chosen.text_content() == finding.title + finding.reason
    assert ranges(settled(page))[0, 1] < 500  # zoomed in on it
    with page.expect_download() as download:
        press(page, "Save PNG")
    assert is_yellow(imread(download.value.path(), "png")).sum() > 200
    page.evaluate("figures[1].emit('plotly_doubleclick')")  # two real clicks may come too slowly
    assert ranges(settled(page))[0, 1] > 1000
    go_to(page, CLEAN)
    assert page.inner_text("#verdict") == "Nothing is lost, fake or cloned."


def test_hits_and_curves_are_hidden_apart(page):
    def drawn():
        return {*page.evaluate("figures[1].data.filter(t => t.opacity >= 0.5).map(t => t.mode)")}

    go_to(page, CLEAN)
    press(page, "Detector")
    press(page, "Hits on tracks")
    assert drawn() == {"lines"}
    press(page, "Hits on tracks")
    press(page, "Curves")
    assert drawn() == {"markers"}


def test_a_lost_particles_hits_differ_from_those_of_the_track_that_took_them(page):
    press(page, "Curves")
    press(page, "Lost particle 5,")
    taken, free, neighbours = colours_at(
        page, 660 * direction(0.54), 500 * direction(0.54), 500 * direction(0.5)
    )
    assert is_yellow(taken) and is_yellow(free) and not is_yellow(neighbours)


def test_the_chosen_one_wins_along_its_whole_curve(page):
    radii = (144, 216)  # between hits, and each time on the other one's curve
    press(page, "Lost particle 5,")
    assert all(tip_at(page, radius * direction(0.5)).startswith("Particle 5") for radius in radii)
    page.get_by_text("Track 7", exact=True).last.click()
    settled(page)
    assert all(tip_at(page, radius * direction(0.54)).startswith("Track 7") for radius in radii)


def test_another_event_keeps_the_cut_and_starts_its_list_afresh(page):
    page.fill("#least", "1.5")
    page.press("#least", "Enter")
    go_to(page, CROWD)
    page.fill("#search", "lost")
    page.evaluate("element('findings').scrollTop = 200")
    go_to(page, NEAR)
    assert (page.input_value("#least"), page.input_value("#search")) == ("1.5", "")
    assert page.evaluate("element('findings').scrollTop") == 0


def test_the_zoom_survives_a_change_of_side_or_size(page):
    page.mouse.move(*pixel(page, (-300, 300)))
    page.mouse.down()
    page.mouse.move(*pixel(page, (100, -100)), steps=2)
    page.mouse.up()
    zoomed = ranges(settled(page))
    assert zoomed[0] == pytest.approx([-300, 100], abs=20)
    press(page, "Truth")
    assert ranges(page).mean(axis=1) == pytest.approx(zoomed.mean(axis=1))
    assert np.ptp(ranges(page)[1]) == pytest.approx(np.ptp(zoomed[1]), rel=0.01)
    press(page, "Both")
    for width, height in ((1100, 450), (750, 800), (1000, 600)):
        page.set_viewport_size({"width": width, "height": height})
        settled(page)
    assert ranges(page) == pytest.approx(zoomed, abs=1)


def test_both_sides_have_one_camera_and_the_overlay_has_it_too(page):
    def eyes():
        """As WebGL drew them."""
        return page.evaluate(
            """['scene', 'scene2'].map(name => figures[0]._fullLayout[name]?._scene.getCamera().eye)
                .filter(Boolean).map(({x, y, z}) => [x, y, z])"""
        )

    press(page, "All")
    assert page.locator(".annotation:visible").count() == 6  # three views of both sides
    before = eyes()
    page.mouse.move(100, 200)
    page.mouse.wheel(0, -120)
    page.wait_for_function("state.camera.distance < firstCamera(page.eye).distance")
    settled(page)
    assert np.array(eyes()) == pytest.approx(np.exp(-0.15) * np.array(before), abs=1e-3)
    page.mouse.down()
    page.mouse.move(130, 220)
    page.mouse.up()
    settled(page)
    turned, other = eyes()
    assert turned == pytest.approx(other) and turned[2] > before[0][2]

    ours, plotlys = page.evaluate(
        """() => {
            const [panel] = panels, {left, top, width, height} = panel, at = [300, 500, 2000];
            const {glplot, dataScale} = figures[0]._fullLayout.scene._scene;
            const {model, view, projection} = glplot.cameraParams;
            const times = (v, m) => v.map((_, i) => v.reduce((s, x, j) => s + m[4 * j + i] * x, 0));
            const start = [...panel.view.axes.map((axis, k) => at[axis] * dataScale[k]), 1];
            const [x, y, , w] = [model, view, projection].reduce(times, start);
            const plotlys = [left + width * (1 + x / w) / 2, top + height * (1 - y / w) / 2];
            return [[...onScreen(panel, {points: at})], plotlys];
        }"""
    )
    assert ours == pytest.approx(plotlys, abs=1)
    press(page, "Truth")
    (alone,) = eyes()
    assert alone / np.linalg.norm(alone) == pytest.approx(turned / np.linalg.norm(turned), abs=1e-3)


def test_a_click_redraws_nothing_in_space(page):
    press(page, "All")
    page.evaluate("window.redrawn = 0; figures[0].once('plotly_react', () => window.redrawn++); 0")
    press(page, "Lost particle 5,")
    assert page.evaluate("window.redrawn") == 0
    press(page, "Curves")
    assert page.evaluate("window.redrawn") == 1


def test_a_crowd_of_lost_particles_leaves_room_for_fakes_and_clones(page):
    go_to(page, CROWD)
    assert page.locator("#findings h2").all_inner_texts()[:3] == [
        "Lost (212)",
        "Fakes (1)",
        "Clones (1)",
    ]
    assert listed(page)[10:12] == ["Fake track 3: mixed", "Clone track 2: duplicate"]
    press(page, "Show 200 more")
    press(page, "Show 2 more")
    assert page.locator("#findings .lost").count() == 212


def test_search_finds_species_and_labels_and_says_if_it_finds_nothing(page):
    for words in ("muon", "lost 5", "Lost muons", "particle 5 muon"):
        assert listed(page, words) == ["Lost particle 5"]
    assert listed(page, "lost 11529") == [f"Lost particle {BIG}"]
    assert listed(page, "<b>kaon") == []
    assert page.inner_text("#findings") == "Nothing in this event matches “<b>kaon”."


def test_labels_do_not_overprint_on_the_page_or_in_a_picture(page, display):
    labels = {"lost 5", "lost 55", "lost 11529…"}
    tags = page.evaluate("panels[0].tags")
    assert {tag["text"] for tag in tags} == labels
    for a, b in combinations(tags, 2):
        assert abs(a["top"] - b["top"]) > 13 or abs(a["left"] - b["left"]) > max(
            a["width"], b["width"]
        )
    figure = draw_scenes(display.scenes[:1])
    figure.draw_without_rendering()
    for panel in figure.axes:
        boxes = [Text.get_window_extent(text) for text in panel.texts]  # without their leaders
        assert labels <= {text.get_text() for text in panel.texts}
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("width", [360, 680])
def test_a_narrow_page_shows_one_view_at_a_readable_size(page, width):
    page.set_viewport_size({"width": width, "height": 740})
    settled(page).evaluate("update({view: 'All'})")
    sizes = settled(page).evaluate("panels.map(({width, height}) => [width, height])")
    assert len(sizes) == 2 and np.min(sizes) > 200
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    boxes = [page.locator(name).bounding_box() for name in ("header", "main", "footer", "aside")]
    assert all(a["y"] + a["height"] <= b["y"] + 1 for a, b in pairwise(boxes))


def test_a_cell_shows_its_energy_and_a_jet_lights_its_particles(page, display):
    scene = display.scenes[FLOW]
    go_to(page, FLOW)
    cells = next(marks for marks in scene.marks if marks.kind == "HCAL")
    k = np.hypot(*cells.points.T[:2]).argmax()
    press(page, "Clusters")
    number, energy = re.match(r"Cell (\d+): (\S+) GeV", tip_at(page, cells.points[k])).groups()
    assert float(energy) == pytest.approx(cells.energy[cells.ids == int(number)][0], rel=0.01)

    assert listed(page, "jet 0")[0] == "Jet 0"
    press(page, "Jet 0")
    lit = page.evaluate("lit.own.filter(m => m.part === 'Curves').flatMap(m => [...m.item])")
    notes = [scene.items.notes[item] for item in (scene.items.index["jet 0"], *set(lit))]
    jet, *particles = (float(re.search(r"(\S+) GeV, pT", note)[1]) for note in notes)
    assert len(particles) > 2 and sum(particles) == pytest.approx(jet, rel=0.01)


def test_a_vertex_of_strips_and_wires_lights_its_tracks(page):
    go_to(page, ALONE)
    press(page, "Vertex 0")
    lit = "lit.own.filter(m => m.part === 'Curves').flatMap(m => [...m.item])"
    assert {*page.evaluate(f"{lit}.map(k => scene.items.names[k])")} == {
        f"track {k}" for k in (1, 2, 3)
    }
    assert "circles" in page.evaluate("lit.own.map(marks => marks.shape)")


def test_a_notebook_gets_the_page_in_a_frame(display, visit, tmp_path):  # noqa: F811
    scene = display.scenes[0]
    flat = Display(None, [replace(scene, views=scene.views[1:2])])
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{flat._repr_html_()}", "utf-8")
    with visit(tmp_path / "notebook.html", 800, 400) as page:
        frame = page.frames[1]
        settled(frame)
        assert frame.inner_text("h1") == f"{HOSTILE}, event {BIG}"
        assert frame.evaluate("window.hacked") is None
        assert frame.locator("#plot canvas").count()
