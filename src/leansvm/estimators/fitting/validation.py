"""Checks of what users pass in: parameters, rows, labels and weights."""

from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Integral, Real
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from leansvm.model.matrices import Matrix, RowsLike, well_formed

type Seed = int | np.random.RandomState | None

# The types that the compiled loops read as they are. Any other becomes the first.
_COMPACT = [np.float64, np.float32, np.uint8]


class Rule(NamedTuple):
    holds: Callable[[Any], bool]
    wording: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(lambda v: self.holds(v) or other.holds(v), f"{self.wording} or {other.wording}")


def one_of(*names: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in names, " or ".join(map(repr, names)))


def whole_from(least: int, most: int = 2**62) -> Rule:
    return Rule(
        lambda v: isinstance(v, Integral) and least <= int(v) <= most,
        f"a whole number from {least}",
    )


def number(holds: Callable[[float], bool], wording: str) -> Rule:
    return Rule(lambda v: isinstance(v, Real) and holds(float(v)), wording)


NONE = Rule(lambda v: v is None, "None")
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")
POSITIVE = number(lambda v: 0 < v < np.inf, "a positive number")
COST = number(lambda v: v > 0, "a positive number or infinity")
NOT_NEGATIVE = number(lambda v: 0 <= v < np.inf, "a number from 0")
SHARE = number(lambda v: 0 < v <= 1, "a number above 0 and at most 1")
JOBS = NONE | Rule(lambda v: isinstance(v, Integral) and v != 0, "a whole number other than 0")
CLASS_WEIGHT = NONE | one_of("balanced") | Rule(lambda v: isinstance(v, dict), "a dict")


def check_parameters(estimator: BaseEstimator, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        if not rule.holds(value := getattr(estimator, name)):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rule.wording}. "
                f"Got {value!r} instead."
            )


def in_one_step[Method: Callable[..., object]](fit: Method) -> Method:
    """Run a fit on a draft, whose state then replaces the estimator's at once.

    A fit that fails or is interrupted leaves no trace, and other threads never see half a model.
    """

    @wraps(fit)
    def run(self: object, /, *arguments: object, **options: object) -> object:
        draft = snapshot(self)
        draft.__dict__ = vars(draft).copy()
        fit(draft, *arguments, **options)
        self.__dict__ = vars(draft)
        return self

    return cast(Method, run)


def snapshot[Model](estimator: Model) -> Model:
    """The estimator as it is now, whatever a fit in another thread makes of it."""
    view = object.__new__(type(estimator))
    view.__dict__ = vars(estimator)
    return view


def training_data(
    estimator: BaseEstimator, X: RowsLike, y: ArrayLike, compact: bool = False
) -> tuple[Matrix, np.ndarray]:
    """The rows come in float64, unless they are `compact` and may stay so."""
    vars(estimator).pop("traffic_", None)  # That of an earlier fit, on a cluster.
    dtype = _COMPACT if compact else np.float64
    return validate_data(estimator, well_formed(X), y, accept_sparse="csr", dtype=dtype, order="C")


def rows_to_score(estimator: BaseEstimator, X: RowsLike, compact: bool = False) -> Matrix:
    dtypes = _COMPACT if compact else _COMPACT[:1]
    # scikit-learn's check takes longer than scoring one row, so plain good arrays pass it by.
    if (
        type(X) is np.ndarray
        and X.dtype in dtypes
        and X.shape == (1, estimator.n_features_in_)
        and not hasattr(estimator, "feature_names_in_")
        and np.isfinite(X).all()
    ):
        return X
    return validate_data(estimator, well_formed(X), accept_sparse="csr", dtype=dtypes, reset=False)


def targets(y: ArrayLike) -> np.ndarray:
    return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")


def row_count(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X if hasattr(X, "__len__") else np.asarray(X))


def row_weights(sample_weight: Any, count: int) -> np.ndarray:
    weights = some_weights(sample_weight, count)
    require_weight(weights)
    return weights


def require_weight(weights: np.ndarray) -> None:
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be non-zero.")


def some_weights(sample_weight: Any, count: int) -> np.ndarray:
    """The weights of some of the rows, which may all be zero."""
    if sample_weight is None:
        return np.ones(count)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(count, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight has the shape {weights.shape}, but there are {count} rows."
        )
    if (weights < 0).any():
        raise ValueError("sample_weight has negative values.")
    return weights


class Labels(NamedTuple):
    classes: np.ndarray
    #: Each row's place in `classes`.
    codes: np.ndarray
    class_weights: np.ndarray


def encode_labels(y: ArrayLike, weights: np.ndarray, class_weight: Any) -> Labels:
    """Encode labels and resolve `class_weight`, counting a row as often as its weight says."""
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    return Labels(classes, codes, weigh_classes(classes, np.bincount(codes, weights), class_weight))


def weigh_classes(classes: np.ndarray, totals: np.ndarray, class_weight: Any) -> np.ndarray:
    """Resolve `class_weight` for classes whose rows' weights add up to `totals`."""
    if len(classes) < 2:
        raise ValueError("The number of classes has to be greater than one; got 1 class.")
    present = totals > 0
    if present.sum() < 2:
        raise ValueError("sample_weight is positive for only 1 class, and at least two need it.")
    class_weights = np.ones(len(classes))
    if class_weight == "balanced":
        class_weights[present] = totals[present].mean() / totals[present]
    elif class_weight is not None:
        class_weights = compute_class_weight(class_weight, classes=classes, y=classes)
        if not (np.isfinite(class_weights) & (class_weights >= 0)).all():
            raise ValueError("class_weight must hold finite numbers that are not negative.")
        if np.count_nonzero(class_weights[present]) < 2:
            raise ValueError("class_weight is positive for fewer than two of the classes.")
    return class_weights
