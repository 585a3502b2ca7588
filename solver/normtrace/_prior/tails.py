"""Whether a posterior exists at all, from the law's tail of small losses."""

import numpy as np

from normtrace._generators.generator import Generator
from normtrace._prior.rule import Rule


def least_lam(rule: Rule, generator: Generator) -> float:
    """At and below this λ, P escapes into the tail. It is ∞ if P does so at every λ.

    It is 0 also where SciPy cannot tell, which leaves the check to the mass on the last nodes.
    """
    if np.isfinite(rule.ends[0]):
        return 0.0
    if generator.pole < np.inf:
        return np.inf
    depths = np.round(
        max(rule.scale, 1.0) * np.r_[2.0 ** np.arange(4, 20), 10.0 ** np.arange(6, 101, 2)]
    )
    logs = rule.log_density(rule.median - depths)
    # Below this, the log of a density that SciPy took in floats would be wrong.
    known = np.flatnonzero((logs > -700) | (logs < -750) & (logs > -np.inf))[-3:]
    if len(known) < 3 or not generator.compiled:
        return 0.0
    depths, falls = depths[known], -np.diff(logs[known])
    is_far = depths[-1] > 1e20
    if generator.power > 0:  # p grows as depth^(1/power), and the risk must be finite
        decay = falls[-1] / np.log(depths[-1] / depths[-2])
        return np.inf if is_far and decay <= 2 + 1 / generator.power + 1e-9 else 0.0
    near, far = np.diff(depths) / falls / generator.scale  # p grows as exp(depth/λ)
    if abs(far - near) <= 1e-9 * far:
        return float(far)
    return np.inf if is_far and far > 1.001 * near else 0.0
