"""Lossless selection: the rows that decide the model of all rows."""

import numpy as np
from sklearn.base import clone

from leansvm.estimators.l1svc import L1SVC
from leansvm.estimators.svc import SVC
from leansvm.kernels.rows import Matrix
from leansvm.selection.base import ModelSelector
from leansvm.selection.models import Model, margins, problem_signs, working_copy

# Margins of the L1 programme are exact up to this.
_ROUNDING = 1e-7


class SupportSelector(ModelSelector):
    """Keep the support vectors, and whatever else it takes to get the same model from them.

    `estimator_` has every parameter that depends on the rows fixed at its value for all of them:
    gamma is a number, and `class_weight="balanced"` is a dict. `L1SVC` takes a mean over the rows,
    so its `alpha` is divided by the share of the weight that is kept. Its model then has the same
    objective on all rows, and is the same model if that has only one minimum.

    Parameters
    ----------
    estimator : SVC or L1SVC, default=SVC()
        The model to preserve.

    Attributes
    ----------
    sample_indices_ : array
        The kept rows, in ascending order.
    estimator_ : SVC or L1SVC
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

    def _select(self, X: Matrix, codes: np.ndarray) -> np.ndarray:
        y = self.classes_[codes]
        whole = working_copy(self._template).fit(X, y)
        if whole.class_weight is not None:
            named = zip(self.classes_.tolist(), whole.class_weight_.tolist(), strict=True)
            self._template.set_params(class_weight=dict(named))
        kept = np.zeros(len(codes), bool)
        kept[whole.support_] = True
        firsts = np.unique(codes, return_index=True)[1]
        kept[firsts[whole.n_support_ == 0]] = True
        if isinstance(whole, L1SVC):
            self._hold_minimum(whole, X, codes, kept)
        else:
            kept[_intercept_bounds(whole, X, codes, ~kept)] = True
        return np.flatnonzero(kept)

    def _hold_minimum(self, whole: L1SVC, X: Matrix, codes: np.ndarray, kept: np.ndarray) -> None:
        """Rescale alpha, and admit rows until the minimum found for the kept ones is that of all.

        The support alone can have further minima, which put other rows inside the margin.
        """
        weights = whole.class_weight_[codes]
        signs = problem_signs(whole, len(self.classes_))[codes]
        while True:
            self._template.set_params(alpha=float(whole.alpha * weights.sum() / (weights @ kept)))
            model = clone(self._template).fit(X[kept], self.classes_[codes[kept]])
            found = margins(model.decision_function(X), signs)
            found[kept | (weights == 0)] = np.inf
            wrong = np.flatnonzero(found.min(axis=1) < 1 - _ROUNDING)
            if not len(wrong):
                return
            # The worst few usually put the others right.
            order = np.argsort(found[wrong].min(axis=1), kind="stable")
            kept[wrong[order[: 1 + kept.sum() // 10]]] = True


def _intercept_bounds(whole: SVC, X: Matrix, codes: np.ndarray, others: np.ndarray) -> list[int]:
    """The rows that limit an intercept which no free support vector pins down.

    Such an intercept is the middle of an interval, whose ends can be set by the nearest row outside
    the margin on either side.
    """
    signs, bounds = problem_signs(whole, len(whole.classes_)), []
    # A single free coefficient can be the rounding left over from the others' sum.
    loose = np.flatnonzero(whole.n_on_margin_ <= 1)
    for code in np.flatnonzero(signs[:, loose].any(axis=1) & (whole.class_weight_ > 0)):
        rows = np.flatnonzero(others & (codes == code))
        if len(rows):
            scores = whole.decision_function(X[rows]).reshape(len(rows), -1)
            own = loose[signs[code, loose] != 0]
            bounds += rows[(scores[:, own] * signs[code, own]).argmin(axis=0)].tolist()
    return bounds
