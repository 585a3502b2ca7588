import io
import json

import pandas as pd
import pytest

from normtrace_service.cli import main


class Command:
    """Runs `normtrace` in this process, in an empty folder."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *self._capsys.readouterr()

    def output(self, line):
        status, out, err = self.run(line)
        assert status == 0, err
        return out

    def json(self, line):
        return json.loads(self.output(f"{line} --format json"))

    def frame(self, line):
        return pd.read_csv(io.BytesIO(self.output(f"{line} -f csv").encode()), engine="pyarrow")

    def error(self, line):
        status, out, err = self.run(line)
        assert status != 0
        assert out == ""
        assert err.startswith("normtrace: error: ")
        assert err.count("\n") == 1
        return err


@pytest.fixture
def normtrace(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
