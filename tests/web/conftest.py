import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens the page. The test fails on a script error, or on a request to anywhere else."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(20_000)
    faults = []

    def visit(url, width=1400):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(url) or faults.append(r.url))
        # Chromium logs every 4xx reply as an error, and the page expects some.
        page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        page.goto(url)
        page.get_by_label("hellinger").wait_for()
        return page

    yield visit
    context.close()
    assert not faults
