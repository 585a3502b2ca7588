"""Limits and sizes that Python and the kernels share."""

EPS = 2.0**-52
FAR = 1e300  # d is capped here, where a sample counts as infinitely far
MIN_LAM, MAX_LAM = 1e-300, 1e307
MAX_RESIDUAL = 1e-12  # how far the mass of an answer may be from 1

PANEL = 24  # nodes in a panel
WIDTH = 10 * PANEL  # nodes that are evaluated together; a Block then fits the L1 cache

# q is multiplied by this before it is squared, or the square of a weight below 1e-154 would be 0.
LIFT = 2.0**480
