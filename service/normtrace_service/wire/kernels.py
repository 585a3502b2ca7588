"""Compiled loops over JSON text. They find and move numbers, and never read or write one."""

import numpy as np
from numpy.typing import NDArray

from normtrace._arrays import Ints
from normtrace._kernels.jit import formula, kernel

Text = NDArray[np.uint8]

_SPACE, _QUOTE, _COMMA, _ZERO, _ESCAPE, _OPEN, _CLOSE, _BRACE = b' ",0\\[]{'
_BLOCK = 128
ROOM_FOR_A_STEP = 16


@formula
def _ends_numbers(byte: int) -> bool:
    return (byte == _CLOSE) | (byte == _OPEN) | (byte == _BRACE) | (byte == _QUOTE)


@kernel
def lift_arrays(text: Text, outline: Text, spans: Ints, most_values: int) -> tuple[int, int, int]:
    """Separate the arrays that hold no string, array or object from the rest of `text`.

    The rest goes to `outline`, with `[k]` for the k-th such array. `spans[k]` gets its start,
    stop and length. In `text` only their items are left, each followed by a comma. Gives the size
    of the outline, or -1 if it is past a limit, and the numbers of arrays and of objects.
    """
    at = size = arrays = objects = values = 0
    in_string = escaped = False
    while at < len(text):
        if size + ROOM_FOR_A_STEP > len(outline) or values > most_values:
            return -1, arrays, objects
        byte = outline[size] = text[at]
        text[at] = _SPACE
        at += 1
        size += 1
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _ESCAPE
            continue
        in_string = byte == _QUOTE
        objects += byte == _BRACE
        values += (byte == _COMMA) | (byte == _BRACE) | (byte == _OPEN)
        if byte != _OPEN:
            continue

        first = at
        while first < len(text) and text[first] <= _SPACE:
            first += 1
        stop, commas = first, 0
        while stop < len(text):  # A block at a time, without branches, so that it vectorises.
            block = text[stop : stop + _BLOCK]
            ends = inside = np.uint8(0)
            for index in range(len(block)):
                ends = np.uint8(ends + np.uint8(_ends_numbers(block[index])))
                inside = np.uint8(inside + np.uint8(block[index] == _COMMA))
            if ends:
                break
            stop += len(block)
            commas += int(inside)
        while stop < len(text) and not _ends_numbers(text[stop]):
            commas += text[stop] == _COMMA
            stop += 1
        if stop in (first, len(text)) or text[stop] != _CLOSE:
            continue

        spans[arrays, 0], spans[arrays, 1], spans[arrays, 2] = at, stop, commas + 1
        power = 1
        while 10 * power <= arrays:
            power *= 10
        while power:
            outline[size] = _ZERO + arrays // power % 10
            size += 1
            power //= 10
        outline[size] = _CLOSE
        text[stop] = _COMMA
        size, at, arrays = size + 1, stop + 1, arrays + 1
    return size, arrays, objects


@kernel
def interleave(text: Text, labels: Ints, cursors: Ints, counts: Ints, out: Text) -> int:
    """Write columns as rows, and give the size of the result.

    For each row and each column k, that is `text[labels[k]:labels[k + 1]]`, then the next
    `counts[row, k]` items of the JSON array at `cursors[k]`.
    """
    one, size = np.uint64(1), np.uint64(0)  # Unsigned, to spare the test for a negative index.
    for row in range(len(counts)):
        for column in range(len(cursors)):
            label = text[labels[column] : labels[column + 1]]
            for index in range(len(label)):
                out[size] = label[index]
                size += one
            at, left = np.uint64(cursors[column]), counts[row, column]
            while left:
                byte = out[size] = text[at]
                at += one
                size += one
                left -= (byte == _COMMA) | (byte == _CLOSE)
            size -= np.uint64(counts[row, column] > 0)
            cursors[column] = at
    return int(size)


def warm_up() -> None:
    text, numbers, table = np.zeros(0, np.uint8), np.zeros(0, np.int64), np.zeros((0, 3), np.int64)
    lift_arrays(text, text, table, 0)
    interleave(text, numbers, numbers, table, text)
