"""Plain NumPy records of a fitted model. Everything else scores, votes and scales through these."""
