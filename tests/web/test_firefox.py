"""One visit from end to end in a second engine."""

import numpy as np
import pytest
from scipy.special import softmax

from tests.service.harness import wait_until
from tests.web.conftest import PATIENCE
from tests.web.visitor import number, shown

pytestmark = pytest.mark.integration


def test_a_visit_in_firefox(firefox, live_server, tmp_path):
    from selenium.webdriver import ActionChains, Keys

    def find(selector):
        wait_until(lambda: firefox.find_elements("css selector", "[aria-busy=false]"), PATIENCE)
        return firefox.find_element("css selector", selector)

    def cells(row):
        return find(f"#readout tbody tr:nth-child({row})").text.split()

    def lam():
        return float(find("#lambda").get_property("value"))

    firefox.get(live_server)
    find("#paste").send_keys("0, 1, 30")
    find("#paste").send_keys(Keys.BACKSPACE)
    assert find("#summary").text.startswith("3 losses from 0 to 3,")
    find("#lambda").send_keys(Keys.BACKSPACE * 10, "0.7", Keys.ENTER)
    losses = np.array([0, 1, 3])
    assert number(cells(1)[3]) == shown(softmax(-losses / 0.7) @ losses)

    ActionChains(firefox).drag_and_drop_by_offset(find("#panels .chart"), 100, 0).perform()
    dragged = lam()
    ActionChains(firefox).send_keys(Keys.ARROW_LEFT).perform()
    assert 0.7 < lam() < dragged

    (tmp_path / "fund.csv").write_text("day,a,b\nMon,5,0\nTue,6,1\n")
    find("#file").send_keys(str(tmp_path / "fund.csv"))
    find("#problem button:last-child").click()
    find("[value=bounds]").click()
    find("[data-typed=ball]").send_keys(Keys.BACKSPACE, "25")
    assert cells(3)[:3] == ["chi_squared", "0.25", "0.75"]
    assert "line 3 (loss 1) holds 75%" in find("#shares").text
    assert len(firefox.find_elements("css selector", "#panels .mark")) == 4 * 6

    find("[value=tail]").click()
    assert cells(1)[:5] == ["worst", "5%", "1", "1", "1"]
    assert not firefox.find_elements("css selector", ".stale[data-stage]")
