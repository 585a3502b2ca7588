"""Files and pasted text on the page: the reader's questions, and the options that settle them."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from tests.web.visitor import csv_of, number, shown

pytestmark = pytest.mark.integration


def workbook():
    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        for name, losses in (("Jan", [1, 2]), ("Feb", [3, 4])):
            pd.DataFrame({"loss": losses}).to_excel(writer, sheet_name=name, index=False)
    return file.getvalue()


def test_each_of_the_readers_questions_is_settled_by_a_button(user):
    prices = "date;Open;Return\n2024-01-02;10,5;0,01\n2024-01-03;10,6;\n2024-01-04;10,2;-0,04\n"
    total = "name,loss\na,1\nb,2\nTotal,3\n"
    questions = [
        ("a.csv", prices, ["Column: Return", "Drop missing rows"], "2 losses from −0.04 to 0.01"),
        ("b.csv", "x\n1,234\n987\n", ["Decimal point"], "2 losses from 987 to 1234"),
        ("c.csv", "0\n1\n2\n", ["The first line is a sample"], "3 losses from 0 to 2"),
        ("d.csv", "0\n1\n2\n", ["The first line is a header"], "2 losses from 1 to 2"),
        ("e.csv", "loss\n1\n2\n\nloss\n5\n6\n", ["Lines: 5-"], "2 losses from 5 to 6"),
        ("f.csv", total, ["Keep summary rows"], "3 losses from 1 to 3"),
        ("g.xlsx", workbook(), ["Sheet: Feb"], "2 losses from 3 to 4"),
        ("h.csv", workbook(), ["Format: xlsx", "Sheet: Jan"], "2 losses from 1 to 2"),
        ("i.txt", "1,5\n2,7\n", ["Separator: comma", "Column: 2"], "2 losses from 5 to 7"),
        ("j.csv", "x\n£1\n£2\n".encode("cp1252"), ["Encoding: cp1252"], "2 losses from 1 to 2"),
        ("k.txt", "1 2 3\n4 5\n6 7 8\n", ["Every number is a sample"], "8 losses from 1 to 8"),
        ("w.csv", "loss,weight\n0,1\n4,3\n", ["Weight column: weight"], "2 weighted losses"),
        ("q.csv", "loss,weight\n0,1\n4,3\n", ["Equal weights"], "2 losses from 0 to 4, mean 2"),
        ("l.csv.gz", gzip.compress(b"loss\n1\n9\n"), [], "2 losses from 1 to 9"),
    ]
    for name, content, buttons, summary in questions:
        user.choose_file(name, content)
        for button in buttons:
            assert button in user.text("#problem") and "`" not in user.text("#problem")
            assert user.in_view("#problem") and user.page.is_hidden("#results")
            user.press(button)
        assert user.text("#summary").startswith(summary), name
        assert user.page.is_hidden("#problem")


def test_messages_are_about_the_numbers_in_the_box(user):
    for text, message in {
        "": "The box has no numbers. Type or paste a few",
        "5": "There is only one loss, 5, and it gets all the weight at every λ. Give at least two",
        "2, 2, 2": "All 3 losses are 2, so no λ favours one of them over another. Give at least",
        "abc, 0.47, 1.2": "Item 1: 'abc' is not a number: correct it, or leave it out.",
    }.items():
        user.paste(text)
        assert user.text("#problem").startswith(message)
        assert user.page.is_hidden("#results")


def test_a_wrapped_list_is_read_and_a_table_is_asked_about(user):
    for text in ("1, 2,\n3, 4", "1, 2, 3,\n4", "1, 2, 3\n4", "1\n2, 3, 4", "1 2 3\n4", "1,2,3\n4"):
        user.paste(text)
        assert user.text("#summary") == "4 losses from 1 to 4, mean 2.5", text
        assert user.page.is_visible("#results")
    for text in ("1,5\n2,5\n3.5", "1\t2\t3\n4\t5", "1, 2\n3\n4, 5", "1, 2\n3, 4"):
        user.paste(text)
        user.settle()
        assert user.page.is_hidden("#results"), text
    user.press("Every number is a sample")
    assert user.text("#summary") == "4 losses from 1 to 4, mean 2.5"


def test_negation_is_shown_recorded_and_not_carried_over(user):
    user.tick("Negate")
    user.choose_file("fund.csv", csv_of(r=[1, 2, 4], w=[1, 1, 2]))
    user.press("Column: r")
    user.option("weight_column").fill("w")
    user.page.select_option("#sense", "max")
    assert user.text("#summary") == "3 weighted losses from −4 to −1, mean −2.75"
    assert user.page.locator("#settings span").all_inner_texts() == ["Negated", "Weight column: w"]
    recorded = ["column", "negate", "sense", "weighting", "weight_column"]
    assert user.download()[recorded].iloc[0].tolist() == ["r", True, "max", "weights", "w"]

    user.choose_file("next.csv", csv_of(loss=[1, 2]))
    assert user.text("#summary") == "2 losses from 1 to 2, mean 1.5"
    assert not user.page.is_checked("[data-option=negate]") and user.text("#settings") == ""


def test_a_decimal_mark_that_is_set_first_applies(user):
    user.paste("1 2")
    user.option("decimal").select_option("comma")
    user.paste("1,234\n5,678")
    assert user.text("#summary").startswith("2 losses from 1.234 to 5.678")
    assert user.text("#settings") == "Decimal comma"


def test_a_column_of_log_weights(user):
    user.option("log_weight_column").fill("logw")
    user.choose_file("run.csv", csv_of(loss=[0, 1], logw=[-2000, -1999]))
    user.ask("At a λ", 0.5)
    assert number(user.table()["kl"]["Risk"]) == shown(1 / (1 + np.e))
    assert user.text("#settings") == "Log-weight column: logw"
    assert set(user.download().weighting) == {"log_weights"}


def test_the_heaviest_sample_is_named_by_its_own_line(user):
    user.choose_file("gaps.csv", "# a run\nid,loss\na,\nb,4\nc,n/a\nd,3\ne,\nf,0.25\ng,2\n")
    user.press("Drop missing rows")
    assert "line 8 (loss 0.25) holds" in user.text("#shares")
    bars = user.page.locator("#shares div").first.locator("title").all_text_contents()
    assert [bar.split(" holds")[0] for bar in bars[1:]] == [
        "line 9 (loss 2)",
        "line 6 (loss 3)",
        "line 4 (loss 4)",
    ]


def test_a_dropped_file_is_read(user):
    user.settle()
    transfer = user.page.evaluate_handle(
        """content => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(content)], "runs.PARQUET"));
            return transfer;
        }""",
        list(pd.DataFrame({"loss": [1.0, 2, 4]}).to_parquet()),
    )
    user.page.dispatch_event("#welcome", "drop", {"dataTransfer": transfer})
    assert user.text("#summary").startswith("3 losses from 1 to 4")
