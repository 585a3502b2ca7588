"""A quadrature rule for the law of a loss, which reaches far into both tails.

The density is integrated on Gauss panels that shrink geometrically towards a finite end, and are
halved until they resolve it. SciPy's log-densities hold much further out than its quantiles do.
"""

from dataclasses import dataclass, replace

import numpy as np

from normtrace._arrays import Flags, Floats
from normtrace._prior import panels
from normtrace._prior.distributions import Univariate
from normtrace._prior.mixture import log_sum
from normtrace.errors import InvalidParameterError, PrecisionError

SHALLOW = 650.0  # weights down to exp(−this) are floats, which every generator can use
_DEEP = 2e4  # KL can use those down to exp(−this)
_NEAREST, _FARTHEST = 1e-60, 1e100  # to a finite end and out to an infinite one, in scales
_ROUNDED = 2.0**-27  # so near to an end, relative to it, the rounding of x shows in the density
_ROUGHNESS, _BULGE, _RISE = 1e-6, 2.0, 12.0  # of the log-density over a panel
_CROWD = 1000  # panels that are still rough: in a tail, only noise keeps so many
_MOST_PANELS, _MOST_HALVINGS, _MOST_ATOMS = 20_000, 120, 1 << 18
_MASS_ERROR = 5e-11
_COARSEST = 1e-9  # the spacing of floats, in scales


@dataclass(frozen=True)
class Rule:
    """Of sign·loss, in rising order. A discrete law has no edges, and one node in each row."""

    law: Univariate
    edges: Floats | None  # [panel, 2]
    nodes: Floats  # [panel, node]
    log_weights: Floats
    ends: Floats  # of the support
    log_rests: Floats  # Q between each end and the nodes, or −∞ if the nodes include the end
    median: float
    scale: float
    sign: float = 1.0
    centred: "Rule | None" = None  # the same before it was shifted, with all digits near its end

    def shifted(self, law: Univariate, loc: float) -> "Rule":
        return replace(
            self,
            law=law,
            edges=None if self.edges is None else self.edges + loc,
            nodes=self.nodes + loc,
            ends=self.ends + loc,
            median=self.median + loc,
            centred=self,
        )

    def mirrored(self) -> "Rule":
        return replace(
            self,
            edges=None if self.edges is None else -self.edges[::-1, ::-1],
            nodes=-self.nodes[::-1, ::-1],
            log_weights=self.log_weights[::-1, ::-1],
            ends=-self.ends[::-1],
            log_rests=self.log_rests[::-1],
            median=-self.median,
            sign=-self.sign,
            centred=self.centred and self.centred.mirrored(),
        )

    def trimmed(self, kept: Flags) -> "Rule":
        """To the rows from the first that is kept to the last."""
        start, stop = int(kept.argmax()), len(kept) - int(kept[::-1].argmax())
        dropped = self.log_weights[:start], self.log_weights[stop:]
        pairs = zip(dropped, self.log_rests, strict=True)
        return replace(
            self,
            edges=None if self.edges is None else self.edges[start:stop],
            nodes=self.nodes[start:stop],
            log_weights=self.log_weights[start:stop],
            log_rests=np.array([np.logaddexp.reduce(np.append(*pair)) for pair in pairs]),
        )

    def log_density(self, losses: Floats) -> Floats:
        """Or, for a discrete law, the log of the mass."""
        method = self.law.log_mass if self.edges is None else self.law.log_density
        return _finite(method(self.sign * losses))

    def flat(self) -> tuple[Floats, Floats]:
        """Nodes and log-weights, with one more at each end. That of an infinite end is idle."""
        finite = np.isfinite(self.ends)
        low, high = np.where(finite, self.ends, self.nodes.flat[[0, -1]])
        first, last = np.where(finite, self.log_rests, -np.inf)
        return np.r_[low, self.nodes.ravel(), high], np.r_[first, self.log_weights.ravel(), last]


def rule_of(distribution: object) -> Rule:
    law = Univariate(distribution, "the distribution")
    if law.quantile(0.5).ndim:
        raise InvalidParameterError(
            "the distribution must be that of one loss, so its parameters must be numbers: "
            "for a prior on several parameters, use nt.explore"
        )
    centred, loc = law.centred()
    rule = _checked_rule(centred)
    if rule.edges is not None and np.spacing(abs(loc)) > _COARSEST * rule.scale:
        raise PrecisionError(
            f"the distribution is too narrow for float64 to resolve at {loc:g}: leave out its loc, "
            "which only shifts N and the risk"
        )
    return rule.shifted(law, loc) if loc else rule


def _checked_rule(law: Univariate) -> Rule:
    ends = np.array(law.distribution.support(), np.float64)
    low, median, high = law.quantile([0.25, 0.5, 0.75]).tolist()
    for cuts in (32, 2048):  # a narrow peak can hide between nodes, but not from all quantiles
        if law.discrete:
            rule = _discrete(law, ends, median, high - low or 1.0)
        else:
            rule = _continuous(law, ends, median, high - low, cuts)
        if abs(miss := np.expm1(log_sum(rule.flat()[1]))) <= _MASS_ERROR:
            return rule
    raise PrecisionError(
        f"the distribution's probabilities sum to 1 {miss:+.1e}, so it is too rough, too narrow or "
        "too long-tailed for ten digits: give draws from it to nt.Losses, or use nt.explore"
    )


def _finite(logs: Floats) -> Floats:
    return np.where(logs < np.inf, logs, -np.inf)


def _discrete(law: Univariate, ends: Floats, median: float, scale: float) -> Rule:
    family = getattr(law.distribution, "dist", law.distribution)
    if hasattr(family, "xk"):  # a table of values
        nodes, logs = family.xk + (ends[0] - family.xk[0]), np.log(np.maximum(family.pk, 0.0))
        nodes, logs = nodes[logs > -np.inf], logs[logs > -np.inf]
        ends = nodes[[0, -1]]
    else:
        reaches = 2.0 ** np.arange(int(np.log2(_MOST_ATOMS)) + 1)
        below, above = (
            reaches[
                min((law.log_mass(median + side * reaches) > -5 * SHALLOW).sum(), len(reaches) - 1)
            ]
            for side in (-1, 1)
        )
        nodes = median + np.arange(-below, above + 1)
        logs = _finite(law.log_mass(nodes))
        nodes, logs = nodes[logs > -np.inf], logs[logs > -np.inf]
    rests = np.where(nodes[[0, -1]] == ends, -np.inf, logs[[0, -1]])
    return Rule(law, None, nodes[:, None], logs[:, None], ends, rests, median, scale)


def _continuous(law: Univariate, ends: Floats, median: float, scale: float, cuts: int) -> Rule:
    margins = np.maximum(
        _ROUNDED * np.abs(ends), _NEAREST * min(scale, np.abs(ends - median).min())
    )
    ladders = [landmarks := law.landmarks(cuts)]
    for end, margin, inward in zip(ends, margins, (1, -1), strict=True):
        if np.isinf(end):
            ladders.append(median - inward * _ladder(scale, scale * _FARTHEST))
        else:
            ladders.append(end + inward * _ladder(margin, max(margin, abs(median - end))))
    inner = np.where(np.isinf(ends), ends, np.nan_to_num(ends) + np.nan_to_num(margins) * [1, -1])
    first = panels.between(np.unique(np.concatenate(ladders).clip(*inner)))
    edges, logs = _resolve(law, first, landmarks, median, scale)

    rests, ends = np.array([log_sum(logs[0]), log_sum(logs[-1])]), ends.copy()
    caps = []
    for side, inward in enumerate((1, -1)):
        if np.isinf(ends[side]):
            continue
        edge = edges[-side, side]
        between = edge + (ends[side] - edge) * np.array([1e-3, 0.5])
        drops = law.log_density(edge + inward * 1e-9 * scale) > -40 - np.log(scale)
        if edge != inner[side] and drops and (law.log_density(between) == -np.inf).all():
            ends[side] = edge  # the density stops short of the support, as a histogram's can
        else:
            cap, cap_logs, rests[side] = _power_law_cap(law, ends[side], inward, edge)
            caps.append((cap, cap_logs))
    edges = np.concatenate([edges, *(cap for cap, _ in caps)])
    logs = np.concatenate([logs, *(cap_logs for _, cap_logs in caps)])
    order = edges.sum(1).argsort(kind="stable")
    edges = edges[order]
    return Rule(law, edges, panels.nodes_of(edges), logs[order], ends, rests, median, scale)


def _ladder(start: float, stop: float) -> Floats:
    """A ratio of 4 keeps a singularity at 0 far enough from each panel for 15 digits."""
    return start * 4.0 ** np.arange(int(np.log(stop / start) / np.log(4)) + 1)


def _resolve(
    law: Univariate, edges: Floats, landmarks: Floats, centre: float, scale: float
) -> tuple[Floats, Floats]:
    """Halves the panels as needed. Returns those that have mass, and their nodes' log-weights."""
    done, limits = [], [-np.inf, np.inf]
    for halving in range(_MOST_HALVINGS + 1):
        values = _finite(law.log_density(np.hstack([panels.nodes_of(edges), edges])))
        inside, at_edges = np.hsplit(values, [panels.ORDER])
        with np.errstate(invalid="ignore", divide="ignore"):
            depths = -values.max(1) - np.log(np.diff(edges)[:, 0])
            smooth = panels.roughness(inside, at_edges) <= _ROUGHNESS * np.maximum(
                1, depths / SHALLOW
            )
            # A tilt by exp(−L/λ) takes away the slope of the log-density, but not its bulge.
            chords = at_edges[:, :1] + np.diff(at_edges) * panels.STEPS
            bulging = np.abs(inside - chords).max(1) > _BULGE
            steep = np.ptp(values, axis=1) > _RISE
        # Far out, SciPy's log-density may be the log of a density that is mostly rounding.
        peaks, wanted = values.max(1), depths < _DEEP
        is_noise = (len(edges) > _CROWD) & (peaks + np.log(scale) < -15) & ~smooth
        far = (depths >= SHALLOW) | (peaks < -SHALLOW)
        split = np.where(far, bulging & (values > -np.inf).all(1), ~smooth | steep | bulging)
        split &= wanted & ~is_noise & panels.can_halve(edges)
        split &= halving < _MOST_HALVINGS and len(edges) < _MOST_PANELS
        is_tail = (edges[:, 0] < landmarks.min()) | (edges[:, 1] > landmarks.max())  # or a valley
        broken = edges[wanted & ~split & ~smooth & (far & is_tail | is_noise), 0]
        limits[0] = broken[broken < centre].max(initial=limits[0])
        limits[1] = broken[broken > centre].min(initial=limits[1])
        kept = wanted & ~split & (inside > -np.inf).any(1)
        done.append((edges[kept], inside[kept] + panels.log_widths(edges[kept])))
        if not len(edges := panels.halves(edges[split])):
            break
    edges, logs = map(np.concatenate, zip(*done, strict=True))
    order = edges[:, 0].argsort()
    order = order[(edges[order, 0] > limits[0]) & (edges[order, 0] < limits[1])]
    return edges[order], logs[order]


def _power_law_cap(
    law: Univariate, end: float, inward: int, edge: float
) -> tuple[Floats, Floats, float]:
    """Panels from an edge to the last digit of a finite end, with the density a power of the gap.

    Also returns the log of the mass that is left.
    """
    probes = np.array([edge, edge + (edge - end)])
    gaps, logs = np.abs(probes - end), law.log_density(probes)
    power = (logs[1] - logs[0]) / np.log(gaps[1] / gaps[0])
    cuts = gaps[0] / 4.0 ** np.arange(14 * (gaps[0] < 2 * _ROUNDED * abs(end)), -1, -1)
    spans = panels.between(cuts)
    weights = logs[0] + power * np.log(panels.nodes_of(spans) / gaps[0]) + panels.log_widths(spans)
    rest = logs[0] + power * np.log(cuts[0] / gaps[0]) + np.log(cuts[0] / max(power + 1, 1e-9))
    return (end + inward * spans)[::inward, ::inward], weights[::inward, ::inward], float(rest)
