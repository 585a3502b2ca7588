"""A sheet of an .xlsx workbook as tab-separated text, so that the rules for text apply to it."""

import io
import re
from functools import partial
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from normtrace._runtime.checkpoints import pause
from normtrace.readers.archives import Bytes, choose_sheet, open_zip
from normtrace.readers.errors import check_size, reporting_damage
from normtrace.readers.options import ReadOptions
from normtrace.readers.spelling import looks_numeric

_BYTES_PER_CELL = 32
_LARGEST_GRID_BYTES = 2**32
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*\s)?r\s*=\s*["']([A-Za-z]+)[^<>]*(?<!/)>""")
_ROW_NUMBER = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*([0-9]{1,10})[^<>]*(?<!/)>""")


def sheet_as_text(data: Bytes, options: ReadOptions, max_bytes: int | None) -> str:
    """Line n is the sheet's row n, and position 1 is its first column that is in use."""
    archive = open_zip(data, max_bytes)
    with reporting_damage("xlsx"):
        for member in archive.infolist():
            check_size(_grid_bytes(archive.read(member)), max_bytes or _LARGEST_GRID_BYTES)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data.data))
        names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
        if options.sheet is None and len(names) > 1:  # a sheet of notes is no candidate
            names = [name for name in names if _has_number(load(name))] or names
        sheet = load(choose_sheet(names, options.sheet))
    top, _ = sheet.start or (0, 0)
    mark, lines, size = "," if options.decimal == "comma" else ".", [""] * top, 0
    for row in sheet.to_python(preserve_errors=True):
        pause()
        lines.append("\t".join([_as_text(cell, mark) for cell in row]))
        check_size(size := size + len(lines[-1]), max_bytes)
    return "\n".join(lines)


def _has_number(sheet: CalamineSheet) -> bool:
    rows = sheet.iter_rows() if sheet.start else ()
    return any(looks_numeric(str(cell)) for row in rows for cell in row if cell != "")


def _grid_bytes(xml: bytes) -> int:
    """Calamine holds a sheet as a full grid: one cell in a far corner would take all the memory."""
    if b"sheetData" not in xml:
        return 0
    letters = max(set(_FILLED_CELL.findall(xml)), key=lambda x: (len(x), x.upper()), default=b"")
    width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters[:7].upper())))
    # Rows and cells need not say where they are: they then follow the one before.
    rows = re.split(rb"</(?:\w+:)?row\s*>", xml)
    height = max(len(rows), *map(int, _ROW_NUMBER.findall(xml)), 0)
    width = max(width, *(row.count(b"</c>") + row.count(b":c>") for row in rows))
    return _BYTES_PER_CELL * width * height


def _as_text(cell: Any, mark: str) -> str:
    if type(cell) is float:
        return repr(cell).removesuffix(".0").replace(".", mark)
    text = cell.value if isinstance(cell, CellError) else " ".join(str(cell).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
