"""The rules that choose gamma from the rows."""

import numpy as np
from scipy import sparse

from leansvm.kernels.rows import Matrix, as_dense

_NEIGHBOUR = 7
_SAMPLE = 1000


def resolve_gamma(gamma: float | str, X: Matrix, weights: np.ndarray, codes: np.ndarray) -> float:
    """The number that `gamma` stands for. `codes` are the rows' classes."""
    if gamma == "knn":
        if sigma := _neighbour_distance(X, weights, codes):
            return 1 / (2 * sigma**2)
        gamma = "scale"  # Every row has many copies, or no neighbour in its class.
    if gamma == "scale":
        return 1 / (X.shape[1] * spread) if (spread := _variance(X, weights)) else 1.0
    return 1 / X.shape[1] if gamma == "auto" else float(gamma)


def _neighbour_distance(X: Matrix, weights: np.ndarray, codes: np.ndarray) -> float:
    """The mean distance from a sample of the rows to their 7th nearest row of the same class."""
    from sklearn.neighbors import NearestNeighbors

    rows = np.flatnonzero(weights)
    sample = np.random.default_rng(0).choice(rows, min(_SAMPLE, len(rows)), replace=False)
    total = counted = 0.0
    for code in np.unique(codes[sample]):
        members, asked = rows[codes[rows] == code], sample[codes[sample] == code]
        if len(members) > 1:
            # The search expands |a - b|^2, which loses distances far from the origin.
            known, queries = X[members], X[asked]
            if not sparse.issparse(X):
                known, queries = known - known[0], queries - known[0]
            search = NearestNeighbors(algorithm="brute").fit(known)
            # A row finds itself first.
            distances, _ = search.kneighbors(queries, min(_NEIGHBOUR + 1, len(members)))
            total += weights[asked] @ distances[:, -1]
            counted += weights[asked].sum()
    return float(total / counted) if counted else 0.0


def _variance(X: Matrix, weights: np.ndarray) -> float:
    """The variance of all entries, with each row counted as often as its weight."""
    shares = weights / (weights.sum() * X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = X @ np.ones(X.shape[1]) if sparse.issparse(X) else np.einsum("ij->i", X)
        squares = X.multiply(X).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
        mean, square = np.sum(shares * sums), np.sum(shares * np.ravel(squares))
    if not np.isfinite(square):
        raise ValueError("The squares of these features overflow. Scale them.")
    if square - mean**2 < 1e-6 * square:  # The subtraction would lose most of its digits.
        centred = as_dense(X) - mean
        variance = np.sum(shares * np.einsum("ij,ij->i", centred, centred))
        return float(variance) if variance > 1e-28 * square else 0.0
    return float(square - mean**2)
