"""Optimisation problems and their solvers. Nothing here knows of labels or scikit-learn."""
