"""The keyboard, the mouse and a finger, in Chromium."""

import pytest

pytestmark = pytest.mark.integration


def across_chart(user, *fractions):
    chart = user.page.locator("#panels .chart").first
    chart.evaluate("chart => chart.scrollIntoView({ block: 'center' })")
    box = chart.bounding_box()
    return [(box["x"] + f * box["width"], box["y"] + box["height"] / 2) for f in fractions]


def test_the_keyboard_alone_is_enough(user):
    keyboard = user.page.keyboard

    def tab_to(selector):
        for _ in range(40):
            keyboard.press("Tab")
            if user.page.evaluate("s => document.activeElement.matches(s)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("#file")
    tab_to("#paste")
    keyboard.type("3, 0, 1")
    user.settle()
    tab_to("#slider")
    keyboard.press("Home")
    assert "number 2 (loss 0) holds 100%" in user.text("#shares > :first-child")
    keyboard.press("End")
    assert "number 2 (loss 0) holds 33." in user.text("#shares > :first-child")
    tab_to("[name=question]")
    keyboard.press("ArrowRight")
    assert user.table()["kl"]["Effective share"] == "0.5"


def test_arrow_keys_go_on_from_a_drag(user):
    user.paste("0 1 3")
    first, mouse = user.lam(), user.page.mouse
    start, stop = across_chart(user, 0.3, 0.9)
    mouse.move(*start)
    mouse.down()
    assert user.lam() < first
    mouse.move(*stop, steps=5)
    mouse.up()
    dragged = user.lam()
    assert dragged > first
    user.page.keyboard.press("ArrowRight")
    assert dragged < user.lam() < 1.1 * dragged


def test_a_swipe_up_scrolls_and_a_swipe_across_moves_lambda(visit):
    user = visit(phone=True)
    user.press("Load the example")
    lam = user.lam()
    start, stop = across_chart(user, 0.3, 0.9)
    user.swipe(start, stop)
    user.page.wait_for_function("lam => window.lambda.value > lam", arg=lam)
    lam, scrolled = user.lam(), user.page.evaluate("scrollY")

    x, y = start
    user.swipe(start, (x + 15, y - 200))
    user.page.wait_for_function("before => scrollY > before + 100", arg=scrolled)
    assert user.lam() == lam


def test_a_phone_keeps_the_row_names_and_needs_no_sideways_scrolling(visit):
    user = visit(phone=True)
    user.page.set_viewport_size({"width": 340, "height": 720})
    user.choose_file("a_very_long_name_" * 6 + ".csv", "loss\n0\n1\n3\n")
    user.settle()
    assert user.in_view("#readout")
    user.page.get_by_text("The same with curl").click()
    for tab in ("Target", "Bounds", "Tail risk", "At a λ"):
        user.page.get_by_role("radio", name=tab).check()
        user.settle()
        assert user.page.evaluate("document.documentElement.scrollWidth") == 340
    assert user.page.locator("#panels .chart > svg").first.bounding_box()["width"] > 250

    name = user.page.get_by_role("rowheader", name="hellinger")
    before = name.bounding_box()["x"]
    assert user.page.eval_on_selector(".scroll", "e => (e.scrollLeft = 999, e.scrollLeft)") > 100
    assert name.bounding_box()["x"] == pytest.approx(before, abs=1)
