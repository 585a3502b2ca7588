"""Choose λ by held-out risk, then sample new models from the posterior.

The models are logistic classifiers on three features of the Breast Cancer Wisconsin data
(Wolberg, Street and Mangasarian), which scikit-learn ships. The reference Q is a normal prior.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_breast_cancer

import normtrace as nt

Floats = NDArray[np.float64]
rng = np.random.default_rng(0)

features, labels = load_breast_cancer(return_X_y=True)
features = features[:, [0, 1, 4]]  # radius, texture, smoothness
features = (features - features.mean(axis=0)) / features.std(axis=0)
signed = np.column_stack([features, np.ones(len(labels))]) * (2 * labels - 1)[:, None]
# So few training cases that the best fit to them is not the best model.
train, held_out, test = np.split(rng.permutation(signed), [20, 220])


def draw_from_prior(count: int) -> Floats:
    return rng.normal(scale=3, size=(count, 4))


def log_loss(models: Floats, cases: Floats) -> Floats:
    return np.logaddexp(0, -models @ cases.T).mean(axis=1)


models = draw_from_prior(50_000)
curve = nt.trace(log_loss(models, train), "kl")
path = curve.at(curve.grid())
held_out_risk = path.expect(log_loss(models, held_out))
best = held_out_risk.argmin()
posterior = path[best]
print(f"held-out risk at the least λ: {held_out_risk[0]:.3f}")
print(f"held-out risk at the best λ ({posterior.lam:.3g}): {held_out_risk[best]:.3f}")

# Rejection sampling. No log loss is below 0, so no density is above the one there.
proposals = draw_from_prior(500_000)
chance = posterior.density(log_loss(proposals, train)) / posterior.rejection_constant(floor=0)
accepted = proposals[rng.random(len(proposals)) < chance]
print(f"new models accepted: {len(accepted)}")
print(f"test risk of the new models: {log_loss(accepted, test).mean():.3f}")
print(f"test risk that the posterior predicts: {posterior.expect(log_loss(models, test)):.3f}")
print(f"test risk of the prior: {log_loss(models, test).mean():.3f}")
