import os

import pytest

from tests.integration.programs import program
from tests.web.visitor import Visitor

PATIENCE = 120  # seconds: only a test that fails waits this long
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-pings",
]
QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,  # The service is reached by its address.
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET_CHROMIUM)


@pytest.fixture
def visit(chromium, live_server):
    """Opens the page. The test fails on a script error, or on a request to anywhere else."""
    contexts, faults = [], []

    def visit(url=live_server, *, phone=False, before=None):
        width, height = (390, 720) if phone else (1280, 800)
        context = chromium.new_context(
            viewport={"width": width, "height": height},
            has_touch=phone,
            is_mobile=phone,
            permissions=["clipboard-read", "clipboard-write"],
        )
        contexts.append(context)
        context.set_default_timeout(1000 * PATIENCE)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(url) or faults.append(r.url))
        # Chromium logs every 4xx reply as an error, and the page expects some.
        page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        visitor = Visitor(page)
        if before:
            before(visitor)
        page.goto(url)
        return visitor

    yield visit
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def user(visit):
    return visit()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Playwright drives only its own build of Firefox, so this one is driven by Selenium."""
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    for argument in ("--headless", "--width=1280", "--height=900"):
        options.add_argument(argument)
    for name, value in QUIET_FIREFOX.items():
        options.set_preference(name, value)
    # Given both programs' paths, Selenium looks for nothing to download.
    environment = os.environ | {"HOME": str(tmp_path_factory.mktemp("firefox"))}
    service = webdriver.FirefoxService(program("geckodriver"), env=environment)
    with webdriver.Firefox(options, service) as driver:
        yield driver
