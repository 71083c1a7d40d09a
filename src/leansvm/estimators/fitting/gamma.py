"""The rules that choose gamma from the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leansvm.model.matrices import Matrix, as_dense, is_sparse

NEIGHBOUR = 7
SAMPLE = 1000


class EntryMoments(NamedTuple):
    """Of all entries of some rows, with each row counted as often as its weight."""

    weight: float
    mean: float
    variance: float


def resolve_gamma(gamma: float | str, X: Matrix, weights: np.ndarray, codes: np.ndarray) -> float:
    """The number that `gamma` stands for. `codes` are the rows' classes."""

    def sigma() -> float:
        rows = np.flatnonzero(weights)
        asked = np.random.default_rng(0).choice(rows, min(SAMPLE, len(rows)), replace=False)
        return mean_reach(nearest(X, weights, codes, X[asked], codes[asked]), weights[asked])

    return gamma_by_rule(gamma, X.shape[1], sigma, lambda: [moments(X, weights)])


def gamma_by_rule(
    gamma: float | str,
    width: int,
    sigma: Callable[[], float],
    parts: Callable[[], list[EntryMoments]],
) -> float:
    """Apply the rule, and ask only for what it needs to know of the rows."""
    if gamma == "knn":
        if reach := sigma():
            return 1 / (2 * reach**2)
        gamma = "scale"  # Every row has many copies, or no neighbour in its class.
    if gamma == "scale":
        weights, means, variances = np.transpose(parts())
        shares = weights / weights.sum()
        mean = shares @ means
        variance = float(shares @ (variances + (means - mean) ** 2))
        return 1 / (width * variance) if variance > 1e-28 * mean**2 else 1.0
    return 1 / width if gamma == "auto" else float(gamma)


def nearest(
    X: Matrix, weights: np.ndarray, codes: np.ndarray, asked: Matrix, asked_codes: np.ndarray
) -> np.ndarray:
    """The distances from each asked row to the 8 nearest of its class, or infinity for a lack."""
    from sklearn.neighbors import NearestNeighbors

    distances = np.full((len(asked_codes), NEIGHBOUR + 1), np.inf)
    for code in np.intersect1d(asked_codes, codes[weights > 0]):
        known, queries = X[(codes == code) & (weights > 0)], asked[asked_codes == code]
        # The search expands |a - b|^2, which loses distances far from the origin.
        if not is_sparse(X):
            known, queries = known - known[0], queries - known[0]
        count = min(NEIGHBOUR + 1, known.shape[0])
        search = NearestNeighbors(algorithm="brute").fit(known)
        distances[asked_codes == code, :count] = search.kneighbors(queries, count)[0]
    return distances


def mean_reach(distances: np.ndarray, weights: np.ndarray) -> float:
    """The mean distance to the 7th neighbour. Each line of `distances` includes the row itself."""
    distances = np.sort(distances, axis=1)[:, : NEIGHBOUR + 1]
    last = np.isfinite(distances).sum(axis=1) - 1
    rows = np.flatnonzero(last > 0)
    return float(np.average(distances[rows, last[rows]], weights=weights[rows])) if len(rows) else 0


def moments(X: Matrix, weights: np.ndarray) -> EntryMoments:
    if not weights.any():
        return EntryMoments(0.0, 0.0, 0.0)
    shares = weights / (weights.sum() * X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.ravel(X.sum(axis=1)) if is_sparse(X) else np.einsum("ij->i", X)
        squares = X.multiply(X).sum(axis=1) if is_sparse(X) else np.einsum("ij,ij->i", X, X)
        mean, square = np.sum(shares * sums), np.sum(shares * np.ravel(squares))
    if not np.isfinite(square):
        raise ValueError("The squares of these features overflow. Scale them.")
    variance = square - mean**2
    if variance < 1e-6 * square:  # The subtraction has lost most of its digits.
        centred = as_dense(X) - mean
        variance = np.sum(shares * np.einsum("ij,ij->i", centred, centred))
    return EntryMoments(weights.sum(), mean, variance)
