"""The derivative formulas, against finite differences and PyTorch's own operations."""

from functools import partial

import entmax
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import normtrace as nt
from normtrace import torch as ntt

pytestmark = pytest.mark.integration
NAMED = [name for name in nt.DIVERGENCES if name != "alpha"]
EACH_GENERATOR = pytest.mark.parametrize("divergence", [*NAMED, *map(nt.Alpha, (1.3, 3))], ids=str)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def uniform(low, high, *shape):
    return torch.empty(shape, dtype=torch.float64).uniform_(low, high).requires_grad_()


def check(function, *inputs):
    """First derivatives in both modes, and second ones."""
    tolerances = {"atol": 1e-7, "rtol": 1e-6}
    assert gradcheck(function, inputs, check_forward_ad=True, **tolerances)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True, **tolerances)


def gradient(function, *inputs):
    output = function(*inputs)
    cotangent = torch.arange(output.numel()).cos().reshape(output.shape).to(output)
    return torch.autograd.grad(output, inputs, cotangent)


@EACH_GENERATOR
@pytest.mark.parametrize(
    "function",
    [ntt.posterior, ntt.objective, partial(ntt.objective, sense="max"), ntt.worst_case],
    ids=["posterior", "objective", "objective-max", "worst_case"],
)
def test_in_the_losses_the_parameter_and_the_weights(function, divergence):
    def weighted(losses, parameter, weights):
        return function(losses, divergence, parameter, weights=weights)

    check(weighted, normal(2, 4), uniform(0.2, 0.4, 2), uniform(0.5, 2, 4))


@EACH_GENERATOR
def test_without_weights_and_on_another_axis(divergence):
    check(lambda x, lam: ntt.posterior(x, divergence, lam, 0), normal(4, 2), uniform(0.2, 0.4))


@pytest.mark.parametrize("function", [ntt.posterior, ntt.objective, ntt.worst_case])
@pytest.mark.parametrize("divergence", ["kl", "reverse_kl", "le_cam"])
def test_with_masks(function, divergence):
    mask = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], dtype=torch.bool)

    def masked(losses, parameter, logs):
        losses = losses.masked_fill(~mask, torch.nan)
        return function(losses, divergence, parameter, log_weights=logs, mask=mask)

    check(masked, normal(3, 4), uniform(0.2, 0.4), normal(3, 4))


@pytest.mark.parametrize("radius", [0.0, 50.0], ids=["the mean", "the maximum"])
def test_the_ends_of_the_radius(radius):
    losses, weights = normal(5), uniform(0.5, 2, 5)
    check(lambda x, w: ntt.worst_case(x, "chi_squared", radius, weights=w), losses, weights)


def test_cvar():
    inputs = normal(2, 7), uniform(0.2, 0.6, 2), uniform(0.5, 2, 2, 7)
    check(lambda losses, tail, weights: ntt.cvar(losses, tail, weights=weights), *inputs)
    check(ntt.cvar, *inputs[:2])


@pytest.mark.parametrize("alpha", [0.3, 1, 1.01, 1.25, 1.5, 2, 3])
def test_entmax(alpha):
    mask = torch.tensor([[1, 1, 0, 1, 1], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]], dtype=torch.bool)
    logits = normal(3, 5)
    check(partial(ntt.entmax, alpha=alpha, mask=mask), logits)
    check(partial(ntt.entmax, mask=mask), logits, uniform(alpha, alpha, 3, 1))


@pytest.mark.parametrize("alpha", [1 - 1e-4, 1, 1 + 1e-7, 1.05, 1.6])
def test_the_gradient_in_alpha_keeps_its_digits_in_float32(alpha):
    inputs = normal(8, 50).float(), uniform(alpha, alpha).float()
    exact = gradient(ntt.entmax, *(own.double() for own in inputs))
    assert_close(gradient(ntt.entmax, *inputs), exact, rtol=2e-5, atol=1e-6, check_dtype=False)


@EACH_GENERATOR
def test_fenchel_young(divergence):
    def loss(logits, scores, lam, weights):
        return ntt.fenchel_young_loss(logits, scores.softmax(-1), divergence, lam, weights=weights)

    logits, scores, lam, weights = normal(2, 3), normal(2, 3), uniform(1, 2), uniform(1, 2, 3)
    check(loss, logits, scores, lam, weights)
    posterior = ntt.posterior(logits, divergence, lam, weights=weights, sense="max")
    (found,) = torch.autograd.grad(loss(logits, scores, lam, weights).sum(), logits)
    assert_close(found, posterior - scores.softmax(-1))
    at_best = ntt.fenchel_young_loss(logits, posterior, divergence, lam, weights=weights)
    assert_close(at_best, torch.zeros_like(at_best), rtol=0, atol=1e-14)


@pytest.mark.parametrize("divergence", ["kl", "hellinger", "jensen_shannon", "le_cam"])
def test_a_class_is_its_one_hot_target(divergence):
    def loss(target, logits, lam, weights):
        return ntt.fenchel_young_loss(logits, target, divergence, lam, weights=weights)

    classes, inputs = torch.tensor([2, 0]), (normal(2, 3), uniform(1, 2, 2), uniform(1, 2, 3))
    by_class, by_row = partial(loss, classes), partial(loss, torch.eye(3)[classes])
    assert_close(by_class(*inputs), by_row(*inputs))
    assert_close(gradient(by_class, *inputs), gradient(by_row, *inputs))


def test_kl_is_cross_entropy():
    logits, classes = normal(4, 6, 3), torch.randint(5, (4, 3))
    classes[0] = -100
    masked = logits.index_fill(1, torch.tensor(5), -torch.inf)
    for reduction in ("none", "mean", "sum"):
        ours = partial(ntt.FenchelYoungLoss("kl", dim=1, reduction=reduction), target=classes)
        theirs = partial(cross_entropy, target=classes, reduction=reduction)
        assert_close(ours(masked), theirs(masked), rtol=1e-13, atol=1e-14)
        assert_close(gradient(ours, masked), gradient(theirs, masked), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize(
    ("alpha", "layer", "loss"),
    [(1.5, entmax.entmax15, entmax.entmax15_loss), (2, entmax.sparsemax, entmax.sparsemax_loss)],
)
def test_against_the_entmax_package(alpha, layer, loss):
    logits, classes = normal(20, 300), torch.randint(300, (20,))
    pairs = [
        (partial(ntt.entmax, alpha=alpha), layer),
        (partial(ntt.entmax_loss, target=classes, alpha=alpha), partial(loss, target=classes)),
    ]
    for ours, theirs in pairs:
        assert_close(ours(logits), theirs(logits), rtol=1e-12, atol=1e-13)
        assert_close(gradient(ours, logits), gradient(theirs, logits), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("alpha", [1.5, 2, 3, torch.tensor(1.4)], ids=str)
def test_sparse_batches_agree_with_their_rows(alpha):
    """Only the batch is large enough to be reduced to its support."""

    def twice(function, *inputs):
        first = torch.autograd.grad(function(*inputs).sin().sum(), inputs, create_graph=True)
        return first, torch.autograd.grad(first[0].square().sum(), inputs)

    def by_rows(function):
        return lambda logits, *rest: torch.stack([function(own, *rest) for own in logits])

    logits = 3 * normal(3, 2, 25_000)
    logits[0, 0] = -torch.inf
    soft_maximum = partial(ntt.objective, divergence=nt.Alpha(float(alpha)), sense="max")
    lam = torch.tensor(25_000 ** (1 - float(alpha)), dtype=torch.float64, requires_grad=True)
    cases = [(lambda x, lam: soft_maximum(x, lam=lam), logits[1:].repeat(2, 1, 1), lam)]
    if isinstance(alpha, torch.Tensor):
        cases.append((ntt.entmax, logits, alpha.double().requires_grad_()))
    else:
        cases.append((partial(ntt.entmax, alpha=alpha), logits))
    for function, *inputs in cases:
        assert_close(function(*inputs), by_rows(function)(*inputs), rtol=1e-12, atol=1e-15)
        assert_close(twice(function, *inputs), twice(by_rows(function), *inputs))


@pytest.mark.parametrize("size", [1, 2, 30, 5000])
def test_the_closed_form_for_chi_squared_agrees_with_the_search(size):
    draws = normal(size).detach()
    for losses in (draws, draws.round(), (3 * draws).exp(), 1e6 + draws, 1e-150 * draws, 0 * draws):
        for radius in (0, 1e-12, 0.1, 0.999, 1, 20, 1e4):
            inputs = losses.requires_grad_(), uniform(radius, radius)
            found = ntt.worst_case(inputs[0], "chi_squared", inputs[1])
            of_losses, of_radius = torch.autograd.grad(found, inputs)
            upper = nt.risk_bounds(losses.detach(), "chi_squared", radius).upper
            assert found.item() == pytest.approx(
                upper.risk, rel=1e-12, abs=1e-14 * losses.abs().max().item()
            )
            assert_close(of_losses.numpy(), upper.probabilities(), rtol=1e-9, atol=1e-12)
            if radius != 1:  # a kink, for two samples
                assert of_radius.item() == pytest.approx(upper.lam, rel=1e-8, abs=0)


def test_near_a_pole_float32_keeps_the_small_gradients():
    layer, losses = partial(ntt.posterior, divergence="reverse_kl", lam=1e-3), normal(1000).float()
    exact = gradient(layer, losses.double())[0]
    assert_close(
        gradient(layer, losses)[0].double(), exact, rtol=0, atol=1e-5 * exact.abs().max().item()
    )


def test_weights_that_underflow():
    def ours(losses, logs):
        return ntt.objective(losses, "kl", 1.0, log_weights=logs)

    def theirs(losses, logs):
        return -(logs.log_softmax(0) - losses).logsumexp(0)

    inputs = normal(2) + torch.tensor([800, 0]), normal(2) - torch.tensor([0, 800])
    assert_close(gradient(ours, *inputs), gradient(theirs, *inputs))


def test_a_large_batch_has_the_gradients_of_a_small_one():
    def worst(copies, losses, radius, weights):
        return ntt.worst_case(
            losses.repeat(copies), "chi_squared", radius, weights=weights.repeat(copies)
        )

    inputs = normal(50), uniform(2, 3), uniform(1, 2, 50)
    assert_close(gradient(partial(worst, 1000), *inputs), gradient(partial(worst, 1), *inputs))
