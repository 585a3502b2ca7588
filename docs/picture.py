"""Draws the README's picture: `python docs/picture.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import normtrace as nt

losses = nt.Losses(np.random.default_rng(0).gamma(5.0, 0.2, size=200_000))
curve = nt.trace(losses, "kl", span=(0.02, 20))
grid = curve.at(curve.grid())
edges = np.linspace(0, 2.5, 51)

figure, (shapes, risks, normalizations) = plt.subplots(
    1, 3, figsize=(11, 3.1), layout="constrained"
)
shapes.stairs(
    np.histogram(losses.values, edges)[0] / len(losses), edges, fill=True, color="0.85", label="Q"
)
risks.semilogx(grid.lam, grid.risk, color="0.2")
normalizations.semilogx(grid.lam, grid.normalization + grid.lam, color="0.2")
for lam, color in ((2.0, "#0072b2"), (0.3, "#009e73"), (0.08, "#d55e00")):
    posterior = curve.at(lam)
    shares = np.histogram(losses.values, edges, weights=posterior.probabilities())[0]
    shapes.stairs(shares, edges, color=color, linewidth=1.8, label=f"P at λ = {lam:g}")
    risks.plot(lam, posterior.risk, "o", color=color)
    normalizations.plot(lam, posterior.normalization + lam, "o", color=color)

shapes.set(title="A smaller λ moves P to lower losses", xlabel="loss", ylabel="probability")
risks.set(title="The mean loss under P", xlabel="λ")
normalizations.set(title="N(λ) + λ, for KL", xlabel="λ")
shapes.legend(frameon=False)
for axes in figure.axes:
    axes.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
