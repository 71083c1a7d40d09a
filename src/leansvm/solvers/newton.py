"""Newton's method on a face of the box, for ill-conditioned blocks with many free rows.

The problem and its symbols are those of `smo`. The rows F, which are free or should be, move along
the Newton direction d. A row that meets a bound stays there, and d is projected so that it leads to
the minimum over the others. With H the inverse of K[F, F], each such constraint takes one rank from
H, and H - V'V is what remains. So one inversion, at the speed of LAPACK, serves hundreds of pivots.
"""

import numpy as np
from scipy.linalg import lapack

from leansvm.kernels.threads import one_blas_thread
from leansvm.solvers.problem import rebalanced

#: With fewer rows pivoting is as quick, and more would keep Ctrl-C waiting.
SIZES = range(150, 4000)


@one_blas_thread
def newton(
    K: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    b: np.ndarray,
    r: np.ndarray,
    split: int,
    centres: tuple[float, float],
    tol: float,
) -> bool:
    """Improve `b` and `r` in place. Return False if rounding left nothing to gain."""
    count = len(b)
    pull = r - np.where(np.arange(count) < split, *centres)
    rises, falls = b < upper, b > lower
    F = np.flatnonzero(rises & falls | rises & (pull > tol / 2) | falls & (pull < -tol / 2))
    if (H := _inverse(K, F)) is None:
        return False
    groups = [group for group in (split > F, split <= F) if group.any()]
    x = _descend(H, pull[F], lower[F], upper[F], b[F], groups)
    for group in groups:
        rows = F[group]
        x[group] = rebalanced(x[group], lower[rows], upper[rows], b[rows].sum())

    change = np.zeros(count)
    change[F] = x - b[F]
    moved = np.einsum("i,ij", change, K[:, :count])
    if not change @ (pull - moved / 2) > 0:
        return False
    b[F], r[:] = x, r - moved
    return True


def _inverse(K: np.ndarray, F: np.ndarray) -> np.ndarray | None:
    """The upper triangle of H. A ridge above K's rounding only shortens the flattest directions."""
    H = K[np.ix_(F, F)].astype(float, copy=False)
    np.fill_diagonal(H, H.diagonal() * (1 + (2e-6 if K.itemsize == 4 else 1e-10)))
    factor, failed = lapack.dpotrf(H.T, lower=True, overwrite_a=True)
    return None if failed else lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T


def _descend(
    H: np.ndarray,
    pull: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    x: np.ndarray,
    groups: list[np.ndarray],
) -> np.ndarray:
    """Follow the Newton direction from x, holding each row that meets a bound."""
    V, rank, moving = np.empty(H.shape), 0, np.ones(len(x))

    def times(vector: np.ndarray) -> np.ndarray:
        return H @ vector + vector @ H - H.diagonal() * vector

    d = times(pull)
    for group in groups:
        v = times(1.0 * group) - V[:rank, group].sum(axis=1) @ V[:rank]
        d -= v * (d[group].sum() / v[group].sum())
        V[rank], rank = v / np.sqrt(v[group].sum()), rank + 1
    while rank < len(x):
        bounds = np.where(d > 0, upper, lower)
        reach = np.divide(bounds - x, d, out=np.ones(len(x)), where=d != 0)
        if (step := max(reach[i := reach.argmin()], 0)) >= 1:
            return x + d
        x, d = x + step * d, (1 - step) * d
        v = np.concatenate([H[:i, i], H[i, i:]]) - V[:rank, i] @ V[:rank]
        x[i], moving[i] = bounds[i], 0
        if not v[i] > 0:
            break
        d = (d - v * (d[i] / v[i])) * moving
        V[rank], rank = v / np.sqrt(v[i]), rank + 1
    return x
