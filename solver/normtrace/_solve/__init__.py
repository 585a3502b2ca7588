"""From checked samples to solved points.

dispatch        the door: picks the kind of problem that is quickest
problem         what every kind offers: `rows`, `gibbs` and `sketched` (with its `passes`)
posteriors      the probabilities of rows alone, also in float32
span            the range of λ over which P changes, and λ*
anchor          N at one λ, by bisection
ode             from there, N along the span, by `solve_ivp`
corrector       from any start to the root
targets         the λ at which a field has a given value; `effective_samples` for that one
shared          one λ for all the rows of a batch
sampling_error  when the standard error can be believed
"""
