"""The caller's loss, seen from standard normal coordinates, checked and counted."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._prior.transform import Transform
from normtrace._runtime import checkpoints
from normtrace.errors import InvalidLossesError, NotExploredError

Loss = Callable[[Floats], ArrayLike]
TOO_FAR = (
    "the posterior runs further into a tail of the prior than float64 or SciPy's quantiles reach, "
    "and it may not exist: bound the loss, widen the prior or use a larger lam"
)


class Objective:
    """sign·loss, which is to be small."""

    def __init__(self, loss: Loss, transform: Transform, sign: float, budget: int) -> None:
        self._loss, self.transform, self.sign, self.budget = loss, transform, sign, budget
        self.evaluations = 0

    def __call__(self, z: Floats) -> Floats:
        models = self.transform(z)
        if not np.isfinite(models).all():
            raise NotExploredError(TOO_FAR)
        losses = self._evaluate(models)
        if not (valid := losses > -np.inf).all():
            first = int(valid.argmin())
            model = np.array2string(self.transform(z)[first], threshold=8, precision=6)
            raise InvalidLossesError(
                f"the loss is {self.sign * losses[first]} at the model {model}: return a number, "
                f"or {self.sign * np.inf:+} for a model that is ruled out"
            )
        return losses

    def require_reach(self, z: Floats) -> None:
        """Of particles. A proposal may go further, since it will be rejected."""
        if (np.abs(z) > self.transform.reach).any():
            raise NotExploredError(TOO_FAR)

    def probe(self, z: Floats) -> Floats:
        """At models that may be too far out for the prior or the loss. Those get NaN."""
        with np.errstate(all="ignore"):
            models = self.transform(z)
            sound, losses = np.isfinite(models).all(-1), np.full(len(z), np.nan)
            if sound.any():
                losses[sound] = self._evaluate(models[sound])
        return np.where(losses > -np.inf, losses, np.nan)

    def _evaluate(self, models: Floats) -> Floats:
        checkpoints.pause()
        if self.evaluations + len(models) > self.budget:
            raise NotExploredError(
                f"the budget of {self.budget:,} evaluations ran out before the models had reached "
                "lam and mixed there: give a larger budget, or a larger lam"
            )
        self.evaluations += len(models)
        losses = checks.as_losses(self._loss(models))
        if losses.shape != (len(models),):
            raise InvalidLossesError(
                f"the loss returned shape {losses.shape} for models of shape {models.shape}: it "
                f"must return one number for each row, with shape ({len(models)},)"
            )
        return self.sign * losses
