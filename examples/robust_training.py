"""Trains a classifier with a robust loss, and compares its worst group with plain training's.

Needs `normtrace[torch]` and statsmodels. Run: python examples/robust_training.py
The data are from the RAND Health Insurance Experiment, as statsmodels ships them. The model
predicts who sees a doctor in a year. The four groups cross that outcome with self-rated health.
Each fit is convex and runs to convergence, so no learning rate favours one loss.
"""

import torch
from statsmodels.datasets import randhie
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from normtrace import torch as ntt

torch.manual_seed(0)
torch.set_num_threads(1)  # the model is too small to gain from more
data = randhie.load_pandas()
features = torch.tensor(((data.exog - data.exog.mean()) / data.exog.std()).to_numpy())
visited = torch.tensor(data.endog.to_numpy() > 0)
unwell = torch.tensor((data.exog.hlthf + data.exog.hlthp).to_numpy() > 0)  # fair or poor health
members = one_hot(2 * unwell + visited).double()
train, test = torch.arange(len(visited)).chunk(2)  # not shuffled: a person's years are adjacent
shares = members[train].mean(0)


def by_group(values, rows):
    return values @ members[rows] / members[rows].sum(0)


def fit(reduce):
    model = torch.nn.Linear(features.shape[1], 1, dtype=torch.float64)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def step():
        optimizer.zero_grad()
        logits, labels = model(features[train])[:, 0], visited[train].double()
        losses = binary_cross_entropy_with_logits(logits, labels, reduction="none")
        loss = reduce(by_group(losses, train))
        loss.backward()
        return loss

    optimizer.step(step)
    return model


reductions = {  # each makes one number of the four groups' mean losses
    "mean": lambda losses: losses @ shares,
    "worst_case, 0.1": lambda losses: ntt.worst_case(losses, "chi_squared", 0.1, weights=shares),
    "worst_case, 1": lambda losses: ntt.worst_case(losses, "chi_squared", 1.0, weights=shares),
}
print(f"{'loss':18}{'accuracy':>10}{'worst group':>13}")
for name, reduce in reductions.items():
    right = ((fit(reduce)(features[test])[:, 0] > 0) == visited[test]).double()
    print(f"{name:18}{right.mean():10.1%}{by_group(right, test).min():13.1%}")
