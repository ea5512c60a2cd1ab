"""Open pages in headless Chromium. A test module takes it with `from browser import visit`."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

HOSTILE = '</script><img src=x onerror="window.hacked=1"><a href="x">&amp;</a>$x$ %{y} <!--'
_PATIENCE = 180_000  # ms; WebGL without a GPU is slow on a busy machine
_FLAGS = (
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"),  # WebGL, no GPU
)


# Not for a whole session: Playwright holds this thread's event loop, which Dask's tests need.
@pytest.fixture(scope="module")
def visit():
    """`with visit(path) as page` fails on any error in the console or request for another file."""
    if (program := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    @contextmanager
    def opened(path, width=1500, height=950):
        address, faults = Path(path).resolve().as_uri(), []

        def serve(route):
            if route.request.url == address:
                route.continue_()
            else:
                faults.append(f"request for {route.request.url}")
                route.abort()

        page = browser.new_page(viewport={"width": width, "height": height})
        try:
            page.route("**/*", serve)
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("console", lambda line: line.type == "error" and faults.append(line.text))
            page.goto(address, timeout=_PATIENCE)
            yield page
            assert not faults, faults
            assert page.evaluate("window.hacked") is None  # what HOSTILE would set
        finally:
            page.close()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        yield opened
        browser.close()
