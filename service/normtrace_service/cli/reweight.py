"""The command reweight."""

from __future__ import annotations

import csv
import io
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

import normtrace as nt
from normtrace._reweight.targets import Target, as_arguments, gather
from normtrace.errors import InvalidParameterError
from normtrace.readers import Columns
from normtrace_service import bodies
from normtrace_service.cli import inputs, printing
from normtrace_service.cli.commands import check_outputs, generators_of
from normtrace_service.cli.progress import Progress
from normtrace_service.table_bodies import reweighting_body

_ARGUMENTS = ("means", "shares", "at_least", "at_most")
_NUMBER = r"^\s*[+-]?[\d.,' ]+([eE][+-]?\d+)?\s*%?\s*$"


def run(arguments: Namespace) -> None:
    outputs = [Path(arguments.probabilities)] if arguments.probabilities else []
    check_outputs(outputs, arguments, arguments.targets)
    generator, *others = generators_of(arguments)
    if others:
        raise InvalidParameterError("reweight takes one --divergence")
    targets = _targets(arguments)

    with Progress(2 + len(outputs)) as progress:
        progress.begin("Reading")
        numeric = list(dict.fromkeys(str(t.column) for t in targets if t.category is None))
        counted = list(dict.fromkeys(str(t.column) for t in targets if t.category is not None))
        table = inputs.read_table(arguments, columns=numeric, text_columns=counted)
        inputs.require_finite(table)
        progress.begin("Solving")
        found = nt.reweight(
            dict(zip(numeric, table.arrays, strict=True))
            | {name: np.array(table.text(name), object) for name in counted},
            generator,
            bounds=arguments.bounds,
            weights=table.weights,
            log_weights=table.log_weights,
            **as_arguments(targets),
        )
        if outputs:
            progress.begin("Writing the weights")
            _write_rows(table, found, outputs[0])

    inputs.report_dropped([inputs.origin_of(table)])
    if arguments.format == "json":
        print(bodies.encode(reweighting_body(found, probabilities=True)).decode())
    elif arguments.format == "csv":
        print(_as_csv(found))
    else:
        print(_as_table(found, inputs.heading_of(table, arguments), table))


def _targets(arguments: Namespace) -> list[Target]:
    targets = [Target(name, *own) for name in _ARGUMENTS for own in getattr(arguments, name) or ()]
    if arguments.targets:
        try:
            given = orjson.loads(Path(arguments.targets).read_text("utf-8-sig"))
        except ValueError as error:
            raise InvalidParameterError(f"{arguments.targets} is not JSON: {error}") from error
        if not isinstance(given, dict) or not given or given.keys() - set(_ARGUMENTS):
            raise InvalidParameterError(
                f"{arguments.targets} must be an object with some of {', '.join(_ARGUMENTS)}"
            )
        targets += gather(None, **given)
    if not targets:
        raise InvalidParameterError("give a target: --mean, --share, --at-least or --at-most")
    seen: dict[object, Target] = {}
    for target in targets:
        if seen.setdefault((target.argument, target.column, target.category), target) != target:
            raise InvalidParameterError(f"{target.subject} is given twice, with different values")
    return targets


def _as_table(found: nt.Reweighting, heading: str, table: Columns) -> str:
    rows = [["column", "category", "", "target", "before", "after", "multiplier"]]
    for line in found.targets:
        names = (inputs.printable(str(name or "")) for name in (line.column, line.category))
        numbers = (line.target, line.before, line.after, line.multiplier)
        rows.append([*names, line.relation, *(f"{number:.7g}" for number in numbers)])
    densities = found.densities()
    if table.weights is not None:
        densities = densities[table.weights > 0]
    elif table.log_weights is not None:
        densities = densities[table.log_weights > -np.inf]
    heading = f"{heading}: {len(table.lines):,} rows"
    return (
        f"{heading}\n{found.divergence.label} distance {found.distance:.7g}, "
        f"{found.effective_samples:,.1f} effective samples, weights changed by factors from "
        f"{densities.min():.4g} to {densities.max():.4g}\n\n{printing.aligned(rows, left=2)}"
    )


def _as_csv(found: nt.Reweighting) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(nt.MetTarget.__dataclass_fields__), lineterminator="\n")
    writer.writeheader()
    for line in found.targets:
        names = {
            key: printing.as_cell(str(vars(line)[key] or "")) for key in ("column", "category")
        }
        # To a spreadsheet, a cell that starts with = is a formula.
        relation = {"=": "equal", ">=": "at_least", "<=": "at_most"}[line.relation]
        writer.writerow(vars(line) | names | {"relation": relation})
    return text.getvalue().removesuffix("\n")


def _write_rows(table: Columns, found: nt.Reweighting, path: Path) -> None:
    """The input's rows, each with its new weight and the factor by which that has changed."""
    import pyarrow as pa

    rows = table.cells()
    for name, values in (("probability", found.probabilities()), ("density", found.densities())):
        while name in rows.column_names:
            name = f"new_{name}"
        rows = rows.append_column(name, pa.array(np.asarray(values)))
    if path.suffix.lower() == ".parquet":
        from pyarrow import parquet

        parquet.write_table(rows, path)
        return
    from pyarrow.csv import write_csv

    if nested := [field.name for field in rows.schema if pa.types.is_nested(field.type)]:
        raise InvalidParameterError(
            f"CSV cannot hold the column {nested[0]!r}: give --probabilities a .parquet name"
        )
    names = [*map(printing.as_cell, rows.column_names)]
    write_csv(pa.table([*map(_as_cells, rows.columns)], names), path)


def _as_cells(column: Any) -> Any:
    """Text that no spreadsheet takes for a formula. A number with a sign stays as it is."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    text = column.cast(pa.string())
    marked = pc.replace_substring_regex(text, r"(^|[;\t])(\s*[=+@-])", r"\1'\2")
    return pc.if_else(pc.match_substring_regex(text, _NUMBER), text, marked)
