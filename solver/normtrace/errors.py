"""The exception tree. Every message names the cause and, where there is one, the remedy."""

from typing import Any, ClassVar


class NormtraceError(Exception):
    """Root of every error that normtrace raises. `code` is stable, and is also used over HTTP."""

    code: ClassVar[str] = "normtrace_error"

    def __init__(self, cause: str, row: int | tuple[int, ...] | None = None) -> None:
        super().__init__(cause, row)
        self.cause = cause
        self.row = row

    def __str__(self) -> str:
        return self.cause if self.row is None else f"row {self.row}: {self.cause}"


class InputError(NormtraceError, ValueError):
    """The question cannot be answered as it was asked."""

    code = "invalid_input"


class InvalidLossesError(InputError):
    """The losses are empty, NaN, the wrong infinity or of the wrong shape."""

    code = "invalid_losses"


class InvalidWeightsError(InputError):
    """The weights are negative, not finite or all zero, or do not match the losses."""

    code = "invalid_weights"


class InvalidFeaturesError(InputError):
    """A column that `reweight` reads has a gap, or is not of the kind that its target needs."""

    code = "invalid_features"


class InvalidParameterError(InputError):
    """An argument such as λ, α or a target is outside its range."""

    code = "invalid_parameter"


class UnknownDivergenceError(InputError):
    """No built-in generator has that name."""

    code = "unknown_divergence"


class InvalidDivergenceError(InputError):
    """A caller's own generator is not strictly convex, or its derivatives do not match it."""

    code = "invalid_divergence"


class OutsideCurveError(InputError):
    """A λ lies outside the span over which the curve was traced."""

    code = "outside_curve"


class InvalidCurveError(InputError):
    """What was given as an exported curve is none, is damaged, or is of a later version."""

    code = "invalid_curve"


class UnreachableTargetError(InputError):
    """No λ gives the target. The message has the range that can be reached."""

    code = "unreachable_target"


class ConflictingTargetsError(UnreachableTargetError):
    """No weights meet all of `reweight`'s targets.

    Attributes:
        conflict: Targets that cannot hold together, as keyword arguments of `reweight`.
        fraction: How much of the way from the present values to all the targets the data can go.
        reachable: All the targets, moved that far, as keyword arguments of `reweight`.
    """

    code = "conflicting_targets"
    conflict: dict[str, Any]
    fraction: float
    reachable: dict[str, Any]


class NotInvertibleError(InputError):
    """Several λ may give that value of N, or only a limit does."""

    code = "not_invertible"


class NoSolutionError(InputError):
    """Every distribution has an infinite objective."""

    code = "no_solution"


class PastPoleError(InputError):
    """A new loss is so low that the posterior has no density there."""

    code = "past_pole"


class PrecisionError(InputError):
    """The answer exists, but float64 cannot hold it."""

    code = "beyond_precision"


class StaleSketchError(NormtraceError):
    """Stored sketch bytes are damaged or of a later version: sketch the samples again."""

    code = "stale_sketch"


class NotExploredError(InputError):
    """The answer depends on models that an exploration did not reach, or did not mix over."""

    code = "not_explored"
