"""A Gaussian mixture fitted to weighted particles. It only proposes: a poor fit costs time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from normtrace._arrays import Floats, Ints

_MOST_COMPONENTS = 32


@dataclass(frozen=True)
class Mixture:
    shares: Floats
    means: Floats  # [component, d]
    covariances: Floats  # [component, d, d]
    roots: Floats  # with z = mean + u @ root for a standard normal u
    inverse_roots: Floats
    log_peaks: Floats  # of share × density, less the constant that a standard normal has too

    @classmethod
    def fit(cls, z: Floats, memberships: Floats) -> Self:
        """`memberships` is [component, particle], scaled to count effective particles."""
        counts, dimension = memberships.sum(-1), z.shape[1]
        kept = counts >= min(4.0, counts.max())
        memberships, counts = memberships[kept], counts[kept]
        means = memberships @ z / counts[:, None]
        scatters = np.empty((len(counts), dimension, dimension))
        for scatter, mean, own in zip(scatters, means, memberships, strict=True):
            members = np.flatnonzero(own > 1e-4)
            deviations = (z[members] - mean) * np.sqrt(own[members, None])
            scatter[:] = deviations.T @ deviations
        # A component with few members borrows the shape of the others, at its own size.
        pooled = scatters.sum(0) / counts.sum()
        pooled[np.diag_indices(dimension)] *= 1 + 1e-13
        pooled[np.diag_indices(dimension)] += 1e-200
        sizes = np.einsum("kij,ij->k", scatters, np.linalg.inv(pooled)) / (counts * dimension)
        borrowed = dimension * np.minimum(1.0, 2 * dimension / counts)
        scatters += (borrowed * np.maximum(sizes, 1e-6))[:, None, None] * pooled
        shares = 0.9 * counts / counts.sum() + 0.1 / len(counts)  # a faint mode may yet grow
        return cls.of(shares, means, scatters / (counts + borrowed)[:, None, None])

    @classmethod
    def of(cls, shares: Floats, means: Floats, covariances: Floats) -> Self:
        roots: Any = np.linalg.cholesky(covariances, upper=True)
        log_peaks = np.log(shares) - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(-1)
        return cls(shares, means, covariances, roots, np.linalg.inv(roots), log_peaks)

    def widened(self, z: Floats) -> "Mixture":
        """Wider along the way that it has moved from these particles.

        The next stage rests on the leading tail of this one. A fit to weighted particles is too
        light there, and the shortfall would grow from stage to stage.
        """
        memberships = self.responsibilities(z) + 1e-300
        shifts = self.means - memberships @ z / memberships.sum(1, keepdims=True)
        lengths = 2 * half_square(np.einsum("ki,kij->kj", shifts, self.inverse_roots))
        stretches = (shifts[:, :, None] * shifts[:, None]) / np.maximum(lengths, 0.25)[
            :, None, None
        ]
        return Mixture.of(self.shares, self.means, self.covariances + stretches / 2)

    def joined(self, others: list["Mixture"]) -> "Mixture":
        """With these single Gaussians, which get a third of the proposals."""
        if not others:
            return self
        shares = np.append(self.shares * 2 / 3, np.full(len(others), 1 / 3 / len(others)))
        means = np.concatenate([own.means for own in (self, *others)])
        return Mixture.of(
            shares, means, np.concatenate([own.covariances for own in (self, *others)])
        )

    def __len__(self) -> int:
        return len(self.shares)

    def half_squares(self, z: Floats) -> Floats:
        """Half the squared Mahalanobis distance, as [component, particle]."""
        pairs = zip(self.means, self.inverse_roots, strict=True)
        return np.array([half_square((z - mean) @ root) for mean, root in pairs])

    def log_density(self, z: Floats) -> Floats:
        return log_sum(self.log_peaks[:, None] - self.half_squares(z))

    def responsibilities(self, z: Floats) -> Floats:
        if len(self) == 1:
            return np.ones((1, len(z)))
        joint = self.log_peaks[:, None] - self.half_squares(z)
        return np.exp(joint - log_sum(joint))

    def whiten(self, z: Floats, components: Ints) -> Floats:
        return self._apply(self.inverse_roots, z - self.means[components], components)

    def colour(self, u: Floats, components: Ints) -> Floats:
        z = self._apply(self.roots, u, components)
        z += self.means[components] if len(self) > 1 else self.means
        return z

    def _apply(self, matrices: Floats, rows: Floats, components: Ints) -> Floats:
        if len(self) == 1:
            return rows @ matrices[0]  # type: ignore[no-any-return]
        products = np.empty_like(rows)
        for component, matrix in enumerate(matrices):
            own = np.flatnonzero(components == component)
            products[own] = rows[own] @ matrix
        return products


def half_square(rows: Floats) -> Floats:
    return 0.5 * np.einsum("ij,ij->i", rows, rows)  # type: ignore[no-any-return]


def log_sum(logs: Floats) -> Floats:
    """Over the first axis. SciPy's `logsumexp` takes several times as long."""
    largest = logs.max(0)
    return largest + np.log(np.exp(logs - largest).sum(0))  # type: ignore[no-any-return]


def refit(
    previous: Mixture | None,
    z: Floats,
    weights: Floats,
    slow_axes: Floats | None,
    rng: np.random.Generator,
) -> Mixture:
    """The previous mixture, moved to these particles, unless another clustering does better.

    Others are tried only if there are `slow_axes`, along which the last moves mixed badly. Modes
    lie apart along those, whatever the scales of the parameters.
    """
    counts = weights * (weights.sum() / (weights @ weights))
    memberships = counts[None] if previous is None else counts * previous.responsibilities(z)
    candidates = [Mixture.fit(z, memberships)]
    if slow_axes is None:
        return candidates[0]
    most = min(_MOST_COMPONENTS, counts.sum() / (2 * z.shape[1] + 8))
    now = len(candidates[0])
    for size in sorted({1, 2, now + 1, 2 * now, int(rng.integers(2, _MOST_COMPONENTS))}):
        if size <= most:
            mixture = Mixture.fit(z, counts * _clusters(z @ slow_axes, counts, size, rng))
            for _ in range(2 * (size > 1)):
                mixture = Mixture.fit(z, counts * mixture.responsibilities(z))
            candidates.append(mixture)
    parameters = (z.shape[1] + 1) * (z.shape[1] + 2) / 2
    return max(candidates, key=lambda own: counts @ own.log_density(z) - parameters * len(own))


def _clusters(features: Floats, weights: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Weighted k-means from k-means++ seeds, as [cluster, particle] of 0 and 1."""
    features = features - features.mean(0)
    centres, gaps = np.empty((size, features.shape[1])), np.full(len(features), 1e100)
    for centre in centres:
        odds = (weights * gaps).cumsum()
        centre[:] = features[np.searchsorted(odds, rng.random() * odds[-1])]
        gaps = np.minimum(gaps, half_square(features - centre))
    for _ in range(5):
        nearest = (features @ centres.T - half_square(centres)).argmax(1)
        members = (nearest == np.arange(size)[:, None]).astype(np.float64)
        centres = (members * weights) @ features / (members @ weights + 1e-300)[:, None]
    return np.asarray(members)
