"""A clipped generator on a continuous law: the rule is split anew at each point's threshold."""

from collections.abc import Iterator

import numpy as np
from scipy.special import roots_jacobi

from normtrace._arrays import Floats, frozen
from normtrace._kernels import results
from normtrace._kernels.blocks import Nodes
from normtrace._kernels.state import FAILED, PENDING, SOLVED, Points
from normtrace._kernels.targets import Targets
from normtrace._prior import panels
from normtrace._prior.law_problem import PlainLaw
from normtrace._runtime.lazy import lazy
from normtrace._solve.problem import Problem
from normtrace._solve.terms import conjugates

_MOST_STEPS = 60
_REACH = 1e4  # scales below the median
_SMOOTH_ENOUGH = 8.0  # a power of the distance to the threshold that needs no special rule


class ClippedLaw(PlainLaw):
    def _fixed_logs(self) -> Floats:
        """A distant least loss would cost the others their digits, so the start does without it."""
        is_distant = self._losses < self.rule.median - _REACH * self.rule.scale
        return np.where(is_distant & np.isinf(self.rule.ends[0]), -np.inf, self._logs)

    def solve(self, points: Points) -> int:
        """Newton's method on the split rule, from the solution on the fixed one."""
        pending = np.flatnonzero(points.status == PENDING)
        own = points.take(pending)
        super().solve(own)
        if len(going := np.flatnonzero(own.lam > 0)):
            own.put(going, self._refine(own.take(going)))
        own.result.effective_samples = np.inf
        points.put(pending, own)
        return 0

    def _refine(self, points: Points) -> Points:
        search, sums = points.search, points.sums
        mus, search.detailed = self.generator.scale * points.lam, True
        points.status = PENDING
        if self.generator.pole == np.inf:
            # Far from a distant least loss, the densities keep their digits only if they are
            # measured from nearby. So the pivot goes to the loss whose density is 1.
            self.generator.describe_pivots(points)
            search.pivot, search.y = search.pivot + mus * points.pivot.slope, 0.0
        last = np.full(len(points), np.inf)
        for _ in range(_MOST_STEPS):
            self.integrate(points)
            misses = np.abs(sums.excess)
            is_noise = (misses <= 4e-16 * sums.variation) | (misses < 1e-13) & (misses >= last / 2)
            points.status[is_noise] = SOLVED
            if not (going := points.status == PENDING).any():
                break
            last, steps = misses, np.where(going, -sums.excess / sums.rate, 0.0)
            shifts = steps * points.pivot.curvature * mus
            slides = (np.abs(steps) > 1e-6) & (self.generator.pole == np.inf)
            search.pivot += np.where(slides, np.maximum(shifts, -search.pivot / 2), 0.0)
            search.y += np.where(slides, 0.0, steps.clip(-1, 1))
        points.status[points.status == PENDING] = FAILED
        results.report_all(points.data)
        return points

    def meet_targets(self, points: Points, goals: Targets) -> None:
        Problem.meet_targets(self, points, goals)

    def integrate(self, points: Points) -> None:
        pending = np.flatnonzero(points.status == PENDING)
        self.generator.describe_pivots(points)
        heights = points.search.pivot + points.pivot.threshold * self.generator.scale * points.lam
        rules = self._split_at((points.samples.least + heights)[pending])
        for index, (losses, weights) in zip(pending, rules, strict=True):
            nodes = Nodes(frozen(losses), frozen(weights), origin=points.samples.least[index])
            self.generator.integrate(points[index : index + 1], nodes)

    def mean_conjugate(self, lams: Floats, betas: Floats) -> Floats:
        generator, lams, betas = self.generator, lams.ravel(), betas.ravel()
        thresholds = -betas - lams * (generator.scale * generator.slope_at_zero + generator.shift)
        rows = zip(self._split_at(thresholds), lams, betas, strict=True)
        return np.array([q @ conjugates(generator, x, lam, beta) for (x, q), lam, beta in rows])

    def _clipping_lam(self) -> float:
        """The threshold is then on the greatest loss, towards which the fixed rule is graded."""
        return PlainLaw(self.source, self._whole, self.generator)._clipping_lam()

    @lazy
    def _fixed(self) -> tuple[Floats, Floats]:
        """The weights, and the mass from each node on."""
        weights = np.exp(self._logs)
        return weights, weights[::-1].cumsum()[::-1]

    @lazy
    def _last_panel(self) -> tuple[Floats, Floats]:
        """Gauss–Jacobi on [0, 1], for the power of 1 − x with which dp/dy ends there."""
        power = 1 / self.generator.power - 1 if self.generator.is_power else 0.0
        power *= power < _SMOOTH_ENOUGH
        roots, weights = roots_jacobi(panels.ORDER, power, 0.0)
        return (roots + 1) / 2, weights / 2 / (1 - roots) ** power

    def _split_at(self, thresholds: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each threshold, nodes and weights. All beyond it is one node, since p is 0 there."""
        edges, (weights, rests) = self.rule.edges, self._fixed
        assert edges is not None
        is_polynomial = self.generator.power in (1.0, 0.5, -2.0)
        grading = 4.0 ** -np.arange(1 if is_polynomial else 9)
        firsts, fresh = [], []
        for threshold in thresholds:
            near = edges[:, 1] + np.diff(edges)[:, 0] * (not is_polynomial) / 3 > threshold
            firsts.append(first := int(near.argmax()) if near.any() else len(edges))
            own = edges[first : edges[:, 0].searchsorted(threshold)].ravel()
            cuts = threshold - (threshold - own[:1, None]) * grading[1:]
            cuts = np.unique(
                np.r_[own, cuts.ravel(), threshold].clip(max=min(threshold, edges[-1, 1]))
            )
            spans = panels.between(cuts)
            steps, shares = np.empty((2, len(spans), panels.ORDER))
            steps[:], shares[:] = panels.STEPS, panels.SHARES
            if threshold <= edges[-1, 1]:
                steps[-1:], shares[-1:] = self._last_panel
            widths = np.diff(spans)
            fresh.append(((spans[:, :1] + widths * steps).ravel(), (widths * shares).ravel()))
        if not fresh:
            return
        densities = np.exp(self.rule.log_density(np.concatenate([x for x, _ in fresh])))
        parts = np.split(densities, np.cumsum([len(x) for x, _ in fresh])[:-1])
        for first, (losses, widths), density in zip(firsts, fresh, parts, strict=True):
            stop, masses = 1 + first * panels.ORDER, widths * density
            start = int(weights[0] == 0)
            yield (
                np.concatenate([self._losses[start:stop], losses, self._losses[-1:]]),
                np.concatenate([weights[start:stop], masses, [rests[stop] - masses.sum()]]),
            )
