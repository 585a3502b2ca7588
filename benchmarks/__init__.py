"""Each feature beside its fastest peer. `python -m benchmarks [NAME ...]` runs them."""
