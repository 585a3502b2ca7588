"""The normalization function of f-divergence regularized posteriors.

The public names are those of `__init__.pyi`. Each is imported on first use, so that a command need
not wait for numba and SciPy before it prints its help.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
