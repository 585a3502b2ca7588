"""Value at risk, and the two means of the tail beyond it."""
