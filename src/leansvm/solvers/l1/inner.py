"""Two solvers for a small dual of the L1 programme.

    maximise  sum(u)   subject to   0 <= u <= caps,   -limits <= A u <= limits

A has a column for each data row and a constraint for each feature and for the intercept. The
multipliers z of the constraints are the model's coefficients, and A'z holds the rows' margins.

`interior_point` runs at the speed of dense matrix products and gets near the optimum. `simplex`
reaches it exactly, and needs few pivots from there. Both return u and z, with u equal to a bound
that it rests on and z zero for a slack constraint, so that a solution also names a basis.
"""

from typing import NamedTuple

import highspy
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import blas, lapack

type Floats = NDArray[np.float64]

TOLERANCE = 1e-9
ROUNDING = 1e-12

_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_strategy": 0,  # Primal pivots if the start is feasible, as after a new data row.
    "simplex_scale_strategy": 0,  # The tolerances must apply in the units chosen here.
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
    "small_matrix_value": ROUNDING,
}
_UNEVEN = {"simplex_scale_strategy": 2, "large_matrix_value": 1e100}
_STATUSES = np.array(
    [getattr(highspy.HighsBasisStatus, name) for name in ("kLower", "kBasic", "kUpper")]
)
_ENTRIES_BETWEEN_INTERRUPTS = 200_000_000
_MOST_NEWTON_STEPS = 60


class Unsolved(Exception):
    """A method has given up. Another may do better."""


class Dual(NamedTuple):
    """The programme, scaled so that the entries of A and the nonzero u are of order one."""

    A: sparse.csr_array
    caps: Floats
    limits: Floats


def simplex(dual: Dual, u: Floats, z: Floats, uneven: bool = False) -> tuple[Floats, Floats, int]:
    """Return the optimal u and z and the number of pivots, starting at the basis of `u` and `z`.

    With `uneven`, some columns of A may be far larger than one.
    """
    A, caps, limits = dual
    height, width = A.shape
    highs = highspy.Highs()
    for option in (_OPTIONS | (_UNEVEN if uneven else {})).items():
        highs.setOptionValue(*option)
    # Python sees Ctrl-C only between runs. Counting pivots, not seconds, keeps results repeatable.
    stint = 100 + _ENTRIES_BETWEEN_INTERRUPTS // (A.nnz + 100 * (height + width))
    highs.passModel(
        width, height, A.nnz,
        int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMaximize), 0.0,
        np.ones(width), np.zeros(width), caps, -limits, limits,
        A.indptr, A.indices, A.data, np.zeros(width, dtype=np.int32),
    )  # fmt: skip
    basis = highspy.HighsBasis()
    basis.col_status = _STATUSES[(u > 0).astype(int) + (u >= caps)].tolist()
    basis.row_status = _STATUSES[np.where(limits > 0, 1 + np.sign(z).astype(int), 0)].tolist()
    basis.alien = True  # HiGHS repairs a basis that is singular or of the wrong size.
    highs.setBasis(basis)

    pivots, objective = 0, np.inf
    status = highspy.HighsModelStatus.kIterationLimit
    while status == highspy.HighsModelStatus.kIterationLimit and pivots < 100 * (height + width):
        highs.setOptionValue("simplex_iteration_limit", stint)
        highs.run()
        status, info = highs.getModelStatus(), highs.getInfo()
        pivots += info.simplex_iteration_count
        before, objective = objective, info.objective_function_value
        # Each run perturbs the programme afresh, so it must last until it leaves a degenerate face.
        if abs(objective - before) <= 1e-6 * abs(objective):
            stint *= 2
    if status != highspy.HighsModelStatus.kOptimal:
        raise Unsolved
    solution = highs.getSolution()
    u, z = np.clip(solution.col_value, 0, caps), np.array(solution.row_dual)
    # At a degenerate vertex, rounding leaves traces where there should be zeros.
    if uneven:
        sizes = abs(A)
        columns, lines = (sizes.max(axis=axis).toarray().ravel().clip(1) for axis in (0, 1))
        return u * (u * columns > ROUNDING), z * (np.abs(z) * lines > ROUNDING), pivots
    return u * (u > ROUNDING), z * (np.abs(z) > ROUNDING), pivots


def interior_point(dual: Dual, z: Floats, gap: float) -> tuple[Floats, Floats]:
    """Return u and z within about the relative `gap` of the optimum, by Mehrotra's method from z.

    The variables are x = (u, A u), each in a box. `room` holds their distances from the lower and
    the upper bounds, and `prices` the multipliers of those bounds.
    """
    A = dual.A.toarray()
    height, width = A.shape
    limits = np.maximum(dual.limits, 1e-7)  # An equality has no interior.
    lower = np.concatenate([np.zeros(width), -limits])
    upper = np.concatenate([dual.caps, limits])
    gains = np.concatenate([np.ones(width), np.zeros(height)])
    sides = np.array([[1.0], [-1.0]])
    # Start where the prices agree with z and every room * price is the same. That product is set
    # well above z's objective per row, because steps from a point near the bounds are short.
    reduced = gains - np.concatenate([z @ A, -z])
    centre = 5 * np.maximum(reduced * lower, reduced * upper).sum() / width
    tilt = sides * reduced * (upper - lower) / (2 * centre)
    room = (upper - lower) / (1 + np.exp(-np.arcsinh(tilt)))
    prices = centre / room
    resting = np.zeros(room.shape, dtype=bool)

    def newton(target: Floats | float) -> tuple[Floats, Floats, Floats]:
        """The step toward room * prices = target: relative in room and prices, absolute in z."""
        pull = target / room
        force = reduced + pull[0] - pull[1]
        x = lower + room[0] + freedom * force
        z_step = lapack.dpotrs(factor, A @ x[:width] - x[width:], lower=True)[0]
        growth = sides * (freedom * (force - np.concatenate([z_step @ A, -z_step]))) / room
        return growth, pull / prices - 1 - growth, z_step

    def reach(growth: Floats) -> float:
        return 0.995 / max(0.995, -growth.min())

    for _ in range(_MOST_NEWTON_STEPS):
        products = room * prices
        reduced = gains - np.concatenate([z @ A, -z])
        freedom = 1 / (prices / room).sum(axis=0)
        normal = blas.dsyrk(1.0, (A * np.sqrt(freedom[:width])).T, trans=True, lower=True)
        # The small ridge keeps dependent features from making the matrix singular.
        np.fill_diagonal(normal, normal.diagonal() * (1 + ROUNDING) + freedom[width:])
        factor, failed = lapack.dpotrf(normal, lower=True, overwrite_a=True, clean=False)
        if failed:
            break
        room_growth, price_growth, _ = newton(0.0)
        # Of each pair, the one that vanishes at the optimum shrinks faster, whatever its units.
        resting = room_growth < price_growth
        if products.sum() < gap * max(room[0, :width].sum(), TOLERANCE):
            break
        predicted = products * (1 + reach(room_growth) * room_growth)
        predicted *= 1 + reach(price_growth) * price_growth
        centre = products.mean() * (predicted.sum() / products.sum()) ** 3
        room_growth, price_growth, z_step = newton(centre - products * room_growth * price_growth)
        room *= 1 + reach(room_growth) * room_growth
        prices *= 1 + reach(price_growth) * price_growth
        z = z + reach(price_growth) * z_step

    u = np.select(list(resting[:, :width]), [0.0, dual.caps], room[0, :width])
    return u, z * (resting[:, width:].any(axis=0) | (dual.limits == 0))
