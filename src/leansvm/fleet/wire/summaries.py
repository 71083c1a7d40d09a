"""One scaling for all sensors, from what each says of the rows that it has seen."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from leansvm.estimators.scaling import AutoScaler
from leansvm.fleet.wire.messages import Summary
from leansvm.fleet.wire.packing import pack, shortened, unpack, unpack_rows, with_width
from leansvm.model.affine import Affine, Moments

# Rows at least this wide and this empty stay sparse, so they are not centred.
_WIDE, _EMPTY = 100, 0.05
# A summary is sent again once the rows have grown by the first factor, if it has changed by the
# share, and at the second factor in any case, since the hub weighs summaries by their counts.
_SOON, _CHANGE, _LATE = 1.25, 0.25, 8
_SAMPLE = 500


def _stated(summary: Summary, width: int) -> Moments:
    assert summary.columns is not None
    means, deviations, measured = (unpack(part, width) for part in summary.columns)
    return Moments(summary.count, means, deviations**2, np.abs(measured))


class Summariser:
    """Follows a sensor's stream, from its start or from an earlier summary."""

    def __init__(self, earlier: Summary | None = None) -> None:
        self._moments, self._peak = Moments(), earlier.peak if earlier else 0.0
        if earlier:
            width = summary_width(earlier)
            known = _stated(earlier, width) if earlier.columns else Moments()
            self._moments = known._replace(rows=earlier.count)
        self._told, self._told_peak = self._moments, self._peak
        self._sample, self._rule = sparse.csr_array((0, 0)), AutoScaler()

    def add(self, X: sparse.csr_array) -> None:
        self._moments = self._moments.joined(Moments.of(X))
        self._peak = max(self._peak, float(np.abs(X.data).max(initial=0)))
        if (room := _SAMPLE - self._sample.shape[0]) > 0:
            width = max(self._sample.shape[1], X.shape[1])
            parts = [with_width(part, width) for part in (self._sample, X[:room])]
            self._sample, self._rule = sparse.vstack(parts, format="csr"), AutoScaler()

    def news(self, method: str, last: bool = False) -> Summary | None:
        """A summary for a hub that scales by `method`, if one is worth its bytes."""
        now, told = self._moments, self._told.widened(len(self._moments.means))
        if not self._sample.shape[1] or now.rows < (told.rows + 1 if last else _SOON * told.rows):
            return None
        # The first rows show whether these are images, text or a table.
        if (rule := self._rule).method != method or not hasattr(rule, "method_"):
            rule = self._rule = AutoScaler(method).fit(self._sample)
        changed = self._peak > (1 + _CHANGE) * self._told_peak
        if rule.method_ == "standard":
            moves = np.abs(now.means - told.means) + np.abs(now.deviations - told.deviations)
            changed = bool((moves > _CHANGE * now.deviations + 1e-12 * np.abs(now.means)).any())
        if not (changed or last or now.rows >= _LATE * told.rows):
            return None
        self._told, self._told_peak = now, self._peak
        if rule.method_ == "standard":
            error = now.deviations / 1000
            means, deviations = shortened(now.means, error), shortened(now.deviations, error)
            columns = pack(means), pack(deviations), pack(now.measured > 0)
            return Summary(int(now.rows), self._peak, None, columns)
        excess = (rule.scale_ / rule.scale_.min() - 1).clip(max=1e30).astype(np.float32)
        if excess.any():
            return Summary(int(now.rows), float(rule.scale_.min()), pack(excess))
        return Summary(int(now.rows), self._peak)


def summary_width(summary: Summary) -> int:
    """The columns that a summary speaks of. This refuses one that is malformed."""
    return unpack_rows([*(summary.columns or ()), summary.excess or pack([])]).shape[1]


def pooled_scaler(method: str, summaries: Sequence[Summary], X: sparse.csr_array) -> AutoScaler:
    """The scaler of all rows that the sensors have seen. `X` is the rows that they have sent."""
    tables = [summary for summary in summaries if summary.columns]
    if not (tables if method == "standard" else summaries):
        return AutoScaler(method).fit(X)
    scaler, width = AutoScaler(method), X.shape[1]
    filled = X.nnz / (X.shape[0] * width)
    scaler.n_features_in_, scaler.method_ = width, method
    if method == "auto":
        votes = sum(summary.count * (1 if summary.columns else -1) for summary in summaries)
        scaler.method_ = "standard" if votes > 0 else "max"
    scaler.offset_, scaler.scale_ = np.zeros(width), np.ones(width)
    if scaler.method_ == "max":
        for summary in summaries:
            if summary.excess:
                scaler.scale_ = np.maximum(scaler.scale_, 1 + unpack(summary.excess, width))
        scaler.scale_ *= max(summary.peak for summary in summaries) or 1.0
    elif scaler.method_ == "standard":
        moments = Moments()
        for summary in tables:
            moments = moments.joined(_stated(summary, width))
        chosen = (moments.measured > 0) | (method != "auto")
        centred = chosen & (width < _WIDE or filled >= _EMPTY)
        scaler.offset_, scaler.scale_ = Affine.standardising(moments, chosen, centred)
    scaler.dense_ = bool(scaler.offset_.any() or filled >= 0.5)
    return scaler
