"""Scaling that suits images, sparse text and columns in mixed units."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from leansvm.estimators.fitting.validation import in_one_step
from leansvm.model.affine import Affine, Moments
from leansvm.model.matrices import RowsLike, as_dense, extremes, well_formed

METHODS = ("auto", "none", "standard", "max")


class AutoScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Compute ``(X - offset_) / scale_``, by a rule chosen to suit the data.

    Parameters
    ----------
    method : {"auto", "none", "standard", "max"}, default="auto"
        "max" divides all columns by one factor, the largest magnitude. "standard" gives each
        column unit variance and, unless that would fill a sparse matrix of text, zero mean.
        "auto" takes "max" for images and text, where standardising would blow up rare pixels and
        words, and "standard" for other tables, except that it leaves 0/1 columns as they are.
    mixed : bool, default=False
        Whether the rows are known to be measurements beside encoded categories. They are then
        never taken for images or text, and sparse rows stay sparse when centred.

    Attributes
    ----------
    method_ : str
        The method in use; never "auto".
    offset_, scale_ : ndarray of shape (n_features,)
    dense_ : bool
        Whether sparse rows come out dense, because they are centred or were mostly filled.

    Examples
    --------
    >>> scaler = AutoScaler().fit([[1000, 0], [3000, 1]])
    >>> scaler.method_, scaler.transform([[3000, 1]])
    ('standard', array([[1., 1.]]))
    """

    def __init__(self, method: str = "auto", mixed: bool = False) -> None:
        self.method = method
        self.mixed = mixed

    @in_one_step
    def fit(self, X: RowsLike, y: ArrayLike | None = None) -> Self:
        """Choose the rule, and learn the offsets and scales."""
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        X = validate_data(self, well_formed(X), accept_sparse="csr")
        columns = _describe(X)
        auto, text = self.method == "auto", not self.mixed and _is_text(columns)
        self.method_, excess = self.method, np.ones(X.shape[1])
        if auto and text:
            excess = _excess(X, columns)
            # Counts that are all in fair use take no harm from being standardised.
            even = np.quantile(columns.filled, 0.1) > max(0.01, np.median(columns.filled) / 3)
            self.method_ = "standard" if even and (excess > 1).any() else "max"
        elif auto:
            self.method_ = "max" if not self.mixed and _is_image(X, columns) else "standard"

        self.offset_, self.scale_ = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if self.method_ == "max":
            peaks = np.maximum(columns.high, -columns.low)
            self.scale_ = excess * ((peaks / excess).max() or 1.0)
        elif self.method_ == "standard":
            chosen = ~(columns.indicator & auto)
            # Centring would fill a sparse matrix of words or of categories.
            empty = (text | (self.mixed & columns.indicator)) & sparse.issparse(X)
            self.offset_, self.scale_ = Affine.standardising(Moments.of(X), chosen, chosen & ~empty)
        centred = self.offset_.any() and not self.mixed
        self.dense_ = bool(centred or columns.filled.mean() >= 0.5)
        return self

    def transform(self, X: RowsLike) -> Any:
        """Scale rows. Bytes and float32 give float32, which halves the memory of images."""
        check_is_fitted(self)
        X = validate_data(self, well_formed(X), accept_sparse="csr", reset=False)
        return Affine(self.offset_, self.scale_)(X, self.dense_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Ranges(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    filled: np.ndarray  # the share of rows that are not 0
    indicator: np.ndarray  # whether every value is 0 or 1


def _describe(X: Any) -> _Ranges:
    nonzero, ones = np.ravel((X != 0).sum(axis=0)), np.ravel((X == 1).sum(axis=0))
    low, high = (each.astype(float) for each in extremes(X))
    return _Ranges(low, high, nonzero / X.shape[0], nonzero == ones)


def _is_text(columns: _Ranges) -> bool:
    """Whether the columns are many and rarely used, as words are.

    A table with many 0/1 columns is mostly zeros too, but its other columns are filled.
    """
    if len(columns.filled) < 100:
        return False
    others = columns.filled[~columns.indicator]
    return bool(columns.filled.mean() < 0.05 or len(others) == 0 or np.median(others) < 0.25)


def _is_image(X: Any, columns: _Ranges) -> bool:
    """Whether the columns are many and measured on one scale, as pixels are."""
    low, high = columns.low, columns.high
    if len(low) < 48 or (high == low).all():
        return False
    shares = (high - low) / (high.max() - low.min())
    # Pixels near the edge may stay faint, but then they are nearly always the background. A column
    # that is faint and in use has a smaller unit.
    if len(faint := np.flatnonzero((shares > 0) & (shares < 1 / 8))):
        some = as_dense(X[:, faint])
        if np.mean((some != low.min()) & (some != high.max()), axis=0).max() > 0.1:
            return False
    if X.dtype == np.uint8 or (low.min() == 0 and high.max() == 255):
        return True
    full_range = shares[shares > 0] >= 1 / 4
    shared_background = max(np.mean(low == low.min()), np.mean(high == high.max())) >= 0.5
    return bool(full_range.all() or (shared_background and full_range.mean() >= 1 / 3))


def _excess(X: Any, columns: _Ranges) -> np.ndarray:
    """Divisors that keep a column such as a length or a price from drowning the words beside it.

    A common word has a high peak too, but its usual value is not far above the others'.
    """
    peaks = np.maximum(columns.high, -columns.low)
    if not peaks.any():
        return np.ones_like(peaks)
    ratios = peaks / np.median(peaks[peaks > 0])
    usual = np.ravel(abs(X).sum(axis=0, dtype=float)) / np.maximum(columns.filled * X.shape[0], 1)
    measured = (columns.filled >= 0.9) | (usual > 10 * np.median(usual[peaks > 0])) & (
        columns.filled > 0.02
    )
    return np.where(measured & (ratios > 10), ratios, 1.0)
