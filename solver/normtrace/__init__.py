"""Regularized posteriors for any f-divergence, at every value of the regularization factor λ.

Given losses L and a reference distribution Q, the posterior is the distribution P that minimises
its mean loss plus λ times its divergence from Q. Start with `solve` for one λ, `trace` for all of
them, `calibrate` to choose one, and `risk_bounds` for the worst case near Q.
"""

import lazy_loader

# The public names are those of `__init__.pyi`. Each is imported on first use, so that a command
# need not wait for numba and SciPy before it prints its help.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
