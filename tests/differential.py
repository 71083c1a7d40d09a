"""Random fits of the whole family on flawed data, judged by code that shares nothing with ours.

``python -m tests.differential FIRST STOP`` runs these seeds and prints what they find. The judges
are a gap from exact differences in extended precision, LIBSVM, and HiGHS on the whole programme.
"""

import signal
import sys
import time
import warnings
from collections import Counter
from itertools import combinations
from types import SimpleNamespace

import numpy as np
from scipy import optimize, sparse
from sklearn import svm

import leansvm

FLAWS = ["sentinel", "timestamp", "repeats", "ties", "constant", "units", "one-hot", "tiny class"]
REFUSALS = "nu is infeasible", "overflow", "positive for only 1 class"
Long = np.longdouble


def draw(seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    name = pick("SVC", "SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "L1SVC", "L1SVC")
    count, width = pick(4, 12, 40, 120, 230, 330, 330, 700), pick(1, 2, 3, 6, 15)
    X = random.normal(size=(count, width))
    signal = X[:, 0] + X[:, -1] ** 2 / 2 + random.normal(size=count) * pick(0, 0.3, 2)
    ranks = np.argsort(np.argsort(signal))
    y = ranks * pick(2, 2, 3) // count
    flaws = [flaw for flaw in FLAWS if random.random() < 0.17]
    for flaw in flaws:
        column = random.integers(width)
        if flaw == "sentinel":
            cells = random.random(count) < pick(0, 0.02, 0.6)
            cells[random.integers(count)] = True
            X[cells, column] = pick(-99999, 999999999, 65535, 1e20)
        elif flaw == "timestamp":
            X = np.column_stack([X, 1.7e9 + np.arange(count) // pick(1, 20) * pick(1, 86400)])
        elif flaw == "repeats":
            X = X[np.argsort(ranks)[ranks // 4 * 4]]
        elif flaw == "ties":
            X = X.round()
        elif flaw == "constant":
            X = np.column_stack([X, np.full(count, pick(0, 1, 1e6))])
        elif flaw == "units":
            X = X * 10.0 ** random.integers(-4, pick(3, 9), X.shape[1])
        elif flaw == "one-hot":
            X = np.column_stack([X, np.eye(40)[(y * 7 + random.integers(12, size=count)) % 40]])
        else:
            y[random.integers(count, size=pick(1, 2))] = y.max() + 1
    X = X.astype(pick(float, float, np.float32))
    weights = pick(
        None,
        None,
        random.integers(4, size=count) + (ranks % 3 == 0),
        10 ** random.normal(size=count),
    )

    settings = {"alpha": pick(0, 1e-4, 0.01, 0.1, 10)}
    kernel = {}
    if name != "L1SVC":
        scale = float(f"{1 / (X.shape[1] * (X.astype(float).var() or 1)):.2g}")
        kernel = {"kernel": pick("rbf", "rbf", "linear", "linear", "poly", "sigmoid")}
        kernel |= {"gamma": pick(scale, scale, 0.5), "coef0": pick(0, 1), "degree": pick(2, 3)}
        settings = kernel | {"tol": pick(1e-3, 1e-3, 1e-5)}
        settings |= (
            {"C": pick(1e-4, 0.1, 1, 1, 10, 1000)} if name in ("SVC", "SVR", "NuSVR") else {}
        )
        settings |= {"nu": pick(0.01, 0.1, 0.5, 1.0)} if name not in ("SVC", "SVR") else {}
        settings |= {"epsilon": pick(0, 0.1, 100)} if name == "SVR" else {}
    forms = np.asarray, np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix
    form, given = pick(*forms), pick("features", "features", "features", "precomputed", "callable")
    y = signal if name.endswith("R") else y
    return SimpleNamespace(**{key: value for key, value in locals().items() if key in _FIELDS})


_FIELDS = "name", "X", "y", "weights", "settings", "kernel", "form", "given", "flaws"


def exact_kernel(X, kernel, gamma, coef0, degree):
    X = X.astype(Long)
    if kernel == "rbf":
        return np.exp(-gamma * sum((column[:, None] - column) ** 2 for column in X.T))
    with np.errstate(over="ignore"):
        products = X @ X.T
        if kernel == "poly":
            return (gamma * products + coef0) ** degree
    return products if kernel == "linear" else np.tanh(gamma * products + coef0)


def dense(array):
    return array.toarray() if sparse.issparse(array) else np.asarray(array)


def problems(name, model, y, weights):
    """For each binary problem: its rows, their signs if it has classes, and their coefficients."""
    coefficients = np.zeros((len(y), model.dual_coef_.shape[0]))
    coefficients[model.support_] = dense(model.dual_coef_).T
    if not name.endswith("C"):
        yield np.flatnonzero(weights), None, coefficients[weights > 0, 0]
        return
    codes = np.searchsorted(model.classes_, y)
    for first, second in combinations(range(len(model.classes_)), 2):
        rows = np.flatnonzero(np.isin(codes, [first, second]) & (weights > 0))
        own = codes[rows] == first
        signs = np.where(own, 1.0, -1.0) * (-1 if len(model.classes_) == 2 else 1)
        yield rows, signs, coefficients[rows, np.where(own, second - 1, first)]


def gap(r, b, lower, upper):
    near = 1e-14 * (upper - lower)
    top, bottom = r[b < upper - near].max(initial=-np.inf), r[b > lower + near].min(initial=np.inf)
    return top - bottom


def true_gap(name, model, f, b, signs, y, weights):
    """LIBSVM's stopping quantity, from the scores f without their intercept."""
    if name == "OneClassSVM":
        return gap(-f, b, 0, weights)
    if name == "SVC":
        costs = signs * model.C * weights
        return gap(signs - f, b, np.minimum(costs, 0), np.maximum(costs, 0))
    if name == "NuSVC":
        shares = np.abs(b) / weights
        bounds = signs * weights * shares.max()
        lower, upper = np.minimum(bounds, 0), np.maximum(bounds, 0)
        sides = [side for side in (signs > 0, signs < 0) if np.all(b[side] * signs[side] >= 0)]
        return max((gap(-f[s], b[s], lower[s], upper[s]) for s in sides), default=0)
    costs, up, down = model.C * weights, np.maximum(b, 0), np.minimum(b, 0)
    if name == "NuSVR":  # With epsilon at 0, a row may pull both ways, which its sum does not show.
        r = y - f
        top, bottom = r[b < costs * (1 - 1e-14)], r[b > -costs * (1 - 1e-14)]
        rise = top.max(initial=-np.inf) - r[b > 0].min(initial=np.inf)
        return max(rise, r[b < 0].max(initial=-np.inf) - bottom.min(initial=np.inf))
    r = np.concatenate([y - model.epsilon - f, y + model.epsilon - f])
    none = np.zeros(len(b))
    return gap(r, np.append(up, down), np.append(none, -costs), np.append(costs, none))


def primal(model, scores, square, signs, y, weights):
    losses = np.abs(y - scores) - model.epsilon if signs is None else 1 - signs * scores
    return square / 2 + model.C * weights @ np.maximum(losses, 0)


def judge_kernel_model(case, model, K, scores, warned):
    weights = np.ones(len(case.y)) if case.weights is None else case.weights * 1.0
    by_planes = model.kernel == "linear"
    for k, (rows, signs, b) in enumerate(problems(case.name, model, case.y, weights)):
        if signs is not None and len(set(signs)) < 2:
            continue
        w, y, X = weights[rows], case.y[rows], case.X[rows].astype(Long)
        plane = dense(model.coef_)[k].astype(Long) if by_planes else None
        f = X @ plane if by_planes else K[np.ix_(rows, rows)] @ b
        square = plane @ plane if by_planes else b @ f
        if warned:
            if case.name in ("SVC", "SVR") and case.kernel["kernel"] != "sigmoid":
                constants = (
                    [-1, 1]
                    if signs is not None
                    else np.append(y - model.epsilon, y + model.epsilon)
                )
                least = min(primal(model, c + 0 * y, 0, signs, y, w) for c in constants)
                if primal(model, scores[rows, k], square, signs, y, w) > least * (1 + model.tol):
                    yield "worse than a constant"
            continue
        if by_planes:
            moved = X - X[0] * (case.name != "OneClassSVM")
            if np.any(np.abs(b @ moved - plane) > 1e-9 * np.abs(b).sum() * np.abs(X).max(axis=0)):
                yield "coef_ is not that of dual_coef_"
        if true_gap(case.name, model, f, b, signs, y, w) > model.tol:
            yield "a gap above tol"
        if case.name != "OneClassSVM" and abs(b.sum()) > 1e-9 * np.abs(b).sum() + 1e-15:
            yield "coefficients that do not add up"
        exact = f + model.intercept_[k]
        if np.any(np.abs(scores[rows, k] - exact) > model.tol + 1e-9 * (np.abs(exact) + np.abs(f))):
            yield "scores off by more than tol"
        if case.name == "OneClassSVM" and w @ (scores[rows, 0] < 0) > model.nu * w.sum() * (
            1 + 1e-9
        ):
            yield "more than nu outside"


def against_libsvm(case, model, K):
    """LIBSVM's coefficients are feasible, so its dual objective is one that ours must reach."""
    if (
        case.name not in ("SVC", "SVR")
        or case.kernel["kernel"] == "sigmoid"
        or np.abs(K).max() > 1e6
    ):
        return
    weights = np.ones(len(case.y)) if case.weights is None else case.weights * 1.0
    if not weights.all():  # It numbers its support vectors among the other rows.
        return
    settings = case.settings | {"kernel": "precomputed", "max_iter": 20_000}
    peer = getattr(svm, case.name)(**settings).fit(K.astype(float), case.y, weights)

    def dual(rows, signs, b):
        gain = (
            b @ signs if signs is not None else b @ case.y[rows] - model.epsilon * np.abs(b).sum()
        )
        return gain - b @ K[np.ix_(rows, rows)] @ b / 2

    pairs = (problems(case.name, each, case.y, weights) for each in (model, peer))
    for ours, theirs in zip(*pairs, strict=True):
        if dual(*ours) < dual(*theirs) - model.tol * np.abs(ours[2] - theirs[2]).sum() - 1e-9:
            yield "an objective worse than LIBSVM's"


def against_highs(case, model, warned):
    """HiGHS solves the whole primal, in several units. Its answers are marked in the user's."""
    X = case.X.astype(float)
    shares = np.ones(len(X)) if case.weights is None else case.weights * 1.0
    shares, (count, width), centre = shares / shares.sum(), X.shape, np.median(X, axis=0)
    distances = np.abs(X - centre)
    usual = [np.median(column[column > 0]) if column.any() else 1 for column in distances.T]
    own = model.classes_[-len(model.coef_) :]
    for label, coef, intercept in zip(own, model.coef_, model.intercept_, strict=True):
        signs = np.where(case.y == label, 1.0, -1.0)
        if not shares @ (signs > 0):
            continue

        def objective(w, b, signs=signs):
            losses = np.maximum(1 - signs * (X.astype(Long) @ w + b), 0)
            return shares @ losses + model.alpha * np.abs(w).sum()

        least = min(objective(np.zeros(width), side) for side in (-1, 1))
        for scales in (
            ()
            if warned
            else (np.array(usual), distances.max(axis=0) + (distances.max(axis=0) == 0))
        ):
            A = signs[:, None] * np.column_stack(
                [(X - centre) / scales, (centre - X) / scales, np.ones(count)]
            )
            costs = np.concatenate([np.tile(model.alpha / scales, 2), [0], shares])
            bounds = [(0, None)] * 2 * width + [(None, None)] + [(0, None)] * count
            matrix = sparse.hstack([sparse.csr_array(-A), -sparse.eye_array(count)])
            found = optimize.linprog(
                costs, matrix, -np.ones(count), bounds=bounds, options={"time_limit": 5}
            )
            if found.x is not None:
                w = (found.x[:width] - found.x[width : 2 * width]) / scales
                least = min(least, objective(w, found.x[2 * width] - centre.astype(Long) @ w))
        if objective(coef, intercept) > least * (1 + 1e-4) + 1e-8 + 1e-15 * abs(intercept):
            yield "worse than a constant" if warned else "an objective worse than HiGHS's"


def run(seed):
    """The case, how its fit ended, the seconds that it took, and the faults found."""
    case = draw(seed)
    X, settings, K = case.form(case.X), case.settings, None
    if case.kernel:
        K = exact_kernel(case.X, **case.kernel)
        if case.given != "features" and np.abs(K).max() < 1e100:
            K = (X := K.astype(float)).astype(Long)
            settings = settings | {"kernel": "precomputed"}
            if case.given == "callable":
                settings["kernel"] = lambda A, B, K=X: K[np.ix_(np.ravel(A), np.ravel(B))]
                X = np.arange(len(K))[:, None]
    if case.name in ("SVC", "NuSVC"):
        settings = settings | {"decision_function_shape": "ovo"}
    model, start = getattr(leansvm, case.name)(**settings), time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(X, case.y, case.weights)
        except ValueError as error:
            if any(words in str(error) for words in REFUSALS):
                return case, "refused", 0.0, set()
            raise
        seconds = time.perf_counter() - start
        scores = (model.predict if case.name.endswith("R") else model.decision_function)(X)
    faults = {
        f"stray warning: {each.message}" for each in caught if each.category is RuntimeWarning
    }
    warned = bool(model.fit_status_)
    if warned and not caught:
        faults.add("stopped short without a word")
    with warnings.catch_warnings(action="ignore"):
        if case.name == "L1SVC":
            faults |= {*against_highs(case, model, warned)}
        else:
            faults |= {*judge_kernel_model(case, model, K, scores.reshape(len(K), -1), warned)}
            faults |= set() if warned else {*against_libsvm(case, model, K)}
    return case, "warned" if warned else "exact", seconds, faults


if __name__ == "__main__":
    tally = Counter()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for seed in range(*map(int, sys.argv[1:])):
        try:
            signal.alarm(20 if not tally else 4)
            case, outcome, seconds, faults = run(seed)
        except (Exception, KeyboardInterrupt) as error:
            case, outcome, seconds, faults = draw(seed), "raised", 0, {repr(error)[:120]}
        signal.alarm(0)
        tally.update([outcome, *faults, *["over 2 s"] * (seconds > 2)])
        if faults or seconds > 2 or (outcome == "warned" and not case.flaws):
            facts = (
                case.name,
                case.X.shape,
                case.settings,
                case.given,
                case.flaws,
                case.weights is not None,
            )
            print(seed, outcome, f"{seconds:.1f} s", *faults, "|", *facts, flush=True)
    print(dict(tally))
