"""The same files through Python, the command and HTTP. Each question's own advice is followed."""

import re
from pathlib import Path

import pandas as pd
import pytest

from normtrace import readers
from normtrace._data.identity import dataset_id
from normtrace_service.cli import main
from normtrace_service.cli.arguments import READING_FLAGS
from tests.readers.cases import QUESTIONS, READS


class Refused(Exception):
    """`code` and `choices` are None where the interface gives only a message."""

    def __init__(self, message, code=None, choices=None):
        self.message, self.code, self.choices = message, code, choices


def expand(ranges):
    spans = [[int(end) for end in part.split("-")] for part in ranges.split(",") if part]
    return [line for span in spans for line in range(span[0], span[-1] + 1)]


class Python:
    spell = "`{}`".format

    def read(self, path, options):
        """The dataset's id, the line of each sample, and the lines that were dropped."""
        try:
            samples = readers.read_samples(path, **options)
        except readers.ReadError as error:
            raise Refused(str(error), error.code, error.choices) from error
        found = dataset_id(samples.values, samples.weights, samples.log_weights)
        return found, list(samples.lines), list(samples.dropped_lines)


class Command:
    spell = READING_FLAGS.get

    def __init__(self, capsys):
        self.capsys = capsys

    def read(self, path, options):
        words = ["trace", str(path), "--lambdas", "1", "-f", "json"]
        for name, value in options.items():
            text = str(value).lower() if name == "header" else value
            words += [READING_FLAGS[name]] if text is True else [READING_FLAGS[name], text]
        status = main([*words, "--probabilities", str(path.with_name("p.csv"))])
        out, err = self.capsys.readouterr()
        if status:
            raise Refused(err)
        lines = pd.read_csv(path.with_name("p.csv")).iloc[:, -1].tolist()
        dropped = "".join(re.findall(r"\((?:line|row)s? (.*)\)", err))
        return re.search('"dataset":"(.*?)"', out)[1], lines, expand(dropped)


class Http:
    spell = "`{}`".format

    def __init__(self, server):
        self.server = server

    def read(self, path, options):
        suffix = path.name.removesuffix(".gz").rpartition(".")[2].replace("jsonl", "json")
        reply = self.server.send(path.read_bytes(), **{"format": suffix, "keep": False} | options)
        body = reply.json()
        if not reply.is_success:
            choices = [(choice["option"], choice["value"]) for choice in body.get("choices", [])]
            raise Refused(body["detail"], body["code"], choices)
        return body["id"], expand(body["lines"]), expand(body["dropped_lines"])


@pytest.fixture(params=["python", "command", "http"])
def interface(request, capsys):
    if request.param == "http":
        return Http(request.getfixturevalue("shared_server"))
    return Python() if request.param == "python" else Command(capsys)


def save(case, folder):
    path = Path(folder, case.name)
    path.write_bytes(case.content if isinstance(case.content, bytes) else case.content.encode())
    return path


@pytest.mark.parametrize("case", READS, ids=lambda case: case.name)
def test_reads(interface, case, tmp_path):
    found, lines, dropped = interface.read(save(case, tmp_path), case.options)
    assert found == dataset_id(case.values, case.weights)
    assert (lines, dropped) == (case.lines or lines, list(case.dropped))


@pytest.mark.parametrize("case", QUESTIONS, ids=lambda case: case.name)
def test_asks_and_its_advice_works(interface, case, tmp_path):
    path = save(case, tmp_path)
    with pytest.raises(Refused) as caught:
        interface.read(path, case.options)
    question = caught.value
    assert re.search(case.words, question.message)
    assert question.code in (None, case.code)
    for answer, values in case.answers.items():
        option, value = answer.split("=")
        assert interface.spell(option) in question.message
        assert value in question.message or option in ("drop_missing", "keep_summaries")
        assert question.choices is None or (option, value) in question.choices
        chosen = {option: {"true": True, "false": False}.get(value, value)}
        expected = dataset_id(*values) if isinstance(values, tuple) else dataset_id(values)
        assert interface.read(path, case.options | chosen)[0] == expected
