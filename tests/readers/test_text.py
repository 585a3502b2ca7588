"""Text files as people save them: the same numbers, or a message with the line and the option."""

import contextlib
import csv
import io
import random
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from normtrace import readers
from normtrace.readers import read_samples

LOSSES = [0.5, -1.25, 3.0]
INF = float("inf")


def values(text, **options):
    return read_samples(
        text if isinstance(text, bytes) else text.encode(), **options
    ).values.tolist()


SAME = {
    "clean": "loss\n0.5\n-1.25\n3\n",
    "no header": "0.5\n-1.25\n3",
    "byte-order mark": "\ufeff0.5\n-1.25\n3\n",
    "utf-16": "date\tloss\r\n2024-01-01\t0.5\r\n2024-01-02\t-1.25\r\n2024-01-03\t3".encode(
        "utf-16"
    ),
    "windows-1252": "Stadt;Verlust €\nKöln;0,5\nMünchen;-1,25\nUlm;3\n".encode("cp1252"),
    "crlf": "loss\r\n0.5\r\n-1.25\r\n3\r\n",
    "cr": "loss\r0.5\r-1.25\r3\r",
    "decimal commas": "Datum;Verlust\n01.02.2024;0,5\n02.02.2024;-1,25\n03.02.2024;3\n",
    "decimal commas in one column": "Verlust\n0,5\n-1,25\n3,0\n",
    "decimal commas and no header": "0,5\n-1,25\n3\n",
    "quoted decimal commas": 'id,loss\n1,"0,5"\n2,"-1,25"\n3,3\n',
    "title": "Losses of March 2024\n\ndate,loss\n2024-03-01,0.5\n2024-03-02,-1.25\n2024-03-03,3\n",
    "padded title": "Report,\n,\nname,nll\na,0.5\nb,-1.25\nc,3\n",
    "title with a comma": "Results, March\nname,nll\na,0.5\nb,-1.25\nc,3\n",
    "title on one column": "My results\nnll\n0.5\n-1.25\n3\n",
    "groups above the names": "Details,Values\nname,loss\na,0.5\nb,-1.25\nc,3\n",
    "a dated title": "Generated,2024-03-01\nname,x\na,0.5\nb,-1.25\nc,3\n",
    "one-word title": "Report\nloss\n0.5\n-1.25\n3\n",
    "title and no header": "My results\n2024-03-01,0.5\n2024-03-02,-1.25\n2024-03-03,3\n",
    "comments": "# Exported: 2024-03-01\n# Rows: 3\nloss\n0.5\n# checked\n-1.25\n3\n",
    "empty rows": "\n\nname,loss\n\na,0.5\n,\n   \nb,-1.25\n\nc,3\n,\n,\n\n",
    "empty rows in one column": "loss\n0.5\n\n \n-1.25\n3\n\n\n",
    "spaces": 'name , loss \n"a, b", 0.5 \nc, "-1.25"\nd,\t3\n',
    "every field quoted": '"name","loss"\n"a","0.5"\n"",""\n"b","-1.25"\n"c","3"\n',
    "line break in a field": 'text,loss\n"a\n\n# b\nc",0.5\nd,-1.25\n5" disk,3\n',
    "trailing separator": "loss,\n0.5,\n-1.25,\n3,\n",
    "trailing separator on rows only": "name,loss\na,0.5,\nb,-1.25,\nc,3,\n",
    "excel's hint": "sep=;\nname;loss\na;0.5\nb;-1.25\nc;3\n",
    "code fence": "```csv\nname,loss\na,0.5\nb,-1.25\nc,3\n```\n",
    "title that splits on commas": "Results,2024\nname;x\na;0,5\nb;-1,25\nc;3,0\n",
    "lists in a field": "loss,tags\n0.5,a|2\n-1.25,b|4\n3,c|7\n",
    "pipes": "name|loss\na|0.5\nb|-1.25\nc|3\n",
    "aligned": "  id    loss\n   7     0.5\n   9   -1.25\n  11       3\n",
    "R": '"x"\n"1" 0.5\n"2" -1.25\n"3" 3\n',
    "R with commas": '"loss","group"\n"3",0.5,"a"\n"7",-1.25,"b"\n"9",3,"a"\n',
    "R after a filter": '"loss" "group"\n"3" 0.5 "a"\n"7" -1.25 "b"\n"9" 3 "a"\n',
    "notes with no name": "id,loss\n1,0.5,low\n2,-1.25,lower\n3,3,high\n",
    "a comment like a row": "# lr,0.01\na,0.5\nb,-1.25\nc,3\n",
    "pandas index": ",loss\n7,0.5\n2,-1.25\n5,3\n",
    "pandas index read back": "Unnamed: 0,loss\n0,0.5\n1,-1.25\n2,3\n",
    "pandas series": ",0\n0,0.5\n1,-1.25\n2,3\n",
    "ids": "loss,userId\n0.5,907\n-1.25,33\n3,512\n",
    "dates as numbers": "date,loss\n20240301,0.5\n20240302,-1.25\n20240304,3\n",
    "a number for a name": "Date,7203\n2024-03-01,0.5\n2024-03-02,-1.25\n2024-03-03,3\n",
    "words that start like numbers": "who,loss\nnancy,0.5\ninfo,-1.25\ninfra,3\n",
    "one line": "0.5, -1.25, 3\n",
    "one line of commas": "0.5,-1.25,3",
    "one line of spaces": "0.5  -1.25 3",
    "one line of decimal commas": "0,5; -1,25; 3",
    "exponents": "5E-1\n-1.25e0\n+3.\n",
    "typography": "loss\n０.５\n−1.25\n\xa03\n",
    "accounting": "loss\n$0.50\n($1.25)\n3 €\n",
    "trailing minus": "loss\n0.5\n1.25-\n3\n",
    "per cent": "return\n50%\n-125 %\n300%\n",
}


@pytest.mark.parametrize("name", SAME)
def test_saved_another_way(name):
    assert values(SAME[name]) == LOSSES


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('x\n"1,234.5"\n"2,000"\n7\n', {}, [1234.5, 2000, 7]),
        ("x\n1,234.5\n2,345.5\n", {}, [1234.5, 2345.5]),
        ("a;x\na;1.234,5\nb;2.000\n", {}, [1234.5, 2000]),
        ("x\n1\xa0234,5\n7\n", {}, [1234.5, 7]),
        ("x\n1,234\n0,5\n", {}, [1.234, 0.5]),
        ("x\n1,234\n987\n", {"decimal": "point"}, [1234, 987]),
        ("x\n1,234\n987\n", {"decimal": "comma"}, [1.234, 987]),
        ("a;x\na;1.234\nb;987\n", {"decimal": "comma"}, [1234, 987]),
        ("x\n1.234\n987\n", {}, [1.234, 987]),
        ("0,5\n1,25\n", {"decimal": "comma"}, [0.5, 1.25]),
        ("0,5\n1,25\n", {"column": 2}, [5, 25]),
        ("id,loss\n1,5\n2,25\n", {}, [5, 25]),
        ("0\n1\ninf\nInfinity\n∞\n", {}, [0, 1, INF, INF, INF]),
        ("a,Test Loss \n1,2\n3,4\n", {"column": "test_loss"}, [2, 4]),
        ("x,X\n1,2\n3,4\n", {"column": "X"}, [2, 4]),
        ("name,2023,2024\na,1,2\nb,3,4\n", {"column": "2024"}, [2, 4]),
        ("# loss weight\n1 2\n3 4\n", {"column": "weight"}, [2, 4]),
        ("# loss,weight\n1,2\n3,4\n", {"column": "loss", "weight_column": ""}, [1, 3]),
        ("   step  loss\n0     1   0.5\n1     2   0.7", {}, [0.5, 0.7]),
        ("   step  loss name\n0     1   0.5    a\n1     2   0.7    b", {}, [0.5, 0.7]),
        ("[1] 0.5 0.7\n[3] 0.9\n", {"format": "list"}, [0.5, 0.7, 0.9]),
        ("a,x\na,1\nb,2\nMean,1.5\nSD,0.7\nSEM,0.5\n", {"drop_missing": "true"}, [1, 2]),
        ("a,x\nDE,1\nSE,2\nTotal,3\n", {"drop_missing": True}, [1, 2]),
        ("x,prob,loss\n1,0.5,2\n", {"column": "loss"}, [2]),
        ("a,x\na,1\nb,\nc,n/a\nd,#DIV/0!\ne,NaN\nf,oops\ng,2\n", {"drop_missing": True}, [1, 2]),
        ("a,x\na,1\nb,2\nTotal,3\nMean,1.5\n", {"drop_missing": True}, [1, 2]),
        ("x\n1\n2\n3\n4\n10\n", {}, [1, 2, 3, 4, 10]),
        ("x\n" + "0\n" * 9 + "1\n1\n", {}, [0] * 9 + [1, 1]),
        (
            "a,x\na,1\nb,2\nMin,1\nTotal,3\nStd dev,0.7\nNote,\n",
            {"drop_missing": True},
            [1, 2],
        ),
        (
            "a,x\nE,1\nE,2\nE Total,3\nW,4\nW Total,4\nAll,7\n",
            {"drop_missing": True},
            [1, 2, 4],
        ),
        ("a,x\nShell,1\nBP,2\nTotal SA,4\nEni,3\nMax,5\n", {}, [1, 2, 4, 3, 5]),
        ("a,x\nShell,1\nTotal SA,4\nBP,2\nTotal,7\n", {"drop_missing": True}, [1, 4, 2]),
        ("model,x\nmean,1\nridge,0.5\nforest,0.25\n", {}, [1, 0.5, 0.25]),
        ("Account,12345\nname,loss\na,0.5\nb,0.75\n", {"column": "loss"}, [0.5, 0.75]),
        ('a,x\na," $(1,234.50)"\nb," $-   "\nc," $3.00 "\n', {}, [-1234.5, 0, 3]),
        ("a;x\na;-   €\nb;3,50 €\n", {}, [0, 3.5]),
        ("Report,2024\n\nname,loss\na,0.5\nb,0.75\n", {}, [0.5, 0.75]),
        ("grade,x\ngood,1\naverage,2\npoor,3\naverage,4\n", {}, [1, 2, 3, 4]),
        ("date,VaR 0.05\n2024-01-01,1\n2024-01-02,2\n", {"column": "var 0.05"}, [1, 2]),
        ("7", {}, [7]),
        ("2,b\n8,a\n", {}, [2, 8]),
        ("name,loss,age\na,0.5,33,ok\nb,0.7,45,late\n", {"column": "loss"}, [0.5, 0.7]),
        ('"x"\t"loss"\t"y"\n"1"\t4\t0.5\t"a"\n"2"\t5\t0.7\t""\n', {"column": "loss"}, [0.5, 0.7]),
        ("2024-01-01,0\n2024-01-02,0.015\n", {}, [0, 0.015]),
        ("# 1,0.5\n# 2,0.7\nother,0.4\n", {}, [0.5, 0.7, 0.4]),
        ("# id,2023,2024\n1,2,3\n4,5,6\n", {"column": "2024"}, [3, 6]),
        ("# 2023 2024\n1 2.5\n3 4.5\n", {"column": "2024"}, [2.5, 4.5]),
        ('model,mse\nSVC(C=1.0),0.5\n"(0.0, 0.5]",0.7\n', {}, [0.5, 0.7]),
        ("[2024-01-01],0.5,[ok]\n[2024-01-02],0.7,[ok]\n", {}, [0.5, 0.7]),
        ("Date,2023 2024\n2024-01-01,0.5\n2024-01-02,0.7\n", {}, [0.5, 0.7]),
        (",0\n0,3\n1,5\n2,2\n", {}, [3, 5, 2]),
        ("0\n3\n5\n", {"column": "0"}, [3, 5]),
        ("0\n1.0\n3.0\n", {}, [0, 1, 3]),
        ("city,0\na,5.5\nb,5.7\n", {"column": "0"}, [5.5, 5.7]),
        ('"loss" "n"\n"3" 0.5 1\n"7" 0.7 2\n', {"column": "loss"}, [0.5, 0.7]),
        ("# seed,42\n1,0.5\n2,0.7\n", {"column": "2"}, [0.5, 0.7]),
        ("a,x\na,1\n# b,2\nc,4\n", {"drop_missing": True}, [1, 4]),
        ("setting,loss\nlr=0.1,1\nlr=0.2,2\n", {}, [1, 2]),
        ("[0.5, 0.7, 0.9]\n", {"format": "txt"}, [0.5, 0.7, 0.9]),
        ('{"step": 10, "x": 0.5}\n{"step": 20, "x": 0.7}', {"format": "csv"}, [0.5, 0.7]),
    ],
)
def test_reads(text, options, expected):
    assert values(text, **options) == expected


COLUMN, NUMBER = readers.AmbiguousColumnError, readers.AmbiguousNumberError
CELL, FILE = readers.InvalidCellError, readers.ReadError


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("a,b\n1.5,2\n3,4\n", COLUMN, "line 1 .*'a', 'b'.*`column`"),
        ("loss,q\n0,.2\n1,.3\n2,.5\n", COLUMN, "`weight_column`"),
        ("x,q\n1,.2\n2,.3\n3,.5\n", COLUMN, "'x', 'q'"),
        ("time,size\n9,1.5\n3,2\n7,4\n", COLUMN, "'time', 'size'"),
        ("wait,size\n5 ms,1.5\n7 ms,2\n", COLUMN, "'wait', 'size'"),
        ("loss,size\n,1.5\n,2\n", CELL, "column 'loss'.*blank"),
        ("id,name\n1,a\n2,b\n", readers.UnknownColumnError, "no column that looks like losses"),
        ('x\n987\n"1,234"\n', NUMBER, "line 3 .*'1,234'.*`decimal`"),
        ("x\n0.5\n1,234\n2.5\n", NUMBER, "line 3 .*'1,234'.*`decimal`"),
        ("x\n1,234\n2,345\n", NUMBER, "line 2 .*`decimal`"),
        ("a;x\na;987\nb;1.234\n", NUMBER, "line 3 .*`decimal`"),
        ("a;x\na;0,5\nb;1.234\n", NUMBER, "line 3 .*`decimal`"),
        ("abc, 0.47, 1.2", CELL, "index 0.*'abc'"),
        ("id,0.5\n1,0.7\n", readers.AmbiguousHeaderError, "'0.5'"),
        ("id,x\n1,5\n2,7\nMedian,6", CELL, "'Median'"),
        ("a,x\na,1\nb 2", readers.AmbiguousTableError, "line 3"),
        ("1,,2", CELL, "index 1.*blank"),
        ("name,loss\n\na,oops\nb,1\n", CELL, "line 3 .*'oops'"),
        ("cost,size\nUSD 5,1.5\nUSD 7,2\n", COLUMN, "'cost', 'size'"),
        ("1,234", NUMBER, "line 1: .*`decimal`"),
        ("a;x\na;0.5\nb;0.25\nc;1,5\n", CELL, "line 4 .*'1,5'.*decimal point"),
        ("Title\n\na,x\na,1\n\nn/a,\nc,2\n", CELL, "line 6 .*blank.*`drop_missing`"),
        ('a,x\n"a\nb",1\nc,oops\n', CELL, "line 4 .*'oops'.*`drop_missing`"),
        ("0\nNaN\n1\n", CELL, r"line 2 \(index 1\)"),
        ('loss\n1\n""\n2\n', CELL, "line 3 .*blank"),
        ("loss\noops\n1\n2\n", CELL, "line 2 .*'oops'"),
        ("nll\noops\n1\n2\n", CELL, "line 2 .*'oops'"),
        ("test nll\nabout 0.5\n1\n2\n", CELL, "line 2 .*'about 0.5'"),
        ("n/a\n1\n2\n", CELL, "line 1 .*'n/a'"),
        ("name,nll\na,oops\nb,1\nc,2\n", CELL, "line 2 .*'oops'"),
        ("2024-01-01,\n2024-01-02,1.5\n2024-01-03,2\n", CELL, "line 1 .*blank"),
        ("a,\nb,1.5\nc,2\n", CELL, "line 1 .*blank"),
        ("a,x\na,1\nb,2\nTotal,3\n", CELL, "line 4 .*'Total'.*`drop_missing`"),
        ("a,x\na,1\nb,2\nTotal,3\nCount,2\n", CELL, "line 4 .*'Total'"),
        ("a,x\nTotal (USD),3\na,1\nb,2\n", CELL, "line 2 .*summary"),
        ("a,x\na,1\nb,2\nAll,3\n", CELL, "line 4 .*'All'"),
        ("a;x\na;1,5\nb;2\nGesamtergebnis;3,5\n", CELL, "line 4 .*summary"),
        ("loss,weight\nhigh,1\nlow,2\n", COLUMN, "'weight'"),
        ("step,loss\n1,10,0.5\n2,20,0.7\n", COLUMN, "1, 2, 3"),
        ("err,age\nNA,31\nNA,42\n", COLUMN, "'err', 'age'"),
        ("id,loss\n1,NA\n2,NA\n", CELL, "correct it, or choose another `column`"),
        ("i=1 loss=0.5\ni=2 loss=0.7\n", CELL, "save the numbers by themselves"),
        ("a,x\nu,1\nv,2\n,3\nMax,2\n", CELL, "line 4 .*no label"),
        ("NA\n1\n2\n", CELL, "line 1 .*'NA'"),
        ("failed\n1\n2\n", CELL, "line 1 .*'failed'"),
        *[
            (f"id,{name}\n1,0.5\n2,0.7\n", COLUMN, "only weights")
            for name in ("lw", "weights_norm", "pweight", "importance", "log_prior", "mass")
        ],
        ("epoch 1 loss=0.5\nepoch 2 loss=0.7\n", COLUMN, "2, 3"),
        ("step,err,lr\n1,tensor(0.5),0.1\n2,tensor(0.7),0.01", COLUMN, "'err', 'lr'"),
        ("a,x\na,1\n# b,2\nc,4\n", CELL, "line 3 .*'# b'.*comment"),
        ("x\n1\n1e999\n", CELL, "line 3 .*too large"),
        ("a,b\n0,5\n1\n2,7\n", FILE, "line 3: .*1 field"),
        ("a,x\na,1.5\nb,2,5\nc,3\n", FILE, "line 3: .*3 fields"),
        ("a,x\na,1,5\nb,2\nc,3\n", FILE, "line 2: .*3 fields"),
        ('x,a\n1,a\n2,"b\n3,c\n', FILE, "line 3: .*quotation"),
        ("loss\n", FILE, "no rows"),
        ("", FILE, "empty"),
        (" \n\n", FILE, "no rows"),
    ],
)
def test_refuses(text, kind, message):
    with pytest.raises(kind, match=message):
        values(text)


def test_a_header_that_fits_two_ways_is_refused():
    with pytest.raises(readers.UnknownColumnError, match="one of 1, 2, 3"):
        values("loss,age\n500,33,ok\n700,45,late\n", column="loss")


def test_a_list_that_was_printed_in_part_is_refused():
    with pytest.raises(FILE, match="cut short"):
        values(str(np.arange(2000) / 7), format="list", drop_missing=True)


def test_columns_that_were_not_asked_for_can_be_read_later():
    table = readers.read_columns(b"a,b,c,d,loss\n1,2,3,x,5\n6,7,8,y,9\n", ["loss"])
    assert (table.values.tolist(), table.text("d")) == ([[5], [9]], ["x", "y"])


def test_a_garbled_number_is_not_dropped_as_missing():
    with pytest.raises(CELL, match="line 3"):
        values("x\n1\n2..5\n", drop_missing=True)


def test_weights_follow_their_rows():
    text = b"w,loss\n1,0.5\n,0.7\n2,\n3,0.9\n"
    samples = read_samples(text, weight_column="W", drop_missing=True)
    assert (samples.values.tolist(), samples.weights.tolist()) == ([0.5, 0.9], [1, 3])
    assert (samples.column, samples.dropped) == ("loss", 2)


def test_negating_zero_gives_the_bytes_of_zero():
    assert read_samples(b"0\n-2\n", negate=True).values.tobytes() == np.array([0.0, 2]).tobytes()


def test_column_errors_offer_what_the_option_accepts():
    text = b"a,a,b,name\n1,2,3,x\n4,5,6,y\n"
    with pytest.raises(COLUMN) as caught:
        read_samples(text)
    assert [values(text, column=c) for c in caught.value.columns] == [[1, 4], [2, 5], [3, 6]]
    with pytest.raises(readers.UnknownColumnError, match=r"no column 'c'.*'b'"):
        read_samples(text, column="c")


def test_messages_quote_little_and_escape_it():
    with pytest.raises(CELL) as caught:
        values("x\n1\n\x1b[" + "z" * 10_000 + "\n2\n")
    assert len(str(caught.value)) < 200
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(
    ("style", "scale"),
    [(str, 1), (lambda s: s.replace(".", ","), 1), (lambda s: s + "%", Fraction(1, 100))],
)
def test_floats_are_correctly_rounded(style, scale):
    rng = random.Random(0)
    cells = [f"{rng.randrange(1000)}.{rng.getrandbits(rng.randrange(20, 90))}" for _ in range(3000)]
    cells += ["9007199254740993.0", "9007199254740993.00000000000000000001"]
    text = "a;x\n" + "".join(f"a;{style(cell)}\n" for cell in cells)
    assert values(text) == [float(Fraction(cell) * scale) for cell in cells]


def test_a_large_file_with_a_late_gap():
    losses = np.random.default_rng(0).normal(size=300_000)
    frame = pd.DataFrame({"loss": losses})
    assert values(frame.to_csv()) == losses.tolist()
    frame.loc[299_990, "loss"] = np.nan
    with pytest.raises(CELL, match="line 299992 "):
        values(frame.to_csv())
    assert values(frame.to_csv(), drop_missing=True) == np.delete(losses, 299_990).tolist()


@pytest.mark.parametrize("seed", range(150))
def test_any_mix_of_habits(seed):
    rng = random.Random(seed)
    losses = [round(rng.gauss(0, 10 ** rng.randrange(4)), 4) for _ in range(rng.randrange(3, 40))]
    separator = rng.choice(",;\t")
    mark = rng.choice(".,")
    beside = {
        "date": lambda i: f"2024-01-{i % 28 + 1:02}",
        "id": lambda i: str(100 + 7 * i),
        "note": lambda i: rng.choice(["a, b", "c; d", 'say "x"', "é", "two\nlines", ""]),
    }
    names = [*rng.sample(list(beside), rng.randrange(4)), rng.choice(["Loss", " nll ", "x"])]
    rng.shuffle(names)
    rows = [
        [beside[n](i) if n in beside else f"{x:.4f}".replace(".", mark) for n in names]
        for i, x in enumerate(losses)
    ]
    rows[-1][0] = rows[-1][0] or "last"  # a closing row with no label gets a question
    rows.insert(rng.randrange(len(rows)), [])
    title = rng.choice([[], [["Results of run 7"]], [["Results, final"], []]])
    out = io.StringIO()
    csv.writer(
        out,
        delimiter=separator,
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([*title, names, *rows])
    assert values(out.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))) == losses


def test_any_text_gives_numbers_or_a_read_error():
    rng = random.Random(0)
    pieces = [*'\n\n\n,,;\t |"#%-.()$\0\r\x1f²٣', "0", "1", "234", "0.5", "1,5", "loss", "id", "e"]
    pieces += ["2024-01-02", "Total", "n/a", "inf", "sep=;", "# ", "```", "\ufeff", "1 0 obj"]
    options = [{}, {"column": "loss"}, {"column": 2}, {"decimal": "comma"}, {"drop_missing": True}]
    read = 0
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randrange(1, 16)))
        with contextlib.suppress(readers.ReadError):
            assert not np.isnan(values(text, format="csv", **rng.choice(options))).any(), text
            read += 1
    assert read > 100
