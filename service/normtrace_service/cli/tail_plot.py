"""The measures window by window, in a panel for each column."""

import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from normtrace.errors import InvalidParameterError
from normtrace.figure import FIGURE
from normtrace_service.cli.inputs import printable
from normtrace_service.cli.tail_risk import TITLES, Report

_MOST_PANELS = 36
_DASHES = ("-", "--", ":", "-.")  # one for each tail


def draw(report: Report, path: Path) -> None:
    count, ends = len(report.names), report.ends
    if count > _MOST_PANELS or len(report.tails) > len(_DASHES):
        raise InvalidParameterError(
            f"--plot draws at most {_MOST_PANELS} columns and {len(_DASHES)} tails: ask for fewer"
        )
    across = math.ceil(math.sqrt(count / 1.5))
    down = math.ceil(count / across)
    figure = Figure(figsize=(6 + 3 * across, 2.5 + 1.7 * down), layout="constrained")

    def label(place: float, _: int) -> str:
        # A label comes from the file, and $ in it is no formula.
        return printable(ends[int(place)]).replace("$", r"\$") if 0 <= place < len(ends) else ""

    for column, name in enumerate(report.names):
        axes = figure.add_subplot(down, across, column + 1)
        for title, style, by_tail in zip(TITLES, FIGURE.styles, report.measures, strict=False):
            for tail, dashes, values in zip(report.tails, _DASHES, by_tail, strict=False):
                shape, key = "o" if len(ends) == 1 else dashes, f"{title} {tail:g}"
                axes.plot(values[:, column], shape, color=style.colour, linewidth=1.1, label=key)
        axes.set_title(printable(name), loc="left", fontsize=10, weight="bold", parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(6 if across == 1 else 3, integer=True))
        axes.xaxis.set_major_formatter(FuncFormatter(label))
        axes.set_xlim(-0.5, len(ends) - 0.5)
        axes.tick_params(labelsize=8)
        axes.grid(color="#e6e9ee", linewidth=0.8)
        axes.spines[["top", "right"]].set_visible(False)
    keys = figure.axes[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside lower center", ncols=len(TITLES), frameon=False)
    figure.suptitle(f"{report.heading}, by the end of each window", parse_math=False)
    figure.savefig(path, dpi=120)
