"""The layers behave as PyTorch's own operations do."""

import numpy as np
import pytest
import torch
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close

import normtrace as nt
from normtrace import torch as ntt

pytestmark = pytest.mark.integration
INF = torch.inf
FUNCTIONS = {
    "posterior": lambda x, a, **k: ntt.posterior(x, "hellinger", a, **k),
    "objective": lambda x, a, **k: ntt.objective(x, nt.Alpha(1.5), a, **k),
    "entmax": lambda x, a, **k: ntt.entmax(x, 1 + a, **k),
    "worst_case": lambda x, a, **k: ntt.worst_case(x, "chi_squared", a, **k),
    "cvar": ntt.cvar,
    "loss": lambda x, a, **k: ntt.fenchel_young_loss(
        x, torch.eye(x.shape[-1])[0], "le_cam", a, **k
    ),
}
EACH_FUNCTION = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scalar(function):
    return lambda *inputs, **options: function(*inputs, **options).sin().sum()


def backward(function, *inputs, **options):
    leaves = [own.detach().requires_grad_() for own in inputs]
    return torch.autograd.grad(scalar(function)(*leaves, **options), leaves)


def test_the_values_are_the_librarys():
    losses, weights = (
        torch.randn(3, 900, 2, dtype=torch.float64),
        torch.rand(900, dtype=torch.float64),
    )
    lams, ours, theirs = (
        torch.rand(3, 2),
        {"dim": 1, "weights": weights},
        {"axis": 1, "weights": weights},
    )
    solution = nt.solve(losses, "jeffreys", lams, sense="max", **theirs)
    pairs = [
        (ntt.posterior(losses, "jeffreys", lams, sense="max", **ours), solution.probabilities()),
        (ntt.objective(losses, "jeffreys", lams[:, None], sense="max", **ours), solution.objective),
        (
            ntt.worst_case(losses, "kl", 1, **ours),
            nt.risk_bounds(losses, "kl", 1, **theirs).upper.risk,
        ),
        (ntt.cvar(losses, 0.03, **ours), nt.tail_risk(losses, 0.03, **theirs).cvar),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@EACH_FUNCTION
@pytest.mark.parametrize("dims", [(1, 0), (1, None), (None, 0)], ids=str)
def test_vmap_of_grad(function, dims):
    x, a = torch.randn(2, 3, 5), torch.tensor([0.3, 0.5, 0.7])
    inputs = x if dims[0] else x[:, 0], a if dims[1] == 0 else a[0]
    each = [
        backward(function, x[:, i if dims[0] else 0], a[i if dims[1] == 0 else 0]) for i in range(3)
    ]
    found = vmap(grad(scalar(function), (0, 1)), dims)(*inputs)
    assert_close(found, tuple(map(torch.stack, zip(*each, strict=True))))


@EACH_FUNCTION
def test_every_way_to_a_hessian(function):
    own, x = scalar(lambda x: function(x, 0.45)), torch.randn(4, dtype=torch.float64)
    expected = torch.autograd.functional.hessian(own, x)
    for way in (hessian(own), jacrev(jacrev(own)), jacrev(jacfwd(own)), jacfwd(jacfwd(own))):
        assert_close(way(x), expected)


def test_it_compiles_as_one_graph():
    attention, mask = ntt.Entmax(torch.nn.Parameter(torch.tensor([1.2, 1.7]))), torch.rand(5) < 0.7
    criterion = ntt.EntmaxLoss()

    def model(x, a):
        outputs = [own(x, a, mask=mask | (torch.arange(5) == 0)) for own in FUNCTIONS.values()]
        outputs += [attention(x, mask), ntt.entmax(x), criterion(x, torch.tensor([0, -100]))]
        return sum(own.sin().sum() for own in outputs)

    inputs, compiled = (
        (torch.randn(2, 5), torch.tensor(0.45)),
        torch.compile(model, fullgraph=True, backend="aot_eager"),
    )
    assert_close(backward(compiled, *inputs), backward(model, *inputs))


def test_inductor_with_changing_shapes():
    def model(x):
        return ntt.worst_case(ntt.entmax(x, dim=0)[0], "kl", 0.1)

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for x in (torch.randn(3, 5), torch.randn(4, 7)):
        assert_close(backward(compiled, x), backward(model, x))


@EACH_FUNCTION
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_the_dtype_is_kept(function, dtype):
    x, a = torch.randn(3, 9).to(dtype), torch.tensor(0.5, dtype=torch.float64)
    assert_close(function(x, a), function(x.double(), a).to(dtype))
    with torch.autocast("cpu"):
        assert function(x, a).dtype == backward(function, x, a)[0].dtype == dtype


@EACH_FUNCTION
def test_the_device_is_kept(function):
    x = torch.empty(3, 9, device="meta")
    assert (
        function(x, torch.tensor(0.5)).device
        == backward(function, x, torch.tensor(0.5, device="meta"))[0].device
        == x.device
    )


def test_large_logits_in_half_precision():
    found = ntt.entmax(torch.tensor([-200, -201, -208, -200], dtype=torch.bfloat16))
    assert_close(found, torch.tensor([0.48124, 0.03752, 0, 0.48124]).bfloat16(), rtol=0, atol=0)


def test_a_shift_of_the_logits_costs_the_loss_no_digits():
    logits, target = torch.tensor([0.0, 1.5, 1.0]), torch.tensor(1)
    assert ntt.entmax_loss(logits + 1e6, target) == ntt.entmax_loss(logits, target)


@pytest.mark.parametrize("alpha", [0.5, 1, 1.25, 1.5, 2, 4])
@pytest.mark.parametrize("padding", [2, 500])
def test_entmax_does_not_depend_on_padding(alpha, padding):
    logits, kept = torch.tensor([1, 0.9]), torch.arange(2 + padding) < 2
    expected = torch.nn.functional.pad(ntt.entmax(logits, alpha), (0, padding))
    for filler, mask in ((-INF, None), (torch.finfo().min, None), (torch.nan, kept)):
        padded = torch.nn.functional.pad(logits, (0, padding), value=filler)
        assert_close(ntt.entmax(padded, alpha, mask=mask), expected)
        gradients = backward(ntt.entmax, padded, torch.tensor(alpha * 1.0), mask=mask)
        assert_close(
            (gradients[0][:2], gradients[1]),
            backward(ntt.entmax, logits, torch.tensor(alpha * 1.0)),
        )


@EACH_FUNCTION
def test_a_mask_is_as_if_the_samples_were_not_there(function):
    x = torch.randn(3, 6)
    assert_close(
        scalar(function)(x, 0.4, mask=torch.arange(6) < 4), scalar(function)(x[:, :4], 0.4)
    )


def test_attention_with_an_alpha_for_each_head_and_a_fully_masked_row():
    scores, alphas = torch.randn(3, 3, 4, 4), torch.tensor([1.0, 2.0, 1.3]).reshape(3, 1, 1)
    earlier = torch.ones(4, 4, dtype=torch.bool).tril(-1)  # the first query has no key
    found = ntt.entmax(scores, alphas, mask=earlier)
    for head in range(3):
        alone = ntt.entmax(scores[:, head].masked_fill(~earlier, -INF), alphas[head].item())
        assert_close(found[:, head], alone)
    of_scores, of_alphas = backward(ntt.entmax, scores, alphas, mask=earlier)
    assert not found[:, :, 0].any()
    assert not of_scores[:, :, 0].any()
    assert of_alphas.isfinite().all()


@EACH_FUNCTION
def test_nan_spreads_through_its_own_row_only(function):
    x = torch.randn(2, 4)
    x[0, 1] = torch.nan
    found, (gradient, _) = function(x, 0.4), backward(function, x, torch.tensor(0.4))
    assert found[0].isnan().all()
    assert gradient[0].isnan().any()
    assert_close(found[1], function(x[1], 0.4))
    assert gradient[1].isfinite().all()


def test_infinite_losses():
    losses = torch.tensor([[0, INF], [-INF, 1]])
    assert ntt.worst_case(losses, "chi_squared", 2.0).tolist() == [INF, 1]
    assert ntt.cvar(losses, 0.25).tolist() == [INF, 1]
    assert ntt.objective(torch.full((2,), INF), "kl", 1.0) == INF


def test_targets_that_are_masked_ignored_or_no_class():
    logits = torch.tensor([[0, -INF], [-INF, -INF], [0, 1], [0, 1]], requires_grad=True)
    losses = ntt.entmax_loss(logits, torch.tensor([1, -100, 2, -1]))
    assert_close(losses, torch.tensor([INF, 0, torch.nan, torch.nan]), equal_nan=True)
    assert not torch.autograd.grad(losses[1], logits)[0].any()


@EACH_FUNCTION
def test_many_rows_no_rows_and_whole_numbers(function):
    x, a = torch.randn(700, 400), torch.tensor([0.3, 0.6]).repeat(350)
    assert_close(function(x, a)[-3:], function(x[-3:], a[-3:]))
    assert len(function(x[:0], 0.5)) == 0
    assert_close(function(torch.arange(4), 0.5), function(torch.arange(4.0), 0.5))


def test_a_module_learns_alpha_through_one():
    logits = torch.randn(50, 6)
    target, layer = ntt.entmax(logits, 0.8), ntt.Entmax(torch.nn.Parameter(torch.tensor(1.3)))
    optimizer = torch.optim.Rprop(layer.parameters())
    for _ in range(60):
        optimizer.zero_grad()
        (layer(logits) - target).square().sum().backward()
        optimizer.step()
    assert layer.state_dict()["alpha"] == pytest.approx(0.8, abs=1e-3)
    assert ntt.CVaR(torch.tensor(0.1)).double().state_dict()["tail"].dtype == torch.float64


X = torch.zeros(2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ntt.entmax(X, 0), "alpha is 0: it must be above 0"),
        (lambda: ntt.entmax(X, torch.tensor([1.0, -1.0])), "alpha at index 1 is -1"),
        (lambda: ntt.entmax(X, torch.ones(3)), r"one for each row in the shape \(2,\)"),
        (lambda: ntt.entmax(X, dim=2), "dim 2 is not one"),
        (lambda: ntt.entmax(X, mask=X), "mask must be boolean"),
        (lambda: ntt.entmax(X, mask=X.T > 0), r"mask has shape \(3, 2\)"),
        (lambda: ntt.entmax(X[:, :0]), "empty"),
        (lambda: ntt.entmax(torch.zeros(5000), 90), "lower alpha"),
        (lambda: ntt.entmax_loss(X, X, torch.tensor(1.5)), "one plain number"),
        (lambda: ntt.posterior(X, "kl", torch.tensor(torch.nan)), "lam is nan"),
        (lambda: ntt.posterior(X, "softmax", 1), "unknown divergence"),
        (lambda: ntt.posterior(X, "kl", 1, sense="up"), "sense must be"),
        (lambda: ntt.cvar(torch.tensor([-INF, 1]), 0.75), "leave it out with mask"),
        (lambda: ntt.cvar(X, 5), "tail is 5"),
        (lambda: ntt.cvar(X, 0.5, weights=-torch.ones(3)), "a weight is negative"),
        (lambda: ntt.cvar(X, 0.5, weights=X, log_weights=X), "not both"),
        (lambda: ntt.worst_case(X, "kl", -1), "radius is -1"),
        (lambda: ntt.fenchel_young_loss(X, torch.tensor([0]), "kl"), r"in the shape \(2,\)"),
        (lambda: ntt.fenchel_young_loss(X, torch.tensor([0, 1]), "reverse_kl"), "smoothed labels"),
        (lambda: ntt.fenchel_young_loss(X, torch.tensor([0.0, 1.0]), "kl"), "target"),
        (lambda: ntt.EntmaxLoss(reduction="avg"), "reduction must be"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(nt.InputError, match=message):
        call()


def test_weights_beyond_float32_keep_their_ratios():
    losses, weights = torch.tensor([1.0, 3.0]), torch.tensor([1.0, 3.0], dtype=torch.float64)
    for given in ({"weights": weights * 1e-60}, {"log_weights": weights.log() - 1e7}):
        assert_close(ntt.cvar(losses, 1.0, **given), torch.tensor(2.5))


def test_class_numbers_in_other_dtypes():
    logits, classes = torch.linspace(0, 1, 600).view(2, 300), torch.tensor([156, 200])
    expected = torch.nn.functional.cross_entropy(logits, classes)
    assert_close(ntt.EntmaxLoss(1)(logits, classes.to(torch.uint8)), expected)
    assert ntt.entmax_loss(torch.eye(3), torch.tensor([0.0, 2.0, 1.0])).isnan().all()


@pytest.mark.parametrize("target", [torch.tensor([0, 1]), torch.eye(2)])
def test_a_fully_masked_row_has_no_loss(target):
    logits, mask = torch.zeros(2, 2, requires_grad=True), torch.tensor([[True], [False]])
    losses = ntt.fenchel_young_loss(logits, target, "kl", mask=mask)
    assert_close(losses, torch.tensor([2.0, 1.0]).log())
    losses.sum().backward()
    assert_close(logits.grad, torch.tensor([[-0.5, 0.5], [0, 0]]))
