"""Lossless selection: the rows that decide the model of all rows."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from leansvm.estimators.l1svc import L1SVC
from leansvm.estimators.linear import LinearSVC
from leansvm.estimators.svc import SVC
from leansvm.model.matrices import Matrix
from leansvm.selection.models import Model, working_copy
from leansvm.selection.whole import Source, WholeSelector

# Margins of the L1 programme are exact up to this.
_ROUNDING = 1e-7


class SupportSelector(WholeSelector):
    """Keep the support vectors, and whatever else it takes to get the same model from them.

    `estimator_` has every parameter that depends on the rows fixed at its value for all of them:
    gamma is a number, and `class_weight="balanced"` is a dict. `L1SVC` takes a mean over the rows,
    so its `alpha` is divided by the share of the weight that is kept. Its model then has the same
    objective on all rows, and is the same model if that has only one minimum.

    Parameters
    ----------
    estimator : SVC, L1SVC or LinearSVC, default=SVC()
        The model to preserve.

    Attributes
    ----------
    sample_indices_ : array
        The kept rows, in ascending order.
    estimator_ : SVC, L1SVC or LinearSVC
        The model of the kept rows.
    classes_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from leansvm import SVC
    >>> from leansvm.selection import SupportSelector
    >>> SupportSelector(SVC(kernel="linear")).fit_resample([[0], [1], [5], [6]], [0, 0, 1, 1])
    ([[1], [5]], [0, 1])
    """

    def __init__(self, estimator: Model | None = None) -> None:
        self.estimator = estimator

    def _choose(self, source: Source) -> np.ndarray:
        whole = source.fit(working_copy(self._template), self.classes_)
        if whole.class_weight is not None:
            named = zip(self.classes_.tolist(), whole.class_weight_.tolist(), strict=True)
            self._template.set_params(class_weight=dict(named))
        kept = np.union1d(whole.support_, source.firsts[whole.n_support_ == 0])
        if isinstance(whole, L1SVC):
            return self._hold_minimum(whole, source, kept)
        if isinstance(whole, LinearSVC):
            return kept
        # A single free coefficient can be the rounding left over from the others' sum.
        if not len(loose := np.flatnonzero(whole.n_on_margin_ <= 1)):
            return kept
        return np.append(kept, source.find(partial(_intercept_bounds, whole, loose), kept))

    def _calibrate(self, model: SVC, source: Source) -> None:
        """The scores are those of the model of all rows, so its calibration fits them."""
        whole: Any = source.fit(clone(model), self.classes_)
        model.calibration_ = whole.calibration_

    def _hold_minimum(self, whole: L1SVC, source: Source, kept: np.ndarray) -> np.ndarray:
        """Rescale alpha, and admit rows until the minimum found for the kept ones is that of all.

        The support alone can have further minima, which put other rows inside the margin.
        """
        weights = whole.class_weight_
        while True:
            X, codes = source.take(kept)
            share = weights[codes].sum() / (weights @ source.sizes)
            self._template.set_params(alpha=float(whole.alpha / share))
            model = clone(self._template).fit(X, self.classes_[codes])
            # The worst few usually put the others right.
            wrong = source.find(partial(_worst_inside, model, 1 + len(kept) // 10), kept)
            if not len(wrong):
                return kept
            kept = np.union1d(kept, wrong)


def _worst_inside(
    model: L1SVC, count: int, X: Matrix, codes: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Up to `count` rows that are furthest inside the margin."""
    if not len(codes):
        return codes
    least = model._contests.margins(model.decision_function(X), codes).min(axis=1)
    wrong = np.flatnonzero(others & (model.class_weight_[codes] > 0) & (least < 1 - _ROUNDING))
    return wrong[np.argsort(least[wrong], kind="stable")[:count]]


def _intercept_bounds(
    whole: SVC, loose: np.ndarray, X: Matrix, codes: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """The rows that limit the intercepts of the `loose` problems, which no free row pins down.

    Such an intercept is the middle of an interval, whose ends can be set by the nearest row outside
    the margin on either side.
    """
    signs, bounds = whole._contests.signs, []
    for code in np.flatnonzero(signs[:, loose].any(axis=1) & (whole.class_weight_ > 0)):
        rows = np.flatnonzero(others & (codes == code))
        if len(rows):
            scores = whole.decision_function(X[rows]).reshape(len(rows), -1)
            own = loose[signs[code, loose] != 0]
            bounds += rows[(scores[:, own] * signs[code, own]).argmin(axis=0)].tolist()
    return np.array(bounds, int)
