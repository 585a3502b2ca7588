"""Entropic value at risk of daily stock returns, beside the two measures that it bounds.

The prices are those of 20 stocks of the S&P 500, which skfolio ships.
"""

import numpy as np
from skfolio.datasets import load_sp500_dataset

import normtrace as nt

TAIL = 0.05

losses = -load_sp500_dataset().loc["2013":].pct_change().dropna()
# One call, in which each column is a problem.
worst = nt.risk_bounds(losses.to_numpy(), tail=TAIL, axis=0).upper
heaviest_day = losses.index[worst.probabilities().argmax(axis=0)]

print(f"{'stock':6}{'VaR':>8}{'CVaR':>8}{'EVaR':>8}  heaviest day")
for stock, evar, day in zip(losses.columns, worst.risk, heaviest_day, strict=True):
    var = np.quantile(losses[stock], 1 - TAIL)
    cvar = losses[stock][losses[stock] >= var].mean()
    print(f"{stock:6}{var:8.2%}{cvar:8.2%}{evar:8.2%}  {day:%Y-%m-%d}")
