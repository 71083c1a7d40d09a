"""How far rounding can move a sum of kernel values, f(x) = sum_j b[j] K(x, x[j]).

Let u be half of a precision's epsilon. Each row has a *size* s, with |K(x, z)| <= s(x) s(z), and a
*rounding* e, so that the error of K(x, z) has a standard deviation of at most e(x) s(z):

- A product of n terms is off by about u g |a| |b|, where g = 1 + sqrt(n) / 16, since each addition
  rounds once and the errors add up in quadrature. A power multiplies that by its degree.
- An RBF value is 2^(a.b - h(a) - h(b)) with h = |a|^2 / 2, so it is off by u g (1 + h) of itself.
  Only rows near each other have a value to speak of, and they have about the same h. From
  differences, all that remains is the rounding of the moved rows, u sqrt(h). Far rows are stored
  exactly and take differences, so their h counts as `FAR`.
- Rounding to pairs moves each feature by 0.41 steps, by lot, and an RBF value by at most
  0.61 sqrt(2 gamma) for each unit of distance. The row x is rounded the same way in all its values,
  which moves f by that much times |w|. So with pairs, |w| joins |b s|_2 below.

The errors of different values are bounded and have no bias, so by Hoeffding's inequality their sum
exceeds c of its deviations, e(x) |b s|_2, with a chance below 2 exp(-c^2 / 2). The m terms are then
added up in float64, which costs at most about sqrt(m) u s(x) |b s|_1 (Higham and Mary, 2019), and
2 in place of sqrt(m) if their signs are mixed, so that no partial sum grows large. In float64 this
second part also covers errors that repeat, as those of equal rows do.
"""

import math

import numpy as np

from leansvm.kernels.columns import COARSE, GROUP, are_scattered
from leansvm.kernels.jit import summing
from leansvm.kernels.rows import FAR, Rows
from leansvm.kernels.simd import PAIRS_ARE_QUICK
from leansvm.kernels.tiles import POWER, RBF, Activation

#: c above. On 30 models of 2 to 8,000 features, the largest error in float32 was 6 deviations.
CAUTION = 10
UNIT = 2.0**-53
# With fewer entries to a row, the products are too small a part of a value.
_LEAST_FOR_PAIRS = 48


def unit(like: np.ndarray) -> float:
    """u, for the precision of an array."""
    return 2.0**-24 if like.itemsize == 4 else UNIT


def sizes(activation: Activation, half_norms: np.ndarray) -> np.ndarray:
    """s for rows with these half norms. That of tanh is its argument's, which sets its rounding."""
    if activation.kind == RBF:
        return np.ones(len(half_norms))
    squares = 2 * activation.factor * half_norms + abs(activation.offset)
    with np.errstate(over="ignore"):
        return (
            squares ** (activation.degree / 2) if activation.kind == POWER else (1 + squares) ** 0.5
        )


def suits_pairs(activation: Activation, rows: Rows) -> bool:
    wide = len(rows.values) >= _LEAST_FOR_PAIRS * len(rows.half_norms) > 0
    if not (PAIRS_ARE_QUICK and activation.kind == RBF and wide) or are_scattered(rows):
        return False
    return bool(1e-6 < rows.half_norms.max() < FAR)


def roundings(activation: Activation, rows: Rows, like: np.ndarray) -> np.ndarray:
    """e for each row. With pairs, the rows are the rounded ones."""
    entries = rows.width if rows.dense else rows.starts[1:] - rows.starts[:-1]
    grain = unit(like) * (1 + np.sqrt(entries) / 16)
    if activation.kind != RBF:
        power = activation.degree if activation.kind == POWER else 1
        return grain * power * sizes(activation, rows.half_norms)
    reach = activation.factor * rows.half_norms
    if like.itemsize == 8:
        reach = np.minimum(np.sqrt(reach) if activation.differences else reach, 2 * FAR)
    steps = 0.42 * math.sqrt(activation.factor * math.log(2)) / rows.zoom if like is COARSE else 0
    return grain * (1 + reach) + steps


def error_bounds(
    rounding: np.ndarray, size: np.ndarray, terms: np.ndarray, mixed: bool = False
) -> np.ndarray:
    """The bound for rows with this e and s. The `terms` are b s, perhaps in `mixing` order."""
    of_rounding, of_size = bound_factors(terms, mixed)
    return of_rounding * rounding + of_size * size


@summing
def bound_factors(terms: np.ndarray, mixed: bool) -> tuple[float, float]:
    """What e and s are multiplied by."""
    squares = total = count = 0.0
    for term in terms:
        squares, total, count = squares + term * term, total + abs(term), count + (term != 0)
    return CAUTION * math.sqrt(squares), UNIT * (2 if mixed else math.sqrt(count)) * total


def mixing(count: int) -> np.ndarray:
    """An order that mixes rows sorted by class. Groups stay together, as they share features."""
    groups = np.argsort(np.arange(-(-count // GROUP)) * 0.6180339887 % 1)
    order = (GROUP * groups[:, None] + np.arange(GROUP)).ravel()
    return order[order < count]
