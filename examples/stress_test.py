"""A stress test by entropy pooling: the history nearest to the real one in which three views hold.

The prices are those of 20 stocks of the S&P 500, which skfolio ships.
"""

from skfolio.datasets import load_sp500_dataset

import normtrace as nt

returns = load_sp500_dataset().loc["2013":].pct_change().dropna()
losses = -returns.mean(axis=1)  # of an equal holding of each

views = returns[["XOM", "JPM"]].assign(apple_crashes=returns["AAPL"] < -0.04)
stressed = nt.reweight(
    views,
    means={"XOM": -0.005},  # oil loses 0.5% a day,
    at_most={"JPM": -0.004},  # banks lose at least 0.4%,
    shares={"apple_crashes": {True: 0.06}},  # and Apple falls 4% or more on 6% of the days
    bounds=(0.1, 10),
)
print(stressed)

for name, weights in (("as it was", None), ("under stress", stressed.probabilities())):
    print(f"CVaR at 5%, {name}: {nt.tail_risk(losses, 0.05, weights=weights).cvar:.5f}")

try:
    nt.reweight(views, means={"XOM": -0.03, "JPM": 0.03}, bounds=(0.1, 10))
except nt.ConflictingTargetsError as error:
    print(error)
