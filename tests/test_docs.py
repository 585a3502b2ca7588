"""The docs' code samples run, their links lead somewhere, and the README's reply is real."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "openapi/README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCUMENTED_ADDRESS = "http://127.0.0.1:8000"


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def marked(page):
    needs_a_framework = re.search(r"import (torch|jax)", "".join(blocks(page, "python")))
    return pytest.param(page, marks=[pytest.mark.integration] if needs_a_framework else [])


@pytest.mark.parametrize(
    "page", [marked(page) for page in PAGES if blocks(page, "python")], ids=name_of
)
def test_the_samples_run(page, live_server, tmp_path):
    program = "\n".join(blocks(page, "python")).replace(DOCUMENTED_ADDRESS, live_server)
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_shows_the_real_reply(live_server):
    command, shown = blocks(ROOT / "README.md", "console")[0].split("\n", 1)
    words = shlex.split(command.replace(DOCUMENTED_ADDRESS, live_server))
    url, header, body = (words[words.index(flag) + 1] for flag in ("-s", "-H", "-d"))
    reply = httpx.post(url, content=body, headers=[header.split(": ")]).json()
    expected = json.loads(shown, parse_float=lambda x: pytest.approx(float(x), 1e-12, 1e-14))
    assert reply.keys() == expected.keys()
    for name in reply.keys() - {"cached", "diagnostics"}:
        assert reply[name] == expected[name]
