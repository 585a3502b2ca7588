"""How a curve was traced and checked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostics:
    """What it took to trace a curve, and how well its pieces satisfy the ODE.

    Those of a curve cover all of it. Those of `curve.at(lam)` cover the pieces that hold these λ.

    Attributes:
        anchor_lam: The λ at which bisection gave the ODE its starting value.
        anchor_normalization: N as bisection found it there, on the nodes that the ODE runs on.
        rhs_calls: How often `solve_ivp` evaluated the ODE's right-hand side.
        largest_correction: The most that the corrector moved the ODE's prediction, measured in
            the log of the largest density.
        raw_points: How many points were finished on the samples, because the sketch was not
            accurate enough. The nodes of the verified pieces count, and each λ that was solved.
        pieces: How many pieces are verified polynomials. A clipped generator has none.
        unverified_pieces: How many pieces failed a check, so that each λ in them is solved.
        largest_defect: How far the verified pieces are from N = λN′ − R(P_N) between their nodes,
            relative to its terms. It is at most 1e-10.

    Example:
        >>> diagnostics = nt.trace([0.0, 1.0, 3.0], "kl").diagnostics
        >>> diagnostics.unverified_pieces, diagnostics.largest_defect < 1e-10
        (0, True)
    """

    anchor_lam: float
    anchor_normalization: float
    rhs_calls: int
    largest_correction: float = 0.0
    raw_points: int = 0
    pieces: int = 0
    unverified_pieces: int = 0
    largest_defect: float = 0.0
