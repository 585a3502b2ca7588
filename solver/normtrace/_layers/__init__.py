"""What `normtrace.torch` and `normtrace.jax` share. Nothing here imports either framework.

Each framework has one differentiable operation, which answers a `Question` about rows.

functions       the public functions, as that operation and a few native ones
operands        a caller's arrays, checked and laid out with the samples last
question        what the operation takes and gives
forward         its values, from the solver, in NumPy
derivatives     its gradients, from the implicit formulas, in the framework's own operations
generators      f and f″ in those operations
"""
