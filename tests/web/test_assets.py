import re
from urllib.parse import urljoin

import httpx

from normtrace.figure import FIGURE


def test_the_page_and_all_that_it_loads_are_served(live_server):
    pending, served = [f"{live_server}/"], set()
    while pending:
        url = pending.pop()
        reply = httpx.get(url, trust_env=False)
        assert reply.is_success, url
        assert "default-src 'self'" in reply.headers["content-security-policy"]
        served.add(url)
        links = {f"{live_server}/{path}" for path in re.findall(r'"(assets/[^"]+)"', reply.text)}
        links |= {urljoin(url, path) for path in re.findall(r'from "(\./[^"]+)"', reply.text)}
        pending += links - served
    assert {f"{live_server}/assets/{name}" for name in ("chart.js", "example.csv")} < served


def test_the_page_draws_the_figure_that_the_library_defines(shared_server):
    panels = shared_server.http.get("/assets/figure.json").json()["panels"]
    assert [panel["field"] for panel in panels] == [panel.field for panel in FIGURE.panels]


def test_only_assets_are_served(shared_server):
    assert shared_server.http.get("/assets/__init__.py").status_code == 404


def test_the_page_is_told_every_value_that_the_upload_takes(shared_server):
    """Its controls are built from this list, so it can answer any question that the reader asks."""
    options = {each["name"]: each for each in shared_server.http.get("/assets/reading.json").json()}
    assert {"column", "log_weight_column", "lines", "sheet"} < options.keys()
    assert options["header"]["choices"] == ["true", "false"]
    assert options["decimal"]["choices"] == ["point", "comma"]
