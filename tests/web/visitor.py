"""What a person does on the page, and reads from it. Every wait is for a state, never a time."""

import json
import os
import subprocess

import pandas as pd
import pytest

HEADINGS = {"Normalization N": "normalization", "Risk": "risk", "Distance": "distance"}


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


def shown(value):
    """The table has six digits."""
    return pytest.approx(value, rel=5.1e-6)


def csv_of(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


class Visitor:
    def __init__(self, page):
        self.page = page

    def settle(self):
        self.page.locator("main[aria-busy=false]").wait_for(state="attached")

    def text(self, selector):
        self.settle()
        return self.page.inner_text(selector)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def tick(self, name):
        self.page.get_by_role("checkbox", name=name).first.check()

    def paste(self, text):
        self.page.fill("#paste", text)
        self.press("Use these numbers")

    def correct(self, old, new):
        """Type over a part of the box."""
        start = self.page.input_value("#paste").index(old)
        select = "(box, ends) => { box.focus(); box.setSelectionRange(...ends); }"
        self.page.eval_on_selector("#paste", select, [start, start + len(old)])
        self.page.keyboard.insert_text(new)

    def choose_file(self, name, content):
        buffer = content.encode() if isinstance(content, str) else content
        self.page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": buffer})

    def option(self, name):
        self.page.eval_on_selector("#reading-details", "details => details.open = true")
        return self.page.locator(f"[data-option={name}]")

    def ask(self, tab, value, kind=None):
        self.page.get_by_role("radio", name=tab).check()
        if kind:
            self.page.locator(".question select:visible").select_option(kind)
        field = self.page.locator(".question [data-typed]:visible").first
        field.fill(str(value))
        field.press("Enter")

    def lam(self):
        self.settle()
        return float(self.page.input_value("#lambda"))

    def table(self):
        """The text of each cell, by the row's name and the column's heading."""
        self.settle()
        headings, *rows = self.page.eval_on_selector_all(
            "#readout tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        )
        return {row[0]: dict(zip(headings[1:], row[1:], strict=True)) for row in rows}

    def figures(self, row):
        cells = self.table()[row]
        return {field: number(cells[heading]) for heading, field in HEADINGS.items()}

    def stale(self):
        """The stages whose parts of the page are dimmed."""
        names = "parts => parts.map(part => part.dataset.stage)"
        return set(self.page.eval_on_selector_all(".stale[data-stage]", names))

    def in_view(self, selector):
        box, screen = self.page.locator(selector).bounding_box(), self.page.viewport_size
        return box["y"] >= 0 and box["y"] + box["height"] <= screen["height"]

    def download(self):
        self.settle()
        with self.page.expect_download() as download:
            self.press("Download CSV")
        return pd.read_csv(download.value.path())

    def copied(self):
        self.settle()
        self.press("Copy curl")
        self.page.get_by_role("button", name="Copied").wait_for()
        return self.page.evaluate("navigator.clipboard.readText()")

    def hold(self, route):
        """Keep back the requests to a route until the function that this returns is called."""
        held, pattern = [], f"**/v1/{route}*"
        self.page.route(pattern, lambda request: held.append(request))

        def release():
            self.page.route(pattern, lambda request: request.continue_())
            for request in held:
                request.continue_()

        return release

    def fail(self, pattern):
        """Answer as a proxy does whose service is down, until the returned function is called."""
        self.page.route(pattern, lambda request: request.fulfill(status=502, body="Bad Gateway"))
        return lambda: self.page.unroute(pattern)

    def swipe(self, start, stop):
        """A finger's own events, which the browser may take for a scroll."""
        session = self.page.context.new_cdp_session(self.page)
        for step in range(11):
            x, y = (a + (b - a) * step / 10 for a, b in zip(start, stop, strict=True))
            kind = "touchMove" if step else "touchStart"
            touch = {"type": kind, "touchPoints": [{"x": x, "y": y}]}
            session.send("Input.dispatchTouchEvent", touch)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def run_script(script, folder, **variables):
    environment = {"PATH": os.environ["PATH"], "no_proxy": "*", **variables}
    command = ["sh", "-c", script]
    return subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True)


def replies_to(script, folder, **variables):
    done = run_script(script, folder, **variables)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
