"""The fast ways to read and write JSON, against the standard library's."""

import json
import random

import numpy as np
import pytest

from normtrace.errors import NormtraceError
from normtrace_service.settings import Settings
from normtrace_service.wire import document
from normtrace_service.wire.encoding import Records, Stream, encode

SETTINGS = Settings.model_construct()


def read(text, as_arrays):
    parsed = document.Document(bytearray(text.encode()), SETTINGS)
    return parsed.resolve(parsed.outline, as_arrays=as_arrays)


@pytest.mark.parametrize("as_arrays", [False, True])
def test_damaged_documents_are_read_or_refused_as_json_does(monkeypatch, as_arrays):
    monkeypatch.setattr(document, "_PIECE_BYTES", 5)
    rng = random.Random(0)
    sound = json.dumps(
        {'a"[1]\\': [1.5, -20, 3e3] * 7, "b": [[4], [], {"c": [5, 6]}], "d": ["]", 7]}
    )
    accepted = 0
    for _ in range(3000):
        text = list(sound)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 2)] = rng.choice(['"', "", *"[]{},: \\1-."])
        text = "".join(text)
        try:
            expected = json.loads(text)
            json.dumps(expected, allow_nan=False)
        except ValueError:
            with pytest.raises(NormtraceError):
                read(text, as_arrays)
        else:
            accepted += 1
            assert json.loads(json.dumps(read(text, as_arrays), default=list)) == expected, text
    assert accepted > 300


def test_every_bit_of_a_long_array_survives():
    numbers = np.random.default_rng(0).integers(0, 2**64, 50_000, np.uint64).view(np.float64)
    numbers = numbers[np.isfinite(numbers)]
    assert read(json.dumps(numbers.tolist()), True).tobytes() == numbers.tobytes()


def test_a_large_reply_is_the_same_in_pieces():
    rng = np.random.default_rng(0)
    lengths = np.array([*rng.integers(1, 20, 4000), 70_000, 1, 2])
    offsets, flags = np.concatenate([[0], lengths.cumsum()]), lengths % 2 == 0
    flat, table = rng.normal(size=offsets[-1]), rng.normal(size=(2, 40_000))
    records = Records({"even": flags, "x": np.where(flags, np.nan, 0.5)}, {"p": flat}, offsets)
    stream = encode({"rows": records, "end": {"table": table.T, "list": [{"a": table}], "b": {}}})
    assert isinstance(stream, Stream)
    assert json.loads(b"".join(stream.pieces)) == {
        "rows": [
            {"even": even, "x": None if even else 0.5, "p": part.tolist()}
            for even, part in zip(flags, np.split(flat, offsets[1:-1]), strict=True)
        ],
        "end": {"table": table.T.tolist(), "list": [{"a": table.tolist()}], "b": {}},
    }


def test_an_error_names_the_field_and_not_the_type_that_was_tried(server):
    assert server.send(b"1", format="jsonl").json()["detail"].startswith("`format`: input")
    assert server.ask("tail-risk", losses=[1], tail=2).json()["detail"].startswith("`tail`: input")
