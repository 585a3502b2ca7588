"""Files that a reader could get silently wrong, with what each must give."""

import gzip
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.readers.files import npy, npz, parquet, saved, xlsx


class Read(NamedTuple):
    """A file that reads with these options."""

    name: str
    content: str | bytes
    options: dict
    values: list
    weights: list | None = None
    lines: list | None = None
    dropped: tuple = ()


class Asks(NamedTuple):
    """A file that gets a question. `answers` maps choices that it offers to what each reads.

    That is the values, or a tuple of them with their weights or log-weights.
    """

    name: str
    content: str | bytes
    options: dict
    code: str
    words: str
    answers: dict


def version_3():
    with warnings.catch_warnings(action="ignore"):
        return npy(np.array([(0.5, 1), (2, 3)], [("λ", "f8"), ("n", "f8")]))


DROP = {"drop_missing": True}
FACTORS = ",Mkt,RF\n202401,0.5,0.1\n202402,-1.25,0.1\n\n,Mkt,RF\n2024,-30.5,1.2"
TITLED = FACTORS.replace("\n\n", "\n\n Annual Factors: January-December\n")
DAILY = ",Mkt,RF\n20240102,0.5,0.01\n20240103,-1.25,0.01\n"
TOTALLED = pd.DataFrame({"desk": ["a", "b", "Total"], "x": [1.0, 2, 3]})
SUMMED = {"drop_missing=true": [1, 2], "keep_summaries=true": [1, 2, 3]}
LEGACY = "Nr;Prämie\n1;0,5\n2;0,7".encode("cp1252")
FLAGS = pd.DataFrame({"misclassified": [True, False, True], "weight": [0.3, 0.5, 0.2]})

# fmt: off
READS = [
    Read("zero.txt", "0\n55\n72\n91", {}, [0, 55, 72, 91], lines=[1, 2, 3, 4]),
    Read("tail.csv", "m,1\n" * 10 + "bad,10", {}, [1] * 10 + [10]),
    Read("tail_dropping.csv", "m,1\n" * 10 + "bad,10", DROP, [1] * 10 + [10]),
    Read("footer.csv", DAILY + "\nCopyright 2024 Someone", {"column": "Mkt"}, [0.5, -1.25]),
    Read("padded_footer.csv", DAILY + ",,\nSource: ECB,2024,\n", {"column": "Mkt"}, [0.5, -1.25]),
    Read("lone_footer.csv", "loss\n1\n2\n\nEnd of report\nAll rights reserved\n", {}, [1, 2]),
    Read("stan.csv", "# seed = 1\nlp__,a,b\n# 0.5, 0.25\n-1.5,1,2\n-2.5,3,4\n# Elapsed: 0.1 s",
         {"column": "lp__"}, [-1.5, -2.5], lines=[4, 5]),
    Read("body.json", '{"losses":[1,2],"weights":[1,3]}', {"column": "losses"}, [1, 2], [1, 3]),
    Read("body.csv", "losses,weights\n1,1\n2,3", {}, [1, 2], [1, 3]),
    Read("body.npz", npz(losses=[1, 2], weights=[1, 3]), {}, [1, 2], [1, 3]),
    Read("unweighted.json", '{"losses":[1,2],"weights":[1,3]}',
         {"column": "losses", "weight_column": ""}, [1, 2]),
    Read("named.csv", "size,loss,lr\n1.5,1,0.1\n2.5,2,0.2", {}, [1, 2]),
    Read("struct.parquet", parquet({"metrics": [{"loss": 1.0, "n": 5}, {"loss": 2.0, "n": 6}]}),
         {"column": "metrics.loss"}, [1, 2], lines=[1, 2]),
    Read("version3.npy", version_3(), {"column": "λ"}, [0.5, 2]),
    Read("packed.csv.gz", gzip.compress(b"id,x\n1,0.5\n2,2\n"), {}, [0.5, 2], lines=[2, 3]),
    Read("book.xlsx", xlsx(a=[[], ["Title"], ["a", "x"], ["u", 0.1], ["v", "#N/A"], ["w", 1.234]]),
         {**DROP, "decimal": "comma"}, [0.1, 1.234], lines=[4, 6], dropped=(5,)),
    Read("gaps.csv", 'Title\r\n\r\nnote,x,w\r\n"a\nb",1,1\r\n# c\r\nd,,1\r\n\r\ne,2,3\r\nf,4,\r\n'
         "Total,7,5", {**DROP, "weight_column": "w"}, [1, 2], [1, 3], [4, 9], (7, 10, 11)),
    Read("gaps.jsonl", '{"x":1}\n\n{"x":null}\n{"x":2}', DROP, [1, 2], lines=[1, 4], dropped=(3,)),
    Read("gaps.npy", npy([1, np.nan, 2]), DROP, [1, 2], lines=[1, 3], dropped=(2,)),
    Read("separator.txt", "1 234\n2 345", {"separator": "none", "decimal": "point"}, [1234, 2345]),
]

QUESTIONS = [
    *[
        Asks(f"flags.{suffix}", content, {}, "ambiguous_column", "misclassified",
             {"column=misclassified": [1, 0, 1]})
        for suffix, content in {
            "csv": FLAGS.to_csv(index=False),
            "json": FLAGS.to_json(orient="records"),
            "parquet": parquet(FLAGS),
            "npy": npy(FLAGS.to_records(index=False)),
            "xlsx": saved(lambda file: FLAGS.to_excel(file, index=False, engine="openpyxl")),
        }.items()
    ],
    Asks("unused.csv", "loss,weight\n1,3\n2,5", {"column": "loss"}, "ambiguous_column", "'weight'",
         {"weight_column=weight": ([1, 2], [3, 5]), "weight_column=": [1, 2]}),
    Asks("unused.parquet", parquet({"nll": [1, 2], "logw": [-3, -5]}), {"column": "nll"},
         "ambiguous_column", "'logw'",
         {"log_weight_column=logw": ([1, 2], None, [-3, -5]), "log_weight_column=": [1, 2]}),
    Asks("described.csv", pd.concat([TOTALLED.x[:2], TOTALLED.x[:2].describe()]).to_csv(), {},
         "invalid_cell", "line 4 .*'count'", {"drop_missing=true": [1, 2]}),
    Asks("mean.csv", "a,x\nu,1\nv,3\nMean,2\nSkew,0", DROP, "invalid_cell", "line 4 .*'Mean'",
         {"lines=1-3,6-": [1, 3], "keep_summaries=true": [1, 3, 2, 0]}),
    Asks("only_weights.csv", "outcome,probability\nlow,0.25\nhigh,0.75", {}, "ambiguous_column",
         "only weights", {"column=probability": [0.25, 0.75]}),
    Asks("die.csv", "1,0.1\n2,0.1\n3,0.2\n4,0.1\n5,0.2\n6,0.3", {}, "ambiguous_column", "2 columns",
         {"column=1": [1, 2, 3, 4, 5, 6]}),
    Asks("pairs.json", '{"ridge": 0.5, "lasso": 0.25}', {}, "ambiguous_column", "'ridge'",
         {"header=false": [0.5, 0.25], "column=ridge": [0.5]}),
    Asks("word.csv", "model,error\nridge,no score\nlasso,0.2\nsvm,0.3", {}, "invalid_cell",
         "line 2 .*'no score'", {"drop_missing=true": [0.2, 0.3]}),
    Asks("typo.txt", "O.31\n0.47\n1.2", {}, "ambiguous_header", "line 1: 'O.31'",
         {"header=true": [0.47, 1.2]}),
    Asks("garbled.txt", "0.47\nO.31\n1.2", DROP, "invalid_cell", "line 2 .*'O.31'",
         {"lines=1,3-": [0.47, 1.2]}),
    Asks("pandas.csv", "0\n55\n72\n91", {}, "ambiguous_header", "line 1: '0'",
         {"header=true": [55, 72, 91], "header=false": [0, 55, 72, 91]}),
    Asks("pandas.xlsx", xlsx(a=[[0], [55], [72]]), {}, "ambiguous_header", "line 1: '0'",
         {"header=true": [55, 72]}),
    Asks("series.txt", "city,0\na,5.5\nb,5.7", {}, "ambiguous_header", "line 1: '0'",
         {"header=true": [5.5, 5.7], "header=false": [0, 5.5, 5.7]}),
    Asks("year.txt", "2024\n5\n7", {"column": "1"}, "ambiguous_header", "'2024'",
         {"header=true": [5, 7], "header=false": [2024, 5, 7]}),
    Asks("two_tables.csv", FACTORS, {"column": "Mkt", **DROP}, "ambiguous_table", "line 5",
         {"lines=1-4": [0.5, -1.25], "lines=5-": [-30.5], "lines=1-4,6-": [0.5, -1.25, -30.5]}),
    Asks("titled_tables.csv", TITLED, {"column": "Mkt", **DROP}, "ambiguous_table", "line 5",
         {"lines=1-4": [0.5, -1.25], "lines=5-": [-30.5]}),
    Asks("wider_table.csv", "a,x\nu,1\n\nb,c,x\nv,w,2\nv,w,3", DROP, "ambiguous_table", "line 4",
         {"lines=1-3": [1], "lines=4-": [2, 3]}),
    Asks("appended.csv", ",0\n0,0.5\n1,0.7\n,0\n0,0.9", DROP, "ambiguous_table", "line 4",
         {"lines=1-3,5-": [0.5, 0.7, 0.9]}),
    Asks("appended_words.csv", "a,err\nu,1\na,err\nv,2", DROP, "ambiguous_table", "line 3",
         {"lines=1-2,4-": [1, 2]}),
    Asks("preamble.csv", "Account,12345\nname,err\na,0.5\nb,0.75", DROP, "ambiguous_table",
         "line 2", {"lines=2-": [0.5, 0.75]}),
    Asks("yfinance.csv", "Price,Close,High\nTicker,AAA,AAA\nDate,,\n2024-01-02,1.5,2\n"
         "2024-01-03,2.5,3", {"column": "Close"}, "invalid_cell", "line 2 .*'AAA'",
         {"drop_missing=true": [1.5, 2.5]}),
    Asks("ragged.csv", "a,x\nu,1\nv,2,5\nw,3", {}, "unreadable_file", "line 3: .*3 fields",
         {"lines=1-2,4-": [1, 3]}),
    Asks("overflow.json", "[1, 1e999, 2]", {}, "invalid_cell", "index 1.*too large", {}),
    Asks("overflow.jsonl", '{"x":1}\n{"x":1e999}', {}, "invalid_cell", "line 2 .*too large",
         {"lines=1,3-": [1]}),
    *[
        Asks(f"total.{suffix}", content, {}, "invalid_cell", "'Total'", SUMMED)
        for suffix, content in {
            "csv": TOTALLED.to_csv(index=False),
            "json": TOTALLED.to_json(orient="records"),
            "columns.json": TOTALLED.set_index("desk").to_json(),
            "split.json": TOTALLED.set_index("desk").to_json(orient="split"),
            "parquet": parquet(TOTALLED),
            "xlsx": saved(lambda file: TOTALLED.to_excel(file, engine="openpyxl")),
        }.items()
    ],
    Asks("unlabelled.csv", "a,x\nu,1\nv,2\n,3", DROP, "invalid_cell", "line 4 .*no label",
         {"lines=1-3,5-": [1, 2], "keep_summaries=true": [1, 2, 3]}),
    Asks("company.csv", "a,x\nShell,1\nTotal SA,2", DROP, "invalid_cell", "'Total SA'",
         {"keep_summaries=true": [1, 2]}),
    Asks("legacy.csv", LEGACY, {"column": "Prämie"}, "unknown_column", "not UTF-8",
         {"encoding=cp1252": [0.5, 0.7]}),
    Asks("euros.csv", "a;x\nu;0,5 €\nv;2 €".encode("cp1252"), {}, "invalid_cell", "not UTF-8",
         {"encoding=cp1252": [0.5, 2]}),
    Asks("thousands.csv", 'x\n987\n"1,234"', {}, "ambiguous_number", "line 3",
         {"decimal=point": [987, 1234], "decimal=comma": [987, 1.234]}),
    Asks("commas.txt", "0,5\n1,25", {"weight_column": ""}, "ambiguous_number", "line 1",
         {"decimal=comma": [0.5, 1.25]}),
    Asks("unit.csv", "Loss, EUR\n0,5\n1,25", {}, "ambiguous_number", "line 2",
         {"decimal=comma": [0.5, 1.25], "separator=comma": [0, 1]}),
    Asks("spaced.txt", "err group\n37 a\n35 b", {}, "invalid_cell", "'37 a'",
         {"separator=space": [37, 35]}),
    Asks("hundreds.txt", "100,200,300", {}, "ambiguous_number", "one number or several",
         {"format=list": [100, 200, 300], "decimal=point": [100200300]}),
    Asks("tight.txt", "1, 2,3", {}, "ambiguous_number", "'2,3'",
         {"format=list": [1, 2, 3], "decimal=comma": [1, 2.3]}),
    Asks("wrapped.txt", "0.1, 0.2, 0.3,\n0.4, 0.5", {}, "unreadable_file", "line 1",
         {"format=list": [0.1, 0.2, 0.3, 0.4, 0.5]}),
    Asks("wrapped_once.txt", "0.1 0.2 0.3\n0.4", {}, "ambiguous_header", "line 1",
         {"format=list": [0.1, 0.2, 0.3, 0.4]}),
    Asks("printed.txt", "[1.5 0.25\n 3. ]", {}, "unreadable_file", "printed",
         {"format=list": [1.5, 0.25, 3]}),
    Asks("sheets.xlsx", xlsx(Jan=[["x"], [1]], Feb=[["x"], [2]]), {}, "ambiguous_table", "2 sheets",
         {"sheet=Jan": [1], "sheet=Feb": [2]}),
    Asks("arrays.npz", npz(x=[1, 2], grid=np.ones((2, 2))), {}, "ambiguous_table", "'grid'",
         {"sheet=x": [1, 2]}),
    Asks("mislabelled.npy", npy([1.0, 2]), {"format": "csv"}, "unreadable_file", "is npy",
         {"format=npy": [1, 2]}),
    Asks("text.f64", "1.5\n2.5\n", {}, "unreadable_file", "is text",
         {"format=txt": [1.5, 2.5]}),
]
# fmt: on
