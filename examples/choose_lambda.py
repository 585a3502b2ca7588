"""Choose λ by a PAC-Bayes certificate, then predict with models from the posterior.

The models are logistic classifiers on all 30 features of the Breast Cancer Wisconsin data (Wolberg,
Street and Mangasarian), which scikit-learn ships. The prior Q is normal. The certificate is that of
Maurer, "A Note on the PAC Bayesian Theorem". It holds for every λ at once, so the λ that makes it
least can be chosen on the training cases, and none need be held out for that.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, rel_entr
from sklearn.datasets import load_breast_cancer

import normtrace as nt

Floats = NDArray[np.float64]
DELTA = 0.05  # the chance that the certificate fails

features, labels = load_breast_cancer(return_X_y=True)
order = np.random.default_rng(0).permutation(len(labels))
features, signs = features[order], 2 * labels[order] - 1
# The scaling is part of the prior, which must not see the cases that the certificate counts.
features = (features - features[:30].mean(axis=0)) / features[:30].std(axis=0)
cases = np.column_stack([features, np.ones(len(signs))]) * signs[:, None]
train, test = cases[30:400], cases[400:]


def error_rate(models: Floats, cases: Floats = train) -> Floats:
    """How often each model errs, if it answers with its own probabilities. It lies in [0, 1]."""
    return expit(-models @ cases.T).mean(axis=1)


def certificate(risk: float, distance: float) -> float:
    """The greatest true risk that a posterior with this training risk and KL distance can have."""
    slack = (distance + np.log(2 * np.sqrt(len(train)) / DELTA)) / len(train)
    return brentq(lambda r: rel_entr(risk, r) + rel_entr(1 - risk, 1 - r) - slack, risk, 1 - 1e-12)


prior = stats.norm(np.zeros(train.shape[1]), 3)
data = nt.explore(error_rate, prior, lam=0.3 / len(train), seed=0)
curve = nt.trace(data, "kl")
path = curve.at(curve.grid())
bounds = [certificate(*pair) for pair in zip(path.risk, path.distance, strict=True)]
posterior = path[np.argmin(bounds)]

print(f"models evaluated: {data.evaluations}")
print(f"λ with the best certificate: {posterior.lam:.5f}")
print(f"training risk, ± {posterior.risk_standard_error:.4f}: {posterior.risk:.4f}")
print(
    f"distance from the prior, ± {posterior.distance_standard_error:.2f}: {posterior.distance:.2f}"
)
print(f"true risk, with {1 - DELTA:.0%} confidence, is at most: {min(bounds):.4f}")

models = posterior.sample(1000, seed=0)
chance_right = expit(models @ test.T).mean(axis=0)
print(f"test risk of the posterior: {posterior.expect(lambda own: error_rate(own, test)):.4f}")
print(f"test risk of 1,000 sampled models: {error_rate(models, test).mean():.4f}")
print(f"test error of their vote: {np.mean(chance_right < 0.5):.4f}")
