"""Keys, the copied curl and the CSV. The user's text stays text in all of them."""

import pytest

import normtrace as nt
from tests.web.visitor import replies_to, run_script

pytestmark = pytest.mark.integration

KEY = "a-key-for-this-test"


def test_keys(visit, start_server, tmp_path):
    user = visit(start_server(api_keys=KEY).url)
    user.paste("0 1 3")
    assert "needs an API key" in user.text("#problem")
    for wrong in ("not-the-key", "ключ"):
        user.page.keyboard.insert_text(wrong)
        user.page.keyboard.press("Enter")
        assert user.text("#key-status") == "That key was refused."
        assert "That key was refused" in user.text("#problem")
        user.page.fill("#key", "")
    user.page.keyboard.type(f"{KEY}\n")
    assert user.text("#key-status") == "That key was accepted."

    script = user.copied()
    assert KEY not in script
    assert len(replies_to(script, tmp_path, NORMTRACE_API_KEY=KEY)) == 1 + 3
    without = run_script(f"{script}\necho the shell lives", tmp_path)
    assert "export NORMTRACE_API_KEY" in without.stderr and without.stdout == "the shell lives\n"
    assert run_script(script, tmp_path, NORMTRACE_API_KEY="wrong").stdout.count("401") == 1


def test_names_stay_text_and_the_exports_match(user, tmp_path):
    name, column = "=1+1<img src=x>'$(touch hit)'.csv", "@SUM(A1);=2<b>\"'`touch hit`"
    content = '"' + column.replace('"', '""') + '",other\n0,1\n1,1\n3,1\n'
    (tmp_path / name).write_text(content)
    user.choose_file(name, content)
    user.settle()
    assert user.page.locator("main b").count() == 0
    user.press(f"Column: {column}")
    assert user.text("#source-name") == f"{name}, column {column}"
    assert user.page.locator("main img, main b").count() == 0

    rows = user.download().query("divergence == 'kl'")
    assert set(rows.source) == {f"'{name}"}
    assert set(rows.column) == {"'@SUM(A1);'=2<b>\"'`touch hit`"}

    user.page.get_by_text("The same with curl").click()
    user.tick("Also ask for the whole curves")
    kl = replies_to(user.copied(), tmp_path)[1 + 3]
    assert kl["normalization"] == pytest.approx(rows.normalization.tolist(), rel=1e-12)
    assert not (tmp_path / "hit").exists()


def test_pasted_text_reaches_curl_unchanged(user, tmp_path):
    column = "it's %s \\n\\c $(touch hit) é\x1b"
    user.paste(f"id\t{column}\na\t1\nb\t2.5\n")
    script = user.copied()
    assert "\t" not in script and "\x1b" not in script
    upload, *_ = replies_to(script, tmp_path)
    assert (upload["column"], upload["id"]) == (column, nt.Losses([1, 2.5]).id)
    assert not (tmp_path / "hit").exists()
