"""The layers and losses, forward and backward together, in float32."""

from collections.abc import Iterator
from functools import partial

import entmax
import jax
import numpy as np
import optax
import torch

import normtrace as nt
from benchmarks.posteriors import EXACT, entmax_peers, fastest
from benchmarks.timing import Comparison, race
from normtrace import jax as ntj
from normtrace import torch as ntt

SHAPES = ((4096, 512), (64, 32_000))
_LOSSES = {1.5: entmax.entmax15_loss, 2.0: entmax.sparsemax_loss}


def _step(function, inputs, cotangent):
    return torch.autograd.grad(function(inputs[0]), inputs, cotangent)[0]


def _compare(work, ours, peers, inputs, *goals):
    """Against the fastest of the peers, once it is seen to give the same gradient."""
    cotangent = torch.randn_like(ours(inputs[0]))
    steps = {name: partial(_step, peer, inputs, cotangent) for name, peer in peers.items()}
    own, name = partial(_step, ours, inputs, cotangent), fastest(steps)
    found, expected = own(), steps[name]()
    assert (found - expected).abs().sum() < 1e-2 * expected.abs().sum(), work
    return Comparison(work, name, *race(own, steps[name], rounds=3), *goals)


def _entmax() -> Iterator[Comparison]:
    for rows, size in SHAPES:
        logits, shape = (2 * torch.randn(rows, size)).requires_grad_(), f"{rows:,} × {size:,}"
        for alpha in (1.5, 2.0, 1.25, 3.0):
            ours, peers = partial(ntt.entmax, alpha=alpha), entmax_peers(alpha, size)
            goals = (2, 4) if alpha in EXACT else (10, 30)
            yield _compare(f"`entmax`, α = {alpha:g}, {shape}", ours, peers, [logits], *goals)

        heads = logits.detach().reshape(8, -1, size).requires_grad_()
        alphas = torch.linspace(1.1, 1.9, 8).reshape(8, 1, 1).requires_grad_()
        ours, peers = partial(ntt.entmax, alpha=alphas), entmax_peers(alphas, size)
        yield _compare(f"`entmax`, 8 learned α, {shape}", ours, peers, [heads, alphas], 10, 30)

        classes = torch.randint(size, (rows,))
        for alpha, loss in _LOSSES.items():
            ours = partial(ntt.entmax_loss, target=classes, alpha=alpha)
            peers = {
                f"`{loss.__name__}(k={k})`": partial(loss, target=classes, k=k)
                for k in (8, 32, 128)
            }
            yield _compare(f"`entmax_loss`, α = {alpha:g}, {shape}", ours, peers, [logits], 2, 4)


def _jax_sparsemax() -> Iterator[Comparison]:
    def step(layer, logits, cotangent):
        probabilities, pull = jax.vjp(layer, logits)
        return probabilities, pull(cotangent)[0]

    layers = partial(ntj.entmax, alpha=2), jax.vmap(optax.projections.projection_simplex)
    for rows, size in SHAPES:
        inputs = list(2 * jax.random.normal(jax.random.key(1), (2, rows, size)))
        ours, theirs = (partial(_wait, jax.jit(partial(step, own)), *inputs) for own in layers)
        np.testing.assert_allclose(ours()[0], theirs()[0], atol=1e-5)
        work = f"JAX `entmax`, α = 2, jitted, {rows:,} × {size:,}"
        yield Comparison(work, "optax's `projection_simplex`", *race(ours, theirs, 3), 5, 20)


def _wait(function, *inputs):
    return jax.block_until_ready(function(*inputs))


def bisected_worst_case(losses, radius):
    """P is proportional to (L − η)₊. Bisects η until χ² is within 1e-6 of the radius."""
    with torch.no_grad():
        size, high = len(losses), losses.max().item()
        low = min(losses.min().item(), losses.mean().item() - losses.std().item() / radius**0.5)
        for _ in range(60):
            middle = (low + high) / 2
            heights = (losses - middle).relu_()
            total = heights.sum().item()
            miss = size * heights.dot(heights).item() / total**2 - 1 - radius
            if abs(miss) <= 1e-6:
                break
            low, high = (middle, high) if miss < 0 else (low, middle)
    return losses.dot(heights / total)


def _worst_case() -> Iterator[Comparison]:
    for size in (256, 65_536):
        losses = torch.empty(size).exponential_().requires_grad_()
        for radius in (0.5, 2.0):
            ours = partial(ntt.worst_case, divergence="chi_squared", radius=radius)
            peers = {"a bisection in PyTorch": partial(bisected_worst_case, radius=radius)}
            yield _compare(f"`worst_case`, χ² ≤ {radius:g}, {size:,}", ours, peers, [losses], 2, 5)


def _softmax() -> Iterator[Comparison]:
    logits = 2 * torch.randn(3000, 1200)
    for dtype, goals in (("float32", (0.7, 1)), ("float64", ())):
        ours = partial(nt.posterior, logits.numpy(), "kl", 1.0, sense="max", axis=1, dtype=dtype)
        theirs = partial(torch.softmax, logits, 1)
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-5)
        work = f"`nt.posterior`, KL, forward only, 3,000 × 1,200, to {dtype}"
        yield Comparison(work, "`torch.softmax`", *race(ours, theirs), *goals)


def comparisons() -> Iterator[Comparison]:
    torch.manual_seed(1)
    for group in (_softmax, _entmax, _worst_case, _jax_sparsemax):
        yield from group()
