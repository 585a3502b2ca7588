"""A run of trace, calibrate or bounds: check, read, answer, write."""

from __future__ import annotations

from argparse import Namespace
from importlib import import_module
from pathlib import Path

import normtrace as nt
from normtrace.errors import InvalidParameterError, NormtraceError
from normtrace_service.cli import exports, inputs, printing
from normtrace_service.cli.progress import Progress
from normtrace_service.cli.questions import QUESTIONS, Answer, common_span


def run(arguments: Namespace) -> None:
    export = getattr(arguments, "export", None)
    outputs = [Path(path) for path in (export, arguments.plot, arguments.probabilities) if path]
    check_outputs(outputs, arguments)
    _check_options(arguments)

    with Progress(3 + len(outputs)) as progress, inputs.connected(arguments.scheduler):
        progress.begin("Starting")
        generators = generators_of(arguments)
        if arguments.plot:
            import_module("normtrace.plotting")  # a missing extra is reported before the work
        progress.begin("Reading")
        columns = inputs.load(arguments)
        if arguments.plot and len(columns) > 1:
            raise InvalidParameterError("--plot draws one column: give one --column")
        if export and len(columns) * len(generators) > 1:
            raise InvalidParameterError(
                "--export writes one curve: give one --column and one --divergence"
            )
        progress.begin("Solving")
        results = [(data, _answer(data, generators, arguments, len(columns))) for data in columns]
        if export:
            progress.begin("Exporting")
            exports.write_curve(results[0][1][0], arguments.tolerance, Path(export))
        if arguments.plot:
            progress.begin("Drawing")
            exports.draw(*results[0], Path(arguments.plot))
        if arguments.probabilities:
            progress.begin("Writing probabilities")
            exports.write_probabilities(results, Path(arguments.probabilities))
        text = printing.FORMATS[arguments.format](results)

    inputs.report_dropped(columns[0].origins)
    print(text)


def _answer(
    data: inputs.Input, generators: list[nt.Generator], arguments: Namespace, columns: int
) -> list[Answer]:
    try:
        if arguments.command == "trace" and len(generators) > 1 and not arguments.lambdas:
            problems = [(generator, arguments.sense) for generator in generators]
            span = arguments.range or common_span(data.losses, problems)
            arguments = Namespace(**vars(arguments) | {"range": span})
        return [QUESTIONS[arguments.command](data.losses, each, arguments) for each in generators]
    except NormtraceError as error:
        if columns == 1:
            raise
        raise type(error)(f"{data.name}: {error.cause}") from error


def _default_divergence(arguments: Namespace) -> str:
    if arguments.alpha is not None:
        return "alpha"
    return "kl" if getattr(arguments, "confidence", None) is None else "reverse_kl"


def generators_of(arguments: Namespace) -> list[nt.Generator]:
    names, alpha = arguments.divergence or [_default_divergence(arguments)], arguments.alpha
    spelled = [name.strip().lower() for name in names]
    if ("alpha" in spelled) != (alpha is not None):
        raise InvalidParameterError(
            "--divergence alpha and --alpha go together: or write alpha=1.5"
        )
    generators = []
    for text in spelled:
        name, equals, order = text.partition("=")
        try:
            value = float(order) if equals else alpha if name == "alpha" else None
        except ValueError:
            raise InvalidParameterError(f"{text!r} needs a number, as in alpha=1.5") from None
        generators.append(nt.divergence(name.replace("-", "_"), value))
    return generators


def check_outputs(outputs: list[Path], arguments: Namespace, also_read: str | None = None) -> None:
    """Before the work, and before anything is overwritten."""
    taken = {Path(file).resolve() for file in (*arguments.files, also_read) if file}
    for path in outputs:
        if path.resolve() in taken:
            raise InvalidParameterError(f"{path} is given twice, and would be overwritten")
        if not path.parent.is_dir():
            raise InvalidParameterError(f"{path.parent} is not a folder")
        taken.add(path.resolve())
    plot = getattr(arguments, "plot", None)
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidParameterError("--plot takes a name that ends in .png, .svg or .pdf")


def _check_options(arguments: Namespace) -> None:
    if getattr(arguments, "lambdas", None) and arguments.num:
        raise InvalidParameterError("--num goes with --range, not with --lambdas")
    if getattr(arguments, "tolerance", None) is not None and not arguments.export:
        raise InvalidParameterError("--tolerance is that of the exported curve: give --export")
    if arguments.command == "trace" and arguments.probabilities and not arguments.lambdas:
        raise InvalidParameterError("--probabilities needs to know at which λ: give --lambdas")
