"""A caller's generator on a continuous law: its density may bend sharply at any loss."""

from collections.abc import Callable
from functools import partial

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._kernels.blocks import Nodes
from normtrace._kernels.integrals import DENSITY, RATE
from normtrace._kernels.state import PENDING, Points
from normtrace._prior import panels
from normtrace._prior.clipped_law import ClippedLaw
from normtrace._solve.terms import conjugates
from normtrace.errors import PrecisionError

# For each panel, relative to the mean of the absolute values: of a function, and of its rate.
_TOLERANCES = np.array([1e-13, 1e-10])
_MOST_PANELS = 20_000


class OwnLaw(ClippedLaw):
    def integrate(self, points: Points) -> None:
        self.generator.describe_pivots(points)
        for index in np.flatnonzero(points.status == PENDING):
            point = points[index : index + 1]
            losses, weights = self._resolving(partial(self._densities, point))
            nodes = Nodes(frozen(losses), frozen(weights), origin=points.samples.least[index])
            self.generator.integrate(point, nodes)

    def mean_conjugate(self, lams: Floats, betas: Floats) -> Floats:
        means = []
        for lam, beta in zip(lams.ravel(), self._off_the_atom(lams, betas).ravel(), strict=True):
            function = partial(conjugates, self.generator, lam=lam, beta=beta)
            losses, weights = self._resolving(function)
            means.append(weights @ function(losses))
        return np.array(means)

    def _densities(self, point: Points, losses: Floats) -> Floats:
        """And their rates, on which the slope rests. Those jump where f″ does."""
        return np.vstack(
            [self.generator.terms(point, losses[None], 1.0, k) for k in (DENSITY, RATE)]
        )

    def _resolving(self, function: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """Nodes and weights, from panels that are halved until they resolve the function."""
        edges, (weights, _), limits = self.rule.edges, self._fixed, None
        assert edges is not None
        parts = [(self._losses[[0, -1]], weights[[0, -1]])]
        nodes, weights = self.rule.nodes, weights[1:-1].reshape(len(edges), -1)
        while 0 < len(edges) < _MOST_PANELS:
            both = np.hstack([nodes, edges])
            with np.errstate(all="ignore"):
                values = function(both.ravel()).reshape(-1, *both.shape)
                inside, at_edges = np.dsplit(values, [panels.ORDER])
                if limits is None:
                    limits = (
                        np.nansum(np.abs(inside) * weights, (1, 2)) * _TOLERANCES[: len(values)]
                    )
                # The nodes are rounded, which makes a steep function look rough.
                noise = 20 * np.ptp(inside, 2) * np.spacing(np.abs(edges).max(1)) / np.ptp(edges, 1)
                errors = (panels.roughness(inside, at_edges) - noise) * weights.sum(1)
            split = (errors > limits[:, None]).any(0) & panels.can_halve(edges)
            parts.append((nodes[~split].ravel(), weights[~split].ravel()))
            nodes = panels.nodes_of(edges := panels.halves(edges[split]))
            weights = np.exp(self.rule.log_density(nodes) + panels.log_widths(edges))
        if len(edges):
            raise PrecisionError(f"the {self.generator.label} density is too rough to integrate")
        losses, weights = map(np.concatenate, zip(*parts, strict=True))
        return losses[weights > 0], weights[weights > 0]
