"""What a budget costs in generalization.

After Kakade, "Rademacher Averages, Linear Prediction, and Convex Duality".
"""

from normtrace.rademacher.closed_forms import (
    entropy_bound,
    general_bound,
    l1_bound,
    l2_bound,
    lp_bound,
    matrix_entropy_bound,
    schatten_bound,
    trace_norm_bound,
)
from normtrace.rademacher.complexity import Complexity, risk_bound
from normtrace.rademacher.conjugates import (
    Pair,
    dual_exponent,
    entropy_pair,
    norm,
    power_pair,
    schatten_norm,
    squared_norm_pair,
)
from normtrace.rademacher.estimates import estimate, estimate_norm_ball

__all__ = [
    "Complexity",
    "Pair",
    "dual_exponent",
    "entropy_bound",
    "entropy_pair",
    "estimate",
    "estimate_norm_ball",
    "general_bound",
    "l1_bound",
    "l2_bound",
    "lp_bound",
    "matrix_entropy_bound",
    "norm",
    "power_pair",
    "risk_bound",
    "schatten_bound",
    "schatten_norm",
    "squared_norm_pair",
    "trace_norm_bound",
]
