"""Q itself: `explore` against nested sampling and tempered SMC, and a law against SciPy's `expect`.

A sampler's cost is its seconds times the mean squared error of its log Z, over seeds. Twice the
particles take twice as long and halve that error, so the product compares samplers of any size.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq
from sklearn.datasets import load_breast_cancer
from threadpoolctl import threadpool_limits

import normtrace as nt
from benchmarks.timing import Comparison, Reading, duration, seconds

GIBBS = nt.Alpha(1)  # KL, with N = λ log Z


@dataclass(frozen=True)
class LeastSquares:
    """The mean squared error of a linear model under a standard normal prior, down to λ = 1/n."""

    hessian: np.ndarray
    slope: np.ndarray
    constant: float
    lam: float

    @classmethod
    def of(cls, x, y):
        return cls(2 * x.T @ x / len(y), 2 * x.T @ y / len(y), y @ y / len(y), 1 / len(y))

    def loss(self, models):
        """Of one model or of many, in NumPy or in JAX, so that all samplers pay the same."""
        return ((models @ (self.hessian / 2) - self.slope) * models).sum(-1) + self.constant

    def log_z(self, lam):
        precision = np.eye(len(self.slope)) + self.hessian / lam
        shift = self.slope @ np.linalg.solve(precision, self.slope) / lam**2
        return (shift - np.linalg.slogdet(precision)[1]) / 2 - self.constant / lam

    def explore(self, seed):
        return nt.explore(
            self.loss, stats.norm(0 * self.slope), self.lam, seed=seed, progress=False
        )


def breast_cancer(features: int) -> LeastSquares:
    x, labels = load_breast_cancer(return_X_y=True)
    return LeastSquares.of(stats.zscore(x[:, :features]), 2.0 * labels - 1)


def _ours(problem: LeastSquares, seed: int) -> float:
    return nt.solve(problem.explore(seed), GIBBS, problem.lam).normalization / problem.lam


def _dynesty(problem: LeastSquares, seed: int) -> float:
    """With its defaults."""
    from dynesty import NestedSampler

    sampler = NestedSampler(
        lambda model: -problem.loss(model) / problem.lam,
        special.ndtri,
        len(problem.slope),
        rstate=np.random.default_rng(seed),
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1]


def _blackjax(problem: LeastSquares, moves: int, leapfrogs: int) -> Callable[[int], float]:
    """Adaptive tempering with HMC, compiled whole. Each stage takes its mass matrix from the
    particles' covariance, which lets one step size serve them all."""
    import blackjax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    dimension, count = len(problem.slope), 2048

    def stage(carry):
        key, state, log_z = carry
        key, own = jax.random.split(key)
        parameters = {
            "step_size": 1.0 / dimension**0.25,
            "inverse_mass_matrix": jnp.cov(state.particles.T),
            "num_integration_steps": leapfrogs,
        }
        sampler = blackjax.adaptive_tempered_smc(
            lambda model: -model @ model / 2,
            lambda model: -problem.loss(model) / problem.lam,
            blackjax.hmc.build_kernel(),
            blackjax.hmc.init,
            blackjax.smc.extend_params(parameters),
            blackjax.smc.resampling.systematic,
            target_ess=0.7,
            num_mcmc_steps=moves,
        )
        state, info = sampler.step(own, state)
        return key, state, log_z + info.log_likelihood_increment

    @jax.jit
    def run(key):
        key, own = jax.random.split(key)
        state = blackjax.smc.tempered.init(jax.random.normal(own, (count, dimension)))
        start = key, state, 0.0
        return jax.lax.while_loop(lambda carry: carry[1].tempering_param < 1, stage, start)[2]

    run(jax.random.key(0)).block_until_ready()  # compiling is not counted
    return lambda seed: float(run(jax.random.key(seed)))


def _cost(problem: LeastSquares, log_z: Callable[[int], float], seeds: int) -> tuple[float, str]:
    times, misses, exact = [], [], problem.log_z(problem.lam)
    with threadpool_limits(1, "blas"):  # on such small matrices, its threads only add noise
        for seed in range(seeds):
            start = time.perf_counter()
            misses.append(log_z(seed) - exact)
            times.append(time.perf_counter() - start)
    taken, square = float(np.median(times)), float(np.mean(np.square(misses)))
    return taken * square, f"{duration(taken)} for ±{square**0.5:.3f}, {seeds} seeds"


def against_dynesty(dimension: int, seeds: int) -> Iterator[Comparison]:
    problem = breast_cancer(dimension)
    ours, own = _cost(problem, partial(_ours, problem), 30)
    theirs, their = _cost(problem, partial(_dynesty, problem), seeds)
    work = f"`explore`, {dimension} parameters, seconds × MSE ({own})"
    yield Comparison(work, f"dynesty ({their})", ours, theirs, 50, 200)


def against_blackjax(dimension: int, seeds: int) -> Iterator[Comparison]:
    problem = breast_cancer(dimension)
    ours, own = _cost(problem, partial(_ours, problem), 30)
    tunings = [(1, 3), (2, 3), (3, 3)]  # moves a stage, and leapfrog steps a move
    theirs, their = min(_cost(problem, _blackjax(problem, *tuning), seeds) for tuning in tunings)
    work = f"`explore`, {dimension} parameters, seconds × MSE ({own})"
    yield Comparison(work, f"blackjax, best of 3 tunings ({their})", ours, theirs, 1, 2)


def in_many_dimensions(dimension: int = 100, seeds: int = 3) -> Iterator[Reading]:
    rng = np.random.default_rng(1)
    mixing = np.eye(dimension) + rng.normal(size=(dimension, dimension)) / dimension**0.5
    x = rng.normal(size=(1000, dimension)) @ mixing
    problem = LeastSquares.of(x, x @ rng.normal(0, 0.3, dimension) + rng.normal(size=1000))
    lams, misses, start = np.geomspace(problem.lam, 10, 30), [], time.perf_counter()
    for seed in range(seeds):
        data = problem.explore(seed)
        found = nt.solve(data, GIBBS, lams).normalization / lams
        misses.append(np.abs(found - [*map(problem.log_z, lams)]).max())
    taken = duration((time.perf_counter() - start) / seeds)
    yield Reading(
        f"`explore`, {dimension} parameters: the worst log Z for λ from 10 to 1/n, {seeds} seeds",
        f"off by {max(misses):.2f}; {taken}, {data.evaluations:,} evaluations, "
        f"{data.nbytes / 1e6:.0f} MB",
    )


def _by_scipy(distribution, density, lams):
    def excess(beta, lam):
        return distribution.expect(lambda x: density(-(beta + x) / lam)) - 1

    return [brentq(excess, -distribution.mean() - lam - 1, 0.0, (lam,), 1e-10) for lam in lams]


def against_scipy() -> Iterator[Comparison]:
    distribution, lams = stats.chi2(5), np.geomspace(0.1, 100, 256)
    densities = {"kl": lambda t: np.exp(t - 1), "chi_squared": lambda t: max(1 + t / 2, 0.0)}
    for name, density in densities.items():

        def ours(name=name):
            return nt.trace(nt.Losses.from_distribution(distribution), name, (0.1, 100))(lams)

        start = time.perf_counter()
        theirs = _by_scipy(distribution, density, lams[::16])
        taken = 16 * (time.perf_counter() - start)
        np.testing.assert_allclose(ours()[::16], theirs, rtol=1e-3)
        work = f"`from_distribution` and a curve of 256 points, χ²₅, `{name}`"
        peer = "`expect` under `brentq`, from every 16th point"
        yield Comparison(work, peer, min(seconds(ours) for _ in range(3)), taken, 100)


def comparisons() -> Iterator[Comparison | Reading]:
    yield from against_scipy()
    for dimension, seeds in ((10, 10), (30, 4)):
        yield from against_blackjax(dimension, 30)
        yield from against_dynesty(dimension, seeds)
    yield from in_many_dimensions()
