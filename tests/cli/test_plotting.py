import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import special, stats

import normtrace as nt
from normtrace.figure import FIGURE
from normtrace.plotting import plot

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error")


def test_each_panel_draws_its_field_against_log_lambda():
    curve = nt.trace([0, 1, 3], "hellinger")
    figure = curve.plot()
    assert pyplot.fignum_exists(figure.number)
    pyplot.close(figure)
    points = curve.at(curve.grid())
    for panel, axes in zip(FIGURE.panels, figure.axes, strict=True):
        (line,) = axes.lines
        assert (axes.get_title("left"), axes.get_xscale()) == (panel.title, "log")
        np.testing.assert_array_equal(line.get_data(), [points.lam, getattr(points, panel.field)])


def test_curves_are_overlaid_and_lambda_star_is_marked(tmp_path):
    curves = [nt.trace([0, 1, 2], name, (0.01, 100)) for name in ("kl", "chi_squared")]
    figure = plot(*curves, path=tmp_path / "out.svg")
    assert [text.get_text() for text in figure.legends[0].texts][:2] == ["kl", "chi_squared"]
    for axes in figure.axes:
        assert axes.lines[-1].get_xdata() == pytest.approx([0.5, 0.5])
        assert [text.get_text() for text in axes.texts] == ["λ*"]


def test_a_curve_is_pale_where_few_of_many_samples_carry_p(tmp_path):
    losses = np.random.default_rng(0).normal(size=300)
    figure = plot(nt.trace(losses, "kl"), path=tmp_path / "out.svg")
    assert "fewer than 30 samples" in figure.legends[0].texts[-1].get_text()
    for axes in figure.axes:
        solid, pale, edge = axes.lines
        lambdas = solid.get_xdata()
        counts = 1 / (special.softmax(-losses / lambdas[:, None], axis=1) ** 2).sum(axis=1)
        first = lambdas[counts >= 30][0]
        assert list(edge.get_xdata()) == [first] and pale.get_alpha() < 1
        np.testing.assert_array_equal(np.isfinite(solid.get_ydata()), lambdas >= first)
        np.testing.assert_array_equal(np.isfinite(pale.get_ydata()), lambdas <= first)
    assert len(plot(nt.trace(losses[:299], "kl"), path=tmp_path / "out.svg").axes[0].lines) == 1


def test_a_law_has_no_samples_to_run_out_of_and_its_lambda_star_is_an_atom(tmp_path):
    curve = nt.trace(nt.Losses.from_distribution(stats.chi2(5)), "reverse_kl", (1, 10))
    texts = [text.get_text() for text in plot(curve, path=tmp_path / "out.svg").legends[0].texts]
    assert texts == ["reverse_kl", "λ*: below it, P has an atom at the extreme loss"]


def test_names_are_not_formulas(tmp_path):
    name = r"cost in $\ or $.csv"
    figure = plot(nt.trace([0, 1], "kl"), labels=[name], title=name, path=tmp_path / "out.png")
    assert figure.get_suptitle() == name


@pytest.mark.parametrize(
    ("losses", "span"),
    [
        ([2, 2], None),
        ([0, 0], None),
        ([0, 1], (1, 1)),
        ([0, 1, np.inf], None),
        ([1e15, 1e15 + 4], None),
    ],
)
def test_awkward_curves_draw_without_warnings(losses, span, tmp_path):
    plot(nt.trace(losses, "chi_squared", span), path=tmp_path / "out.png")
    assert (tmp_path / "out.png").stat().st_size > 10_000
