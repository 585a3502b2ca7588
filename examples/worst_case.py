"""How bad can a classifier get if the test distribution shifts? Asked over HTTP.

Start `normtrace serve`, then run: python examples/worst_case.py [URL]
The data are the handwritten digits of Alpaydin and Kaynak, which scikit-learn ships.
"""

import os
import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from normtrace_service.client import Client

images, digits = load_digits(return_X_y=True)
train_x, test_x, train_y, test_y = train_test_split(images / 16, digits, random_state=0)
model = LogisticRegression(max_iter=1000).fit(train_x, train_y)
losses = -model.predict_log_proba(test_x)[np.arange(len(test_y)), test_y]
print(f"mean log loss: {losses.mean():.4f}")

url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
with Client(url, api_key=os.environ.get("NORMTRACE_API_KEY")) as client:
    for radius in (0.01, 0.1, 1.0):
        worst = client.bounds(losses, "chi_squared", radius=radius).upper
        print(f"worst case within χ² ≤ {radius}: {worst.risk:.4f}")
    shift = client.posterior(losses, "chi_squared", worst.lam, sense="max")

by_digit = np.bincount(test_y, weights=shift)
print(f"the last shift leans most on the digit {by_digit.argmax()}, with {by_digit.max():.0%}")
