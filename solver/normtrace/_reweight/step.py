"""Newton's step on the dual, where inequalities give multipliers a sign and columns can repeat."""

import numpy as np

from normtrace._arrays import Flags, Floats

_FLAT = 1e-9  # a curvature below this may be that of collinear columns,
_LEAST_CURVATURE = 1e-14  # and one below this is rounding


def newton_step(
    hessian: Floats, misses: Floats, multipliers: Floats, signed: Flags, noise: Floats
) -> Floats:
    """Maximises misses·δ − δᵀHδ/2, keeping the signed multipliers at 0 or above.

    The active set is that of Lawson and Hanson, "Solving Least Squares Problems", chapter 23.
    """
    if not signed.any():
        return _solve(hessian, misses, noise)
    step, slopes = np.zeros(len(misses)), misses
    free = ~signed | (multipliers > 0) | (misses > noise)
    for _ in range(3 * np.count_nonzero(signed) + 1):
        move = np.zeros(len(misses))
        move[free] = _solve(hessian[free][:, free], slopes[free], noise[free])
        room = room_to_move(multipliers + step, move, signed)
        length = min(room.min(), 1.0)
        step = np.where(room <= length, -multipliers, step + length * move)
        slopes = misses - hessian @ step
        if length < 1:
            free &= room > length
        elif (entering := ~free & (slopes > noise)).any():
            free |= entering
        else:
            break
    return step


def room_to_move(multipliers: Floats, move: Floats, signed: Flags) -> Floats:
    """The multiple of `move` that takes each signed multiplier down to 0."""
    room = np.full(len(move), np.inf)
    np.divide(np.maximum(multipliers, 0.0), -move, out=room, where=signed & (move < 0))
    return room


def _solve(hessian: Floats, slopes: Floats, noise: Floats) -> Floats:
    """H⁻¹·slopes. Along collinear columns it is 0 if their targets agree, and huge if not."""
    diagonal = hessian.diagonal()
    units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    curvatures, axes = np.linalg.eigh(hessian / units / units[:, None])
    along = (slopes / units) @ axes
    along[(curvatures < _FLAT) & (np.abs(along) <= (noise / units) @ np.abs(axes))] = 0.0
    return axes @ (along / np.maximum(np.abs(curvatures), _LEAST_CURVATURE)) / units  # type: ignore[no-any-return]
