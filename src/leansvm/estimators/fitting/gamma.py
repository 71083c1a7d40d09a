"""The rules that choose gamma from the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leansvm.kernels.jit import read_only, summing
from leansvm.kernels.simd import element
from leansvm.model.matrices import Matrix, is_sparse

NEIGHBOUR = 7
SAMPLE = 1000
# Entries that are held in float64 at once.
_CHUNK = 2**22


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
        own, wanted = np.flatnonzero((codes == code) & (weights > 0)), asked_codes == code
        # The search expands |a - b|^2, which loses distances far from the origin.
        origin = 0.0 if is_sparse(X) else X[own[0]].astype(float)
        for some in np.array_split(
            own, min(len(own) * X.size // X.shape[0] // _CHUNK + 1, len(own))
        ):
            known, queries = (
                part.astype(float) if is_sparse(X) else part - origin
                for part in (X[some], asked[wanted])
            )
            search = NearestNeighbors(algorithm="brute").fit(known)
            found = search.kneighbors(queries, min(NEIGHBOUR + 1, len(some)))[0]
            distances[wanted] = np.sort(np.hstack([distances[wanted], found]))[:, : NEIGHBOUR + 1]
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
    if is_sparse(X) and not X.has_canonical_format:
        X = X.astype(float)
        X.sum_duplicates()
    values = X.data if is_sparse(X) else np.ravel(X)
    starts = X.indptr.astype(np.int64) if is_sparse(X) else np.arange(len(X) + 1) * X.shape[1]
    mean, square = _sums(read_only(values), starts, X.shape[1], shares, 0.0)
    if not np.isfinite(square):
        raise ValueError("The squares of these features overflow. Scale them.")
    variance = square - mean**2
    if variance < 1e-6 * square:  # The subtraction has lost most of its digits.
        variance = _sums(read_only(values), starts, X.shape[1], shares, mean)[1]
    return EntryMoments(weights.sum(), mean, variance)


@summing
def _sums(
    values: np.ndarray, starts: np.ndarray, width: int, shares: np.ndarray, centre: float
) -> tuple[float, float]:
    """The weighted sums of all entries less a centre, and of their squares."""
    mean = square = 0.0
    for i in range(len(shares)):
        absent = width - (starts[i + 1] - starts[i])
        total, squares = -absent * centre, absent * centre**2
        for p in range(starts[i], starts[i + 1]):
            entry = np.float64(element(values, p)) - centre
            total, squares = total + entry, squares + entry * entry
        mean, square = mean + shares[i] * total, square + shares[i] * squares
    return mean, square
