"""A check on the particles that does not rest on them: the mass around each local minimum.

A narrow well has almost no particles until λ is small, and by then none can find it. All islands
then agree on the wrong answer. Importance sampling from the well's own curvature shows that.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from normtrace._arrays import Flags, Floats
from normtrace._prior.descent import Minima
from normtrace._prior.mixture import Mixture, half_square, log_sum
from normtrace._prior.objective import Objective
from normtrace._prior.population import ISLANDS, Population

_MOST_WELLS = 12
_DRAWS = 256
_NEGLIGIBLE = 0.03  # of P


@dataclass(frozen=True)
class Well:
    z: Floats
    loss: float
    curvatures: Floats
    axes: Floats

    def gaussian(self, lam: float) -> Mixture:
        """The Gibbs posterior, if the loss were this quadratic."""
        variances = np.maximum(
            lam / (lam + self.curvatures), 1e-14 * lam / (lam + self.curvatures[0])
        )
        mean = self.axes @ ((1 - variances) * (self.z @ self.axes))
        return Mixture.of(np.ones(1), mean[None], ((self.axes * variances) @ self.axes.T)[None])

    def holds(self, z: Floats, lam: float) -> bool:
        """Whether another minimum is this one, as far as P can tell."""
        return bool(self.curvatures @ ((z - self.z) @ self.axes) ** 2 <= lam)


def survey_wells(
    objective: Objective,
    population: Population,
    minima: Minima,
    lam: float,
    rng: np.random.Generator,
) -> tuple[list[Well], list[Well]]:
    """Those that hold some of the Gibbs posterior, and those where the particles missed some."""
    origin = float(population.last.losses.min())
    losses = np.concatenate([own.losses for own in population.generations])
    logs = population.log_weights + (origin - losses) / lam
    log_total = float(log_sum(logs))
    shares = np.exp(logs - log_total).reshape(len(population.generations), -1)
    material = [
        (own.z, row)
        for own, row in zip(population.generations, shares, strict=True)
        if row.sum() > 1e-4
    ]
    wells: list[Well] = []
    heavy, missed = [], []
    for z, loss in zip(minima.z, minima.losses, strict=True):
        if len(wells) == _MOST_WELLS or any(well.holds(z, lam) for well in wells):
            continue
        wells.append(well := _measure(objective, z, loss, minima.root))
        gaussian = well.gaussian(lam)
        draws = gaussian.colour(rng.standard_normal((_DRAWS, len(z))), np.zeros(_DRAWS, np.int64))
        with np.errstate(all="ignore"):
            ratios = (origin - objective.probe(draws)) / lam - half_square(draws)
            ratios = np.exp(np.minimum(ratios - gaussian.log_density(draws) - log_total, 100.0))
        ratios = np.where(_inside(gaussian, draws) & (ratios > 0), ratios, 0.0)
        ratios = np.minimum(ratios, np.sort(ratios)[-4])  # so that no one draw decides
        found = sum(row * _inside(gaussian, own) for own, row in material)
        islands = ISLANDS * np.reshape(found, (ISLANDS, -1)).sum(1)
        error = math.sqrt(islands.var(ddof=1) / ISLANDS + ratios.var() / _DRAWS)
        if ratios.mean() > _NEGLIGIBLE / 3:
            heavy.append(well)
        if ratios.mean() > islands.mean() + max(_NEGLIGIBLE, 4 * error):
            missed.append(well)
    return heavy, missed


def _inside(gaussian: Mixture, z: Floats) -> Flags:
    """Whether each point is in the ellipsoid that holds 90% of the Gaussian."""
    return gaussian.half_squares(z)[0] <= chdtri(z.shape[1], 0.1) / 2  # type: ignore[no-any-return]


def _measure(objective: Objective, z: Floats, loss: float, steps: Floats) -> Well:
    """The Hessian, by central differences along each pair of `steps`."""
    rows, columns = np.triu_indices(len(z))
    bends = np.empty((len(z), len(z)))
    with np.errstate(all="ignore"):
        for start in range(0, len(rows), 1024):
            i, j = rows[start : start + 1024], columns[start : start + 1024]
            offsets = steps[i] + steps[j]
            sides = objective.probe(np.concatenate([z + offsets, z - offsets])) - loss
            bends[i, j] = bends[j, i] = sides.reshape(2, -1).sum(0)
        singles, inverse = np.diag(bends) / 4, np.linalg.inv(steps)
        hessian = inverse @ (bends - singles - singles[:, None]) @ inverse.T / 2
    curvatures, axes = np.linalg.eigh(np.where(np.isfinite(hessian), hessian, 0.0))
    return Well(z, float(loss), np.maximum(curvatures, 0.0), axes)
