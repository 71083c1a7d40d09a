"""The kernel matrix of rows that stay on the workers.

The driver runs the same solver as in memory, and holds some numbers for each row. It fetches the
rows of its blocks, and the workers apply the changes to all others.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leansvm.cluster import pieces
from leansvm.cluster.partitions import Partitions
from leansvm.cluster.pieces import Terms
from leansvm.cluster.session import Parcel
from leansvm.kernels.columns import DOUBLE, interleave
from leansvm.kernels.gram import ComputedGram, activation_for, apply, frame_for, single_weights
from leansvm.kernels.rows import FAR, Frame, Rows
from leansvm.kernels.threads import Team
from leansvm.kernels.tiles import Activation
from leansvm.model.kernel import Kernel
from leansvm.model.matrices import Matrix, extremes

# In multiplications: less work than this takes the driver no longer than a round trip.
_WORTH_A_TRIP = 4e9


class SpreadGram(ComputedGram):
    in_memory = False

    def __init__(self, kernel: Kernel, data: Partitions) -> None:
        self._kernel, self._data = kernel, data
        sample = data.rows(data.draw(128, np.random.default_rng(0)))
        # All partitions share the frame, so none may give the features new numbers.
        frame = frame_for(kernel, sample)._replace(features=np.empty(0, np.int64))
        rows = self._spread(frame)
        if kernel.name == "rbf" and rows.half_norms.max() > FAR:
            ends = np.concatenate(data.session.ask(extremes, data.X))
            rows = self._spread(frame.for_far_rows(ends))
        self._hold(kernel, activation_for(kernel, rows), rows)

    def _spread(self, frame: Frame) -> Rows:
        """Have the workers store their rows in this frame. Return all but the features."""
        data, self._frame = self._data, frame
        self._parts = data.session.map(_stored, data.X, frame=frame)
        half_norms, lengths = np.hstack(data.session.ask(_outline, self._parts))
        starts, none = np.cumsum(np.append(0, lengths), dtype=np.int64), np.empty(0)
        return Rows(none, none, starts, half_norms, data.width, frame.dense, none, frame.scale)

    def _at_hand(self, which: np.ndarray, like: np.ndarray) -> tuple[Rows, np.ndarray]:
        places, inverse = np.unique(which, return_inverse=True)
        return self._frame.store(self._data.rows(places)), inverse

    def effort(self, rows: int, columns: int) -> int:
        return rows + columns if self._kernel.name == "linear" else rows * columns

    def apply(
        self, which: np.ndarray, columns: np.ndarray, by: np.ndarray, like: np.ndarray, team: Team
    ) -> np.ndarray:
        data, session = self._data, self._data.session
        team.check()
        like = DOUBLE if self._kernel.name == "linear" else like
        applied = partial(_applied, frame=self._frame, activation=self.activation, dtype=like.dtype)
        (places, inverse), order = np.unique(which, return_inverse=True), np.argsort(columns)
        columns, by = columns[order], by[order]
        if len(places) < data.room and len(places) * len(columns) * self.cost < _WORTH_A_TRIP:
            terms = Terms.of(self._kernel, data.rows(columns), np.arange(len(by)), by)
            rows, places = self._at_hand(places, like)
            return applied(_Stored(rows), places, terms, team=team)[inverse]

        session.traffic["rounds"] += 1
        own, cuts = data.split(columns), np.searchsorted(columns, data.starts[1:-1])
        parts = session.map(Terms.of, [self._kernel] * len(own), data.X, own, np.split(by, cuts))
        merged = session.submit(pieces.merged, parts)
        asked = [
            (part, own)
            for part, own in zip(self._parts, data.split(places), strict=True)
            if len(own)
        ]
        sums = session.ask(applied, *zip(*asked, strict=True), [merged] * len(asked))
        return np.concatenate(sums)[inverse]


# The rest runs on the workers too.


@dataclass(frozen=True)
class _Stored(Parcel):
    rows: Rows


def _stored(X: Matrix, frame: Frame) -> _Stored:
    return _Stored(frame.store(X))


def _outline(part: _Stored) -> np.ndarray:
    return np.array([part.rows.half_norms, np.diff(part.rows.starts)])


def _applied(
    part: _Stored,
    which: np.ndarray,
    terms: Terms,
    frame: Frame,
    activation: Activation,
    dtype: np.dtype,
    team: Team | None = None,
) -> np.ndarray:
    columns = interleave(frame.store(terms.X), np.arange(len(terms.by)), np.empty(0, dtype))
    weights = single_weights(terms.by)
    return apply(activation, part.rows, which, columns, weights, 1, team or Team(1))[:, 0]
