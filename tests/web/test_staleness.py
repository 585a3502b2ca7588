"""What is on the page answers what the controls ask, or it is dimmed and cannot be taken away."""

import pytest

import normtrace as nt

pytestmark = pytest.mark.integration

EVERY_STAGE = {"dataset", "curves", "answer", "weights"}


def test_the_result_follows_the_box(user):
    user.paste("0.31, 0.47, 12")
    user.page.get_by_text("The same with curl").click()
    assert "0.47, 12" in user.text("#curl")
    release = user.hold("datasets")
    user.correct("12", "1.2")
    assert user.stale() == EVERY_STAGE
    assert user.page.is_disabled("#download") and user.page.is_disabled("#copy")
    assert user.page.text_content("#curl") == ""
    user.tick("neyman")
    release()
    assert "from 0.31 to 1.2" in user.text("#summary")
    assert not user.stale()
    assert set(user.download().dataset) == {nt.Losses([0.31, 0.47, 1.2]).id}

    user.correct("1.2", "7")  # and nothing is pressed
    assert "from 0.31 to 7" in user.text("#summary")


@pytest.mark.parametrize(
    ("fault", "button"), [("oops", "Drop missing rows"), ("0..47", "Lines: 1,3-")]
)
def test_an_errors_button_reads_the_corrected_numbers(user, fault, button):
    user.paste(f"0.31\n{fault}\n1.2")
    user.settle()
    release = user.hold("datasets")  # or the correction alone would take the button away
    user.correct(fault, "0.47")
    user.press(button)
    release()
    assert user.text("#summary") == "3 losses from 0.31 to 1.2, mean 0.66"


def test_old_weights_are_dimmed_under_a_new_title(user):
    user.choose_file("first.csv", "loss\n5\n1\n3\n")
    assert "line 3 (loss 1)" in user.text("#shares")
    release = user.hold("posterior")
    user.choose_file("second.csv", "loss\n9\n8\n2\n")
    user.page.locator("#source-name", has_text="second.csv").wait_for()
    user.page.locator("#download:enabled + #copy:enabled").wait_for()
    assert user.stale() == {"weights"}
    user.page.wait_for_function("() => getComputedStyle(window.weights).opacity < 0.5")
    release()
    assert "line 4 (loss 2)" in user.text("#shares")
    assert not user.stale()


def test_a_late_reply_does_not_replace_a_newer_one(user):
    user.paste("0 1 3")
    user.settle()
    release = user.hold("curve")
    with user.page.expect_request("**/v1/curve"):
        user.ask("At a λ", 2)
    user.ask("At a λ", 3)
    assert user.stale() == {"answer", "weights"}
    release()
    assert user.table()["kl"]["λ"] == "3"


def test_a_failed_trace_is_reported_in_view_and_lambda_is_kept(visit):
    user = visit(phone=True)
    user.paste("0 1 13")
    user.ask("At a λ", 0.75)
    user.settle()
    mend = user.fail("**/v1/curve")
    user.tick("neyman")  # at the foot of the page
    assert "The service answered 502" in user.text("#problem")
    assert user.in_view("#problem") and user.page.is_hidden("#welcome")
    assert user.stale() == EVERY_STAGE - {"dataset"}
    mend()
    user.press("Try again")
    assert user.table()["neyman"]["λ"] == "0.75"
    assert user.page.is_hidden("#problem")


def test_it_recovers_from_an_outage_and_an_eviction(user, shared_server):
    user.paste("0 1 14")
    lam = user.lam()
    user.page.context.set_offline(True)
    user.tick("neyman")
    assert "did not get through" in user.text("#problem")
    user.page.context.set_offline(False)
    path = f"/v1/datasets/{nt.Losses([0, 1, 14]).id}"
    shared_server.http.delete(path)
    assert shared_server.http.get(path).status_code == 404
    user.press("Try again")
    assert "neyman" in user.text("#shares") and user.lam() == lam


def test_a_failure_at_load_is_reported(visit):
    menders = []
    user = visit(before=lambda user: menders.append(user.fail("**/v1/divergences")))
    user.paste("0 1 3")
    assert "The service answered 502" in user.text("#problem") and user.in_view("#problem")
    menders[0]()
    user.press("Try again")
    assert len(user.table()) == 3

    user = visit(before=lambda user: user.fail("**/assets/flow.js"))
    user.page.get_by_text("The page has not loaded").wait_for()
