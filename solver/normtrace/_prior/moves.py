"""Metropolis moves that keep a stage's distribution, repeated until the particles have mixed.

A proposal is a Crank–Nicolson step in the whitened coordinates of one component of a mixture, and
it may land in another. It is reversible for the mixture, so it needs no gradient, and where the
mixture fits well a full step is an independent draw.
"""

import math

import numpy as np

from normtrace._arrays import Floats
from normtrace._prior.mixture import Mixture, half_square, log_sum, refit
from normtrace._prior.objective import Objective
from normtrace._prior.stages import Stage

_ACCEPTANCE = 0.3
# Each component also proposes at other scales, for a sharp centre or heavy tails. Times 1/√d.
_LOG_SCALES, _SCALE_SHARES = np.array([1.0, 0.0, -1.3, -3.0]), np.array([0.08, 0.76, 0.12, 0.04])
_LOSS_MEMORY, _MODEL_MEMORY = 0.15, 0.3  # the correlations with the start that count as mixed
_SLOW = 8  # moves, past which another mixture is looked for
# Modes that mirror each other need not mix, so the models get only so many times the moves that
# their losses needed.
_PATIENCE = 10
_MOST_MOVES = 1000
_DRIFT = 8.0  # standard errors by which the mean loss may fall while the particles move


class PhaseTransition(Exception):
    """The particles of a Gibbs posterior fell to losses that the stage before had not reached."""


class Stuck(Exception):
    """The particles' losses do not forget where they started."""


class Mover:
    """Moves one half of the particles. It learns only from the other half, which shares no
    ancestor with it: a proposal fitted to the particles that it moves biases log Z."""

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        self._objective, self._rng, self._steps = objective, rng, [1.0, 1.0]
        self._slow_axes: Floats | None = None
        self._fit: Mixture | None = None

    def learn(self, z: Floats, weights: Floats) -> Mixture:
        """A mixture to propose from, fitted to the other half."""
        self._fit = refit(self._fit, z, weights, self._slow_axes, self._rng)
        return self._fit.widened(z)

    def mix(self, z: Floats, losses: Floats, stage: Stage, mixture: Mixture) -> None:
        """In place."""
        chain = _Chain(z, losses, stage, mixture, self._objective, self._rng)
        memory, moves, needed = _Memory(z, losses), 0, 0
        while not needed or moves < _PATIENCE * max(needed, _SLOW):
            moves += self._move(chain, 1 + moves // 4, moves)
            self._objective.require_reach(z)
            if stage.level == -np.inf and memory.fall(losses) > _DRIFT:
                raise PhaseTransition
            if memory.of_losses(losses) <= _LOSS_MEMORY:
                needed = needed or moves
                if memory.of_models(z)[0][-1] <= _MODEL_MEMORY + memory.noise:
                    break
            elif moves > _MOST_MOVES and not needed:
                raise Stuck
        # Where the proposals fit badly, a little memory outlasts the rest, and biases log Z.
        if needed > _SLOW + z.shape[1] / 4:
            self._move(chain, 2 * needed - moves, moves)
        self._slow_axes = None
        if moves > _SLOW:
            correlations, axes = memory.of_models(z)
            self._slow_axes = axes * np.maximum(correlations / correlations[-1], 0.0) ** 2

    def _move(self, chain: "_Chain", count: int, done: int) -> int:
        """Dense and sparse steps take turns, and each kind adapts its own length."""
        for move in range(done, done + count):
            kind = move % 2
            accepted = chain.move(self._steps[kind], sparse=bool(kind))
            self._steps[kind] = min(1.0, self._steps[kind] * math.exp(accepted - _ACCEPTANCE))
        return count


class _Chain:
    def __init__(
        self,
        z: Floats,
        losses: Floats,
        stage: Stage,
        mixture: Mixture,
        objective: Objective,
        rng: np.random.Generator,
    ) -> None:
        self._z, self._losses, self._stage = z, losses, stage
        self._mixture, self._objective, self._rng = mixture, objective, rng
        dimension = z.shape[1]
        self._scales = np.exp(_LOG_SCALES / math.sqrt(dimension + 1))
        self._log_scale_peaks = np.log(_SCALE_SHARES) - dimension * np.log(self._scales)
        self._shares = np.outer(_SCALE_SHARES, mixture.shares).reshape(-1).cumsum()[:-1]
        # A particle's label is its scale and its component. It keeps them as part of its state.
        joint = self._log_joint(mixture.half_squares(z))
        total = log_sum(joint)
        self._labels = (np.exp(joint - total).cumsum(0)[:-1] < rng.random(len(z))).sum(0)
        scales, components = np.divmod(self._labels, len(mixture))
        self._u = mixture.whiten(z, components) / self._scales[scales, None]
        self._log_ratios = stage.log_tilt(losses) - half_square(z) - total

    def _log_joint(self, half_squares: Floats) -> Floats:
        """Of each label and particle."""
        peaks = self._log_scale_peaks[:, None] + self._mixture.log_peaks
        joint = peaks[:, :, None] - half_squares / self._scales[:, None, None] ** 2
        return joint.reshape(peaks.size, -1)  # type: ignore[no-any-return]

    def move(self, step: float, sparse: bool) -> float:
        """Moves each particle once. Returns the share accepted, of the steps of this length.

        A `sparse` step is as long, but redraws a few coordinates and keeps the others. That gets
        past walls and between modes which lie along the axes.
        """
        rng, count, mixture = self._rng, len(self._z), self._mixture
        # Some steps are full, to cross gaps, and some short, to free particles in the tails.
        kinds, chances, picks = rng.random((3, count))
        steps = np.where(kinds < 0.1, 1.0, step * np.minimum(1.0, (10 * (1 - kinds)) ** 2))
        jumps = chances < 0.3 + 0.5 * step**2
        labels = np.where(jumps, np.searchsorted(self._shares, picks), self._labels)
        u = rng.standard_normal(self._u.shape)
        if sparse and step < 1:
            np.copyto(u, self._u, where=rng.random(u.shape, np.float32) >= steps[:, None] ** 2)
        else:
            short = np.flatnonzero(steps < 1) if step == 1 else slice(None)
            lengths = steps[short, None]
            u[short] = lengths * u[short] + np.sqrt(1 - lengths**2) * self._u[short]
        scales, components = np.divmod(labels, len(mixture))
        whitened = u * self._scales[scales, None]
        z = mixture.colour(whitened, components)
        losses = self._objective(z)
        squares = mixture.half_squares(z) if len(mixture) > 1 else half_square(whitened)[None]
        log_ratios = self._stage.log_tilt(losses) - half_square(z)
        log_ratios -= log_sum(self._log_joint(squares))
        accepted = self._log_ratios - log_ratios < rng.standard_exponential(count)
        moved = np.flatnonzero(accepted)
        self._z[moved], self._u[moved], self._losses[moved] = z[moved], u[moved], losses[moved]
        self._labels[moved], self._log_ratios[moved] = labels[moved], log_ratios[moved]
        return float(accepted[(kinds >= 0.1) & (kinds < 0.9) & ~jumps].mean())


class _Memory:
    """How much the particles still remember of where they started."""

    def __init__(self, z: Floats, losses: Floats) -> None:
        self._losses, self._standardized = losses.copy(), _standardized(losses)
        self._whole = Mixture.fit(z, np.ones((1, len(z))))
        self._start = (z - self._whole.means) @ self._whole.inverse_roots[0]
        self.noise = math.sqrt(2 * z.shape[1] / len(z))  # the largest correlation that chance gives

    def of_losses(self, losses: Floats) -> float:
        return float((self._standardized * _standardized(losses)).sum(1).max())

    def fall(self, losses: Floats) -> float:
        """Of the mean loss, in standard errors. In equilibrium there is none."""
        falls = self._losses - losses
        falls /= np.abs(falls).max() or 1.0
        return float(falls.sum() / math.sqrt(falls @ falls or 1.0))

    def of_models(self, z: Floats) -> tuple[Floats, Floats]:
        """The autocorrelations of the linear functions of z, rising, and those functions."""
        whiten = self._whole.inverse_roots[0]
        lagged = self._start.T @ (z - self._whole.means) @ whiten
        correlations, axes = np.linalg.eigh((lagged + lagged.T) / (2 * len(z)))
        return correlations, whiten @ axes


def _standardized(losses: Floats) -> Floats:
    """Two rows, each centred and of length 1 unless it is constant: the bulk, and the least losses.

    The next stages rest on the least, which can be stuck while the bulk mixes. The largest are on
    their way out, so they are capped.
    """
    ranks = [len(losses) * 9 // 10, len(losses) // 25]
    rows = np.minimum(losses, np.partition(losses, ranks)[ranks, None]) - losses.min()
    rows /= np.maximum(rows.max(1, keepdims=True), 1e-300)
    rows -= rows.mean(1, keepdims=True)
    return rows / np.maximum(np.sqrt(2 * half_square(rows)), 1e-300)[:, None]  # type: ignore[no-any-return]
