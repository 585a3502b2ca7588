"""The compiled loops. Read `state` first, then `root`: the rest fill in the sums that it reads.

state, blocks       the records that Python and the kernels share, made with `records`
formulas/           each family of built-in generators
integrals, tree     the sums over nodes or samples, plainly or through a sorted tree
root                the search for the y at which the mass is 1
results             the reported fields, from the sums at that y
targets, limits     the search for the λ at which a field reaches a target
rows, row_search    all of the above in one call, for a row that fits the cache
entmax, softmax     softmax to sparsemax, without the general search; softmax in float32
chi_squared         the worst case over a χ² ball, without it too
bins, chebyshev     the pass that makes a sketch
"""
