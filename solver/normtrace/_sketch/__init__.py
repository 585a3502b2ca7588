"""The quadrature that stands for a sample, and its stored form."""
