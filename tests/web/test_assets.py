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
