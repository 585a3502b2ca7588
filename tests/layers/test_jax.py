"""JAX shares its formulas with PyTorch, whose tests check them against finite differences."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
from numpy.testing import assert_allclose

import normtrace as nt
from normtrace import jax as ntj
from normtrace import torch as ntt

pytestmark = pytest.mark.integration
RNG = np.random.default_rng(3)
MASK = np.array([[1, 1, 0, 1], [0, 0, 0, 0], [1, 1, 1, 1]], bool)
FUNCTIONS = {
    "posterior": lambda m, x, a, w: m.posterior(x, "jensen_shannon", a, weights=w, mask=MASK),
    "objective": lambda m, x, a, w: m.objective(x, "chi_squared", a, log_weights=w, mask=MASK),
    "entmax": lambda m, x, a, w: m.entmax(x * w, 0.7 + a, mask=MASK),
    "worst_case": lambda m, x, a, w: m.worst_case(x, "hellinger", a, weights=w, mask=MASK),
    "cvar": lambda m, x, a, w: m.cvar(x, a, weights=w, mask=MASK),
    "loss": lambda m, x, a, w: m.fenchel_young_loss(x, [3, -100, 0], "le_cam", a, weights=w),
}
EACH_FUNCTION = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@pytest.fixture
def doubles():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@EACH_FUNCTION
def test_jitted_derivatives_are_pytorchs(function, doubles):
    def scalar(module, xp, flat):
        return xp.sin(function(module, flat[:12].reshape(3, 4), flat[12:15], flat[15:])).sum()

    flat = np.concatenate([RNG.normal(size=12), [0.3, 0.4, 0.5], RNG.uniform(1, 2, 4)])
    ours, theirs = partial(scalar, ntj, jnp), partial(scalar, ntt, torch)
    found = jax.jit(
        lambda x: (ours(x), jax.grad(ours)(x), jax.jacfwd(ours)(x), jax.hessian(ours)(x))
    )(flat)
    tensor = torch.from_numpy(flat)
    gradient = torch.func.grad(theirs)(tensor)
    expected = (
        theirs(tensor),
        gradient,
        gradient,
        torch.func.jacrev(torch.func.grad(theirs))(tensor),
    )
    for own, other in zip(found, expected, strict=True):
        assert_allclose(own, other, rtol=1e-10, atol=1e-12, equal_nan=False)


def test_vmap_over_any_argument():
    losses, radii = RNG.normal(size=(5, 3)).astype(np.float32), jnp.array([0.1, 0.2, 0.3])

    def worst(losses, radius):
        return ntj.worst_case(losses, "kl", radius)

    found = jax.jit(jax.vmap(jax.vmap(jax.grad(worst), (1, None)), (None, 0)))(losses, radii)
    expected = nt.risk_bounds(losses.T, "kl", np.array(radii)[:, None], axis=1).upper
    assert_allclose(found, expected.probabilities(), rtol=1e-6)


def test_sparsemax_is_optaxs():
    def gradient(layer):
        return jax.jit(jax.value_and_grad(lambda x: jnp.sin(layer(x)).sum()))(logits)

    logits = RNG.normal(size=(300, 400)).astype(np.float32)
    ours = gradient(partial(ntj.entmax, alpha=2, axis=0))
    theirs = gradient(jax.vmap(optax.projections.projection_simplex, 1))
    assert_allclose(ours[0], theirs[0], rtol=1e-5)
    assert_allclose(ours[1], theirs[1], atol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.float32])
def test_the_dtype_is_kept(dtype, doubles):
    logits = jnp.array([-200, -201, -208, -200], dtype)
    found, gradient = ntj.entmax(logits), jax.grad(lambda x: ntj.entmax(x)[0])(logits)
    assert found.dtype == gradient.dtype == ntj.entmax_loss(logits, 0).dtype == dtype
    assert_allclose(found.astype(float), [0.48124, 0.03752, 0, 0.48124], rtol=4e-3)


def test_no_nan_is_made_along_the_way():
    logits = jnp.array([[0, 1, -jnp.inf], [-jnp.inf] * 3])
    with jax.debug_nans():
        gradients = jax.grad(lambda x, a: ntj.entmax(x, a)[:, 0].sum(), (0, 1))(logits, 1.0)
    assert not gradients[0][1].any()


def test_errors_name_the_cause():
    losses = jnp.arange(3.0)
    with pytest.raises(nt.InvalidParameterError, match="lam is -1"):
        jax.grad(ntj.objective)(losses, "kl", jnp.array(-1.0))
    with pytest.raises(nt.InvalidParameterError, match="axis 1 is not one"):
        jax.jit(partial(ntj.entmax, axis=1))(losses)
    with pytest.raises(Exception, match="tail is 2"):  # JAX wraps what a callback raises
        jax.jit(ntj.cvar)(losses, 2.0).block_until_ready()
