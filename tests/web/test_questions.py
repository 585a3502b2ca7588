"""The page's four questions, in Chromium, against closed forms and the copied curl."""

import re

import numpy as np
import pytest
from scipy.special import softmax

from tests.web.visitor import csv_of, number, replies_to, shown

pytestmark = pytest.mark.integration

LOSSES = np.array([0.0, 1, 3])


def gibbs_risk(losses, lam):
    return softmax(-losses / lam) @ losses


def distances_from_curves(page):
    """For each mark, how many pixels it is from the nearest curve of its colour."""
    return page.evaluate(
        """() => [...document.querySelectorAll("#panels .mark")].map((mark) => {
            const { x, y } = /^M(?<x>\\S+) (?<y>[^m]+)m/.exec(mark.getAttribute("d")).groups;
            const curves = `polyline[stroke="${mark.getAttribute("fill")}"]`;
            const points = [...mark.closest("figure").querySelectorAll(curves)]
                .flatMap((curve) => [...curve.points]);
            return Math.min(...points.map((point) => Math.hypot(point.x - x, point.y - y)));
        })"""
    )


def assert_marked(user, marks):
    user.settle()
    distances = distances_from_curves(user.page)
    assert len(distances) == 4 * marks and max(distances) < 4


def test_the_example_fits_one_screen_and_nothing_is_stored(user, shared_server):
    stored = shared_server.upload(np.array([7.0, 8, 11]))
    before = shared_server.http.get("/v1/datasets").json()["datasets"]
    user.paste("7 8 11")
    user.settle()
    user.press("Load the example")
    for tab in ("At a λ", "Target", "Bounds", "Tail risk"):
        user.page.get_by_role("radio", name=tab).check()
        user.settle()
        assert user.page.locator(".chart > svg").count() == 5
        assert all(map(user.in_view, ("header", "#readout", "#charts", "#generators")))
    assert shared_server.http.get("/v1/datasets").json()["datasets"] == before
    assert shared_server.http.get(f"/v1/datasets/{stored}").json()["stored"]


def test_a_typed_lambda_is_answered_even_beyond_the_curves(user, tmp_path):
    user.paste("0, 1, 3")
    for lam in (0.123456789, 1e6):
        user.ask("At a λ", lam)
        assert user.figures("kl")["risk"] == shown(gibbs_risk(LOSSES, lam))
        assert_marked(user, 3)
    assert user.download().lam.max() >= 1e6
    _, kl, *_ = replies_to(user.copied(), tmp_path)
    assert kl["risk"] == pytest.approx([gibbs_risk(LOSSES, 1e6)], rel=1e-12)

    user.ask("At a λ", 1.5e308)
    user.ask("At a λ", 1)
    assert user.download().lam.max() < 1e6

    for text in ("0", "abc", "0,5", ""):
        user.ask("At a λ", text)
        assert "For λ, type a number above 0" in user.text("#refusals")
        assert user.text("#readout") == user.text("#shares") == ""


def test_the_lambda_on_the_label_gives_the_figures_on_the_page(user, shared_server):
    user.paste("0, 1, 3")
    user.settle()
    for key in ("Shift", "ArrowLeft", "PageDown", "End"):
        user.page.press("#slider", key)
        problem = {"losses": [0, 1, 3], "divergence": "hellinger", "lam": user.lam()}
        reply = shared_server.answer("posterior", **problem)
        figures = user.figures("hellinger")
        assert figures == shown({field: reply[field] for field in figures})


def test_a_target_gives_each_divergence_its_lambda(user, tmp_path):
    user.paste("0, 1, 3")
    user.ask("Target", 0.5, "risk")
    lambdas = [float(row["λ"]) for row in user.table().values()]
    assert gibbs_risk(LOSSES, lambdas[0]) == pytest.approx(0.5, rel=1e-11)
    assert_marked(user, 3)
    assert [reply["lam"] for reply in replies_to(user.copied(), tmp_path)[1:]] == lambdas

    user.ask("Target", 2, "risk")
    assert "the reachable range is 0 to 1.33" in user.text("#refusals")
    assert "unreachable=" not in user.text("#refusals")
    user.page.select_option("#sense", "max")
    assert gibbs_risk(LOSSES, -float(user.table()["kl"]["λ"])) == pytest.approx(2, rel=1e-11)

    user.ask("Target", 4, "risk")
    user.press("Show the nearest")
    assert user.figures("kl")["risk"] == 3
    assert "not reached" in user.text("#readout")


def test_bounds_over_a_ball(user, tmp_path):
    user.paste("0 1")
    user.ask("Bounds", 0.25)
    row = user.table()["chi_squared"]  # the mean ± √(radius × variance)
    assert (row["▼ Lowest mean"], row["▲ Highest mean"]) == ("0.25", "0.75")
    assert_marked(user, 6)
    assert "number 2 (loss 1) holds 75%" in user.text("#shares")
    assert replies_to(user.copied(), tmp_path)[3]["upper"]["risk"] == pytest.approx(0.75)

    user.ask("Bounds", 50)
    assert user.table()["kl"]["▲ Highest mean"] == "1"
    assert "▲ saturated" in user.text("#readout")
    assert "number 2 (loss 1) holds 100%" in user.text("#shares")
    assert user.page.is_hidden("#refusals")


def test_a_confidence_interval_from_counts(user):
    user.choose_file("counts.csv", csv_of(losses=[0, 1], weights=[900, 100]))
    user.ask("Bounds", "95%", "confidence")
    user.page.get_by_label("Draws").fill("1000")
    wald = 0.1 + 1.959963984540054 * np.sqrt(0.1 * 0.9 / 1000)
    assert number(user.table()["chi_squared"]["▲ Highest mean"]) == shown(wald)


def test_the_tail_risk_of_returns(user, tmp_path):
    returns = np.random.default_rng(0).standard_t(4, 200) / 100
    (tmp_path / "fund.csv").write_text(csv_of(r=returns))
    user.page.set_input_files("#file", tmp_path / "fund.csv")
    user.tick("Negate")
    user.ask("Tail risk", "5%")
    var, cvar, evar, lam, _ = user.table()["worst 5%"].values()
    worst, lam = np.sort(-returns)[::-1], float(lam)
    assert [number(var), number(cvar)] == shown([worst[10], worst[:10].mean()])
    assert number(evar) == shown(lam * np.log(np.exp(worst / lam).mean() / 0.05))
    assert_marked(user, 1)
    assert user.page.locator(".level").all_text_contents() == ["EVaR", "CVaR", "VaR"]
    (measures,) = replies_to(user.copied(), tmp_path)[1]["results"]
    assert measures["cvar"] == pytest.approx(worst[:10].mean(), rel=1e-12)

    user.ask("Tail risk", 0.9)  # This VaR is below the mean, where the curve ends.
    assert "VaR" in user.text("#panels").split()


def test_a_refusal_is_said_once_and_names_the_line(user):
    user.choose_file("masked.csv", "loss\n0\n1\ninf\n")
    user.ask("Bounds", 0.1)
    assert user.text("#refusals").startswith("kl, hellinger, chi_squared: the loss at line 4 is")


def test_the_curves_show_where_few_samples_carry_p(user):
    losses = np.random.default_rng(1).normal(size=300)
    user.choose_file("many.csv", csv_of(loss=losses))
    edge = float(re.search(r"kl below ([\d.]+),", user.text("#legend"))[1])
    below, above = (1 / np.sum(softmax(-losses / (edge * k)) ** 2) for k in (0.85, 1.1))
    assert below < 30 < above
    assert user.page.locator(".few").count() == user.page.locator(".edge").count() == 4 * 3
    user.ask("Target", 12, "effective_samples")
    assert "only 12 samples" in user.text("#readout")

    user.choose_file("fewer.csv", csv_of(loss=losses[:299]))
    assert "fewer than" not in user.text("#legend") and "only" not in user.text("#readout")
    assert user.page.locator(".few, .edge").count() == 0


def test_a_divergence_without_a_solution_leaves_the_others(user):
    user.tick("reverse_kl")
    user.paste("0\n1\ninf")
    assert user.text("#refusals").count("reverse_kl: ") == 1
    assert list(user.table()) == ["kl", "hellinger", "chi_squared"]
    for name in ("kl", "reverse_kl", "hellinger", "chi_squared"):
        user.page.get_by_role("checkbox", name=name, exact=True).uncheck()
    user.paste("0 2")
    assert user.text("#refusals").strip() == "Tick at least one divergence."


def test_awkward_losses_draw(user):
    for text in ("1e15 1000000000000001 1000000000000004", "1e-200 3e-200", "1e300 -1e300"):
        user.paste(text)
        for tab in ("Bounds", "At a λ"):
            user.page.get_by_role("radio", name=tab).check()
            assert len(user.table()) == 3
            assert not re.search("NaN|Infinity|undefined", user.page.inner_html("#results"))


def test_the_weights_of_a_million_rows_are_readable_at_any_lambda(user):
    losses = np.random.default_rng(2).exponential(size=10**6)
    user.choose_file("million.f64", losses.tobytes())
    for lam in (1e-5, 1.0):
        user.ask("At a λ", lam)
        assert f"row {losses.argmin() + 1} (loss" in user.text("#shares")
        assert user.page.locator("#shares rect").first.bounding_box()["height"] > 12
        frame = user.page.locator("#density svg svg")
        top, height = (float(frame.get_attribute(name)) for name in ("y", "height"))
        for curve in user.page.locator("#density polyline").all():
            x, y = np.array([p.split(",") for p in curve.get_attribute("points").split()], float).T
            # The peak is inside the axes, and the curve takes a good part of their width.
            assert y.min() >= top and np.ptp(x[y < top + height]) > 0.4 * np.ptp(x)
