"""Tail risk of 20 stocks: for each one, for a portfolio of them all, and through time.

The prices are those of 20 stocks of the S&P 500, which skfolio ships.
"""

from skfolio.datasets import load_sp500_dataset

import normtrace as nt

TAIL = 0.05

losses = -load_sp500_dataset().loc["2013":].pct_change().dropna()
holdings = dict.fromkeys(losses.columns, 1 / 20)

alone = nt.tail_risk(losses, TAIL)
parts = nt.tail_contributions(losses, TAIL, holdings=holdings)
yearly = nt.tail_risk(losses, TAIL, window=250).cvar

print(f"{'stock':6}{'VaR':>8}{'CVaR':>8}{'EVaR':>8}{'share of CVaR':>15}  worst year ended")
for stock in losses.columns:
    measures = f"{alone.var[stock]:8.2%}{alone.cvar[stock]:8.2%}{alone.evar[stock]:8.2%}"
    share = parts.cvar[stock] / parts.portfolio.cvar
    print(f"{stock:6}{measures}{share:15.1%}  {yearly[stock].idxmax():%Y-%m-%d}")
