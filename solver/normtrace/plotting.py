"""Draw curves with Matplotlib, as `figure` defines."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from normtrace.errors import InvalidParameterError
from normtrace.figure import FIGURE, Panel, Style

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import NullLocator, SymmetricalLogLocator
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'plots need Matplotlib: run `pip install ".[plot]"` in the normtrace checkout',
        name=error.name,
    ) from error

if TYPE_CHECKING:
    import normtrace as nt

_SIZE = (10, 6.6)
_MUTED = "#5f6b7a"
_ATOM_NOTE = "below it, P has an atom at the extreme loss"
_EDGE: dict[str, Any] = {
    "marker": "o",
    "markersize": 4,
    "markerfacecolor": "white",
    "linestyle": "",
}


def plot(
    *curves: nt.Curve,
    labels: Sequence[str] | None = None,
    marks: Sequence[float | None] | None = None,
    title: str | None = None,
    path: str | os.PathLike[str] | None = None,
) -> Figure:
    """Draws N, the risk, the distance and the effective sample size against log λ.

    A curve is pale where fewer than 30 of 300 or more samples carry P.

    Args:
        *curves: One or more, from `nt.trace`. They are drawn over each other, with λ* marked.
        labels: One for each curve. By default, the divergences' names.
        marks: For each curve, a λ to mark with a dot, or None.
        title: A heading.
        path: Save the figure there, in the format of the suffix. Without it, the figure belongs
            to pyplot, so a notebook or `pyplot.show()` displays it.

    Returns:
        The Matplotlib figure, with one axes for each of the four panels.

    Raises:
        InvalidParameterError: If there is no curve, or not one label and mark for each.

    Example:
        >>> from normtrace.plotting import plot
        >>> figure = plot(nt.trace([0.2, 0.7, 2.5], "kl"), path="curves.png")
    """
    names = [curve.divergence.label for curve in curves] if labels is None else labels
    marks = [None] * len(curves) if marks is None else marks
    if not 0 < len(curves) == len(names) == len(marks):
        raise InvalidParameterError("give at least one curve, and as many labels and marks, if any")
    figure = _new_figure(for_screen=path is None)
    grid = figure.subplots(2, len(FIGURE.panels) // 2, sharex=True)
    panels = list(zip(FIGURE.panels, grid.flat, strict=True))

    legend: list[tuple[Line2D, str]] = []
    largest_risk, any_few = 0.0, False
    for curve, name, mark, style in zip(curves, names, marks, cycle(FIGURE.styles)):
        points = curve.at(curve.grid(FIGURE.points))
        largest_risk = max(largest_risk, abs(points.risk).max())
        any_few |= _too_few(curve, points).any()
        for panel, axes in panels:
            line = _draw(axes, panel, style, curve, points)
            if mark is not None:
                axes.plot(mark, getattr(curve.at(mark), panel.field), "o", color=style.colour)
        legend.append((line, name))
    # A generator that does not clip has a λ* only on a continuous Q.
    for clipped in {curve.divergence.clipped for curve in filter(_threshold_in_view, curves)}:
        key = Line2D([], [], color=_MUTED, linestyle=":", linewidth=1)
        note = FIGURE.threshold_note if clipped else _ATOM_NOTE
        legend.append((key, f"{FIGURE.threshold_label}: {note}"))
    if any_few:
        legend.append((Line2D([], [], color=_MUTED, **_EDGE), FIGURE.few_note))

    for panel, axes in panels:
        _dress(axes, panel, largest_risk)
    for axes in grid[-1]:
        axes.set_xlabel(FIGURE.x_label)
    columns = 5 if len(legend) <= len(curves) + 1 else 3  # The notes are long.
    entries = figure.legend(
        *zip(*legend, strict=True), loc="outside lower center", ncols=columns, frameon=False
    )
    # A label may be a file's name, in which $ is no formula.
    for text in entries.get_texts():
        text.set_parse_math(False)
    if title:
        figure.suptitle(title, parse_math=False)
    if path is not None:
        figure.savefig(path, dpi=150)
    return figure


def _new_figure(*, for_screen: bool) -> Figure:
    if not for_screen:
        return Figure(figsize=_SIZE, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=_SIZE, layout="constrained")


def _threshold_in_view(curve: nt.Curve) -> bool:
    return bool(curve.span[0] <= curve.lambda_star <= curve.span[1])


def _too_few(curve: nt.Curve, points: nt.Solution) -> Any:
    return FIGURE.too_few(points.effective_samples, curve._problem.size)


def _draw(axes: Axes, panel: Panel, style: Style, curve: nt.Curve, points: nt.Solution) -> Line2D:
    values, few = getattr(points, panel.field), _too_few(curve, points)
    pen: dict[str, Any] = {
        "color": style.colour,
        "linestyle": (0, style.dashes) if style.dashes else "-",
        "linewidth": 1.8,
        "marker": "o" if curve.span[0] == curve.span[1] else "",
    }
    # The first point of each stretch also ends the one before, so that the two meet.
    edges = np.diff(few, prepend=few[0])
    (line,) = axes.plot(points.lam, np.where(~few | edges, values, np.nan), **pen)
    if few.any():
        axes.plot(
            points.lam, np.where(few | edges, values, np.nan), alpha=FIGURE.few_opacity, **pen
        )
        axes.plot(points.lam[edges], values[edges], color=style.colour, **_EDGE)
    if _threshold_in_view(curve):
        axes.axvline(curve.lambda_star, color=style.colour, linestyle=":", linewidth=1)
        axes.annotate(
            FIGURE.threshold_label,
            (curve.lambda_star, 0),
            xycoords=axes.get_xaxis_transform(),
            xytext=(3, 4),
            textcoords="offset points",
            color=style.colour,
        )
    return line


def _dress(axes: Axes, panel: Panel, largest_risk: float) -> None:
    axes.set_xscale("log")
    # With equal losses the distance is 0 throughout, which a log scale cannot show.
    if panel.scale == "log" and axes.dataLim.ymax > 0:
        axes.set_yscale("log", nonpositive="mask")
    reach = abs(axes.dataLim.intervaly).max()
    if panel.scale == "asinh" and 0 < FIGURE.asinh_beyond * largest_risk < reach:
        unit = 10.0 ** math.floor(math.log10(largest_risk))
        axes.set_yscale("asinh", linear_width=unit / 2)
        axes.yaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=unit))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.autoscale(axis="y")  # The margins were those of the linear scale.
    if panel.limits:
        low, high = panel.limits
        axes.set_ylim(low - 0.03 * (high - low), high + 0.03 * (high - low))
    axes.margins(x=0)
    axes.set_title(panel.title, loc="left", fontsize=11, fontweight="bold")
    axes.set_title(panel.note, loc="right", fontsize=9, color=_MUTED)
    axes.grid(color="#e6e9ee", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(which="both", labelsize=9, color=_MUTED)
