"""A prior on models as a `Losses`, and its file."""

from __future__ import annotations

import os
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from normtrace._arrays import Floats
from normtrace._data.stand_in import StandIn
from normtrace._generators.generator import Generator
from normtrace._prior import pole
from normtrace._prior.annealing import Findings
from normtrace._prior.explored_problem import ExploredGibbs, ExploredSketch, Sample
from normtrace._prior.rule import SHALLOW
from normtrace._solve.problem import Problem
from normtrace.errors import InvalidLossesError

_VERSION = 1


class Exploration(StandIn):
    """What `nt.explore` returns: a `Losses` that keeps its models and knows how far it reaches.

    Its `values` are the losses of `models`, and its `log_weights` their shares of the prior.

    Example:
        >>> from scipy import stats
        >>> data = nt.explore(lambda models: models[:, 0] ** 2, stats.norm(), lam=0.1, seed=0)
        >>> data.lam, data.models.shape == (len(data), 1)
        (0.1, True)
    """

    def __init__(self, findings: Findings) -> None:
        findings.models.setflags(write=False)
        self._findings = findings
        self._weighted: dict[tuple[bool, float], Sample] = {}
        sense: Any = "min" if findings.sign > 0 else "max"
        super().__init__(findings.losses, log_weights=findings.log_weights, copy=False, sense=sense)

    @property
    def models(self) -> Floats:
        """The models, as [n, d]. The last is the best that was found, and has no weight."""
        return self._findings.models

    @property
    def lam(self) -> float:
        """The least λ that it answers for."""
        return self._findings.lam

    @property
    def evaluations(self) -> int:
        """How many models the loss was called on."""
        return self._findings.evaluations

    @property
    def nbytes(self) -> int:
        """The memory held now, with the models."""
        parts = sum(sample.losses.nbytes for sample in self._weighted.copy().values())
        return super().nbytes + parts + self.models.nbytes + self._findings.islands.nbytes

    def __repr__(self) -> str:
        count, dimension = self.models.shape
        return f"<Exploration: {count:,} models of {dimension} parameters, for λ ≥ {self.lam:g}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a NumPy archive that `Exploration.load` opens, in this release or a later one.

        Args:
            path: The file, which by custom ends in `.npz`. It is replaced only once all is written.

        Raises:
            OSError: If it cannot be written.

        Example:
            >>> import tempfile
            >>> from scipy import stats
            >>> data = nt.explore(lambda models: models[:, 0] ** 2, stats.norm(), lam=1, seed=0)
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     data.save(f"{folder}/run.npz")
            ...     nt.Exploration.load(f"{folder}/run.npz").id == data.id
            True
        """
        draft = Path(f"{os.fspath(path)}.{os.getpid()}.part")
        try:
            with draft.open("wb") as file:
                np.savez(file, normtrace_exploration=_VERSION, **vars(self._findings))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Exploration:
        """Opens what `save` wrote. It needs neither the loss nor the prior, and runs no code.

        Args:
            path: The file.

        Returns:
            An exploration that gives the same answers as the one that was saved.

        Raises:
            InvalidLossesError: If the file is damaged, of another kind, or from a later release.
            OSError: If it cannot be read.

        Example:
            >>> import tempfile
            >>> from scipy import stats
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     nt.explore(lambda m: m[:, 0] ** 2, stats.norm(), 0.5).save(f"{folder}/run.npz")
            ...     nt.Exploration.load(f"{folder}/run.npz").lam
            0.5
        """
        with Path(path).open("rb") as file:
            try:
                archive = np.lib.npyio.NpzFile(file)
                version = int(archive["normtrace_exploration"])
                names = [field.name for field in fields(Findings)] * (version == _VERSION)
                arrays: dict[str, Any] = {name: archive[name] for name in names}
            except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as cause:
                raise InvalidLossesError(
                    f"{path} is damaged, or is not a file that Exploration.save wrote: {cause}"
                ) from None
        if version != _VERSION:
            raise InvalidLossesError(f"{path} has version {version}: upgrade normtrace to open it")
        numbers = {name: own.item() for name, own in arrays.items() if not own.ndim}
        return cls(Findings(**arrays | numbers))

    def problem(self, generator: Generator, sign: float) -> Problem:
        """For the solver."""
        findings = self._findings
        needs_logs = generator.is_kl and self.statistics.underflows
        signed = findings.sign * findings.losses
        has_atom = generator.pole < np.inf and signed[-1] < signed[:-1].min()
        key = needs_logs, pole.atom_log_weight(generator) if has_atom else -np.inf
        if key not in self._weighted:
            logs = findings.log_weights
            logs = np.where(needs_logs | (logs > -SHALLOW), logs, -np.inf)
            logs[-1] = key[1]
            self._weighted[key] = Sample.of(findings, logs)
        kind = ExploredGibbs if needs_logs and sign == findings.sign else ExploredSketch
        return kind(self, findings, self._weighted[key], generator, sign)
