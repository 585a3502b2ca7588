"""The law of a loss as a `Losses`."""

from normtrace._data.stand_in import StandIn
from normtrace._generators.generator import Generator
from normtrace._prior.clipped_law import ClippedLaw
from normtrace._prior.law_problem import GibbsLaw, PlainLaw
from normtrace._prior.own_law import OwnLaw
from normtrace._prior.rule import rule_of
from normtrace._solve.problem import Problem


class Law(StandIn):
    """Its values and log-weights are the nodes of a quadrature rule."""

    def __init__(self, distribution: object) -> None:
        self._rule = rule_of(distribution)
        nodes, log_weights = self._rule.flat()
        super().__init__(nodes, log_weights=log_weights, copy=False)

    def __repr__(self) -> str:
        return "<Losses: a law from {:g} to {:g}>".format(*self._rule.ends)

    def problem(self, generator: Generator, sign: float) -> Problem:
        rule = self._rule if sign > 0 else self._rule.mirrored()
        if generator.is_kl:
            return GibbsLaw(self, rule, generator)
        if rule.edges is None or (generator.compiled and not generator.clipped):
            return PlainLaw(self, rule, generator)
        return (ClippedLaw if generator.compiled else OwnLaw)(self, rule, generator)
