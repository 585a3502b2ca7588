"""The one definition of the figure: `plotting` draws it with Matplotlib, the web page in SVG."""

from dataclasses import dataclass
from typing import Any, Literal

from normtrace._kernels.results import FEW_SAMPLES


@dataclass(frozen=True)
class Panel:
    field: str
    """The field of a `Solution` that is drawn against log λ."""
    title: str
    note: str
    scale: Literal["linear", "log", "asinh"] = "linear"
    """asinh is linear up to the size of the risk, and logarithmic beyond."""
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Style:
    """How one curve is told from the others, also without colour."""

    colour: str
    dashes: tuple[float, ...] = ()
    """Lengths of line and gap, in line widths."""


@dataclass(frozen=True)
class Definition:
    panels: tuple[Panel, ...]
    styles: tuple[Style, ...]
    points: int
    asinh_beyond: float
    """How many times the largest risk a curve must reach for the asinh scale to be used."""
    x_label: str
    threshold_label: str
    threshold_note: str
    few_samples: float
    many_samples: float
    few_note: str
    few_opacity: float

    def too_few(self, effective_samples: Any, size: int) -> Any:
        """Whether few of many samples carry P, so that it says little about what they came from."""
        return (effective_samples < self.few_samples) & (size >= self.many_samples)


FIGURE = Definition(
    panels=(
        Panel("normalization", "Normalization N", "makes the weights sum to 1", scale="asinh"),
        Panel("risk", "Risk", "mean loss under P"),
        Panel("distance", "Distance", "divergence of P from Q", scale="log"),
        Panel("ess_fraction", "Effective sample size", "share of samples", limits=(0, 1)),
    ),
    # The first six colours are from Okabe and Ito's palette for colour-blind readers.
    styles=(
        Style("#0072b2"),
        Style("#e69f00", (5, 1.5)),
        Style("#cc79a7", (1.5, 1.5)),
        Style("#d55e00", (5, 1.5, 1.5, 1.5)),
        Style("#56b4e9"),
        Style("#009e73", (5, 1.5)),
        Style("#8064c8", (1.5, 1.5)),
        Style("#8c6d31", (5, 1.5, 1.5, 1.5)),
        Style("#7f7f7f"),
    ),
    points=256,
    asinh_beyond=10,
    x_label="λ",
    threshold_label="λ*",
    threshold_note="below it, some samples get no weight",
    few_samples=FEW_SAMPLES,
    many_samples=10 * FEW_SAMPLES,
    few_note=f"Where pale, fewer than {FEW_SAMPLES:g} samples carry P",
    few_opacity=0.3,
)
