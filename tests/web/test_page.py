"""The page, in Chromium, against a live service."""

import csv
import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest

import normtrace as nt

pytestmark = pytest.mark.integration

TWO_COLUMNS = "date;Open;Return\n2024-01-02;10,5;0,01\n2024-01-03;10,6;\n2024-01-04;10,2;-0,04\n"


def choose_file(page, name, content):
    buffer = content.encode() if isinstance(content, str) else content
    page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": buffer})


def paste(page, text):
    page.get_by_label("Or paste numbers").fill(text)
    page.get_by_role("button", name="Use these numbers").click()


def see(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def settle(page):
    page.locator("main[aria-busy=false] #shares svg").first.wait_for()


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    return download.value.path()


def test_the_example_is_drawn_and_nothing_is_stored(visit, start_server):
    server = start_server()
    page = visit(server.url)
    page.get_by_role("button", name="Load the example").click()
    settle(page)
    assert page.locator("#panels polyline").count() == 4 * 3
    assert page.locator("#panels .threshold").count() == 4
    page.get_by_label("alpha").check()
    see(page, "#shares", "alpha = 1.5")
    assert page.locator("#panels polyline").count() == 4 * 4
    assert server.http.get("/v1/datasets").json()["datasets"] == []


def test_a_stored_dataset_stays(visit, shared_server):
    stored = shared_server.upload(np.array([7.0, 8, 11]))
    page = visit(shared_server.url)
    paste(page, "7 8 11")
    settle(page)
    paste(page, "1 2")
    see(page, "#summary", "2 losses")
    assert shared_server.http.get(f"/v1/datasets/{stored}").json()["stored"]


def test_by_keyboard_the_weights_follow_lambda(visit, live_server):
    page = visit(live_server)

    def tab_to(element):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == element:
                return
        pytest.fail(f"Tab never reaches {element}")

    tab_to("file")
    tab_to("paste")
    page.keyboard.type("3, 0, 1")
    tab_to("use-paste")
    page.keyboard.press("Enter")
    settle(page)
    tab_to("lambda")
    lambdas = pd.read_csv(downloaded(page)).lam
    for key, lam in (("Home", lambdas.min()), ("End", lambdas.max())):
        page.press("#lambda", key)
        solution = nt.solve([3, 0, 1], "kl", lam)
        share = 100 * solution.probabilities()[1]
        see(page, "#shares > div:first-child", f"index 1 holds {share:.3g}%")
    assert f"{solution.risk:.4g}" in page.locator("#readout tbody tr").first.inner_text()


def test_a_click_on_a_curve_moves_lambda(visit, live_server):
    page = visit(live_server)
    paste(page, "[0, 1, 3]")
    settle(page)
    page.locator("#panels .chart").first.click(position={"x": 5, "y": 50})
    assert page.input_value("#lambda") == "0"


def test_errors_come_in_place_with_their_remedy(visit, live_server):
    page = visit(live_server)
    choose_file(page, "prices.csv", TWO_COLUMNS)
    see(page, "#data-problem", "2 columns of numbers")
    page.get_by_role("button", name="Return", exact=True).click()
    see(page, "#data-problem", "line 3")
    page.get_by_role("button", name="Drop missing rows").click()
    see(page, "#summary", "2 losses from −0.04 to 0.01")
    page.get_by_label("Negate").check()
    see(page, "#summary", "2 losses from −0.01 to 0.04, mean 0.015, 1 left out")

    paste(page, "x\n1,234\n987")
    see(page, "#data-problem", "1,234")
    assert page.locator("#results").is_hidden()
    page.get_by_role("button", name="Decimal point").click()
    see(page, "#summary", "1234")


def test_a_divergence_without_a_solution_leaves_the_others(visit, live_server):
    page = visit(live_server)
    page.get_by_label("reverse_kl").check()
    paste(page, "0\n1\ninf")
    see(page, "#curve-problem", "reverse_kl")
    settle(page)
    assert page.locator("#readout tbody tr").count() == 3


@pytest.mark.parametrize(
    "text", ["5", "0 0 0", "1e15 1000000000000001 1000000000000004", "1e-200 3e-200"]
)
def test_awkward_losses_draw(visit, live_server, text):
    page = visit(live_server)
    paste(page, text)
    settle(page)
    assert "NaN" not in page.inner_html("#results")


def test_a_dropped_file_is_read(visit, live_server):
    page = visit(live_server)
    content = list(pd.DataFrame({"loss": [1.0, 2, 4]}).to_parquet())
    transfer = page.evaluate_handle(
        """content => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(content)], "runs.PARQUET"));
            return transfer;
        }""",
        content,
    )
    page.dispatch_event("#welcome", "drop", {"dataTransfer": transfer})
    see(page, "#summary", "3 losses from 1 to 4")


def test_names_stay_text_and_the_exports_match(visit, start_server, tmp_path):
    server = start_server(api_keys="a-key-for-this-test")
    name, column = "=1+1<img src=x>'$(touch hit)'.csv", '@SUM(A1);=2<b>"'
    content = '"' + column.replace('"', '""') + '"\n0\n1\n3\n'
    (tmp_path / name).write_text(content)
    page = visit(server.url)
    choose_file(page, name, content)
    see(page, "#data-problem", "API key")
    page.keyboard.type("a-key-for-this-test\n")
    settle(page)
    assert page.inner_text("#source-name") == f"{name}, column {column}"
    assert page.locator("main img, main b").count() == 0

    with downloaded(page).open() as file:
        rows = [row for row in csv.DictReader(file) if row["divergence"] == "kl"]
    assert (rows[0]["source"], rows[0]["column"]) == (f"'{name}", "'@SUM(A1);'=2<b>\"")

    page.get_by_role("button", name="Copy curl").click()
    script = page.evaluate("navigator.clipboard.readText()")
    assert "a-key-for-this-test" not in script
    environment = os.environ | {"NORMTRACE_API_KEY": "a-key-for-this-test", "no_proxy": "*"}
    printed = subprocess.check_output(
        ["sh", "-c", script], cwd=tmp_path, env=environment, text=True
    )
    _, kl, *_ = json.loads(f"[{printed.replace('}{', '},{')}]")
    assert kl["normalization"] == [float(row["normalization"]) for row in rows]
    assert not (tmp_path / "hit").exists()


def test_it_recovers_from_an_outage_and_an_eviction(visit, shared_server):
    page = visit(shared_server.url)
    paste(page, "0 1 13")
    settle(page)
    page.context.set_offline(True)
    page.get_by_label("neyman").check()
    see(page, "#curve-problem", "did not get through")
    page.context.set_offline(False)
    path = f"/v1/datasets/{nt.Losses([0, 1, 13]).id}"
    shared_server.http.delete(path)
    assert shared_server.http.get(path).status_code == 404
    page.get_by_role("button", name="Try again").click()
    see(page, "#shares", "neyman")


def test_a_narrow_screen_needs_no_sideways_scrolling(visit, live_server):
    page = visit(live_server, width=340)
    choose_file(page, "a_very_long_name_" * 6 + ".csv", "loss\n0\n1\n3\n")
    settle(page)
    page.get_by_text("The same with curl").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert page.locator("#panels .chart svg").first.bounding_box()["width"] > 250
