"""What the one-pass selectors share: everything but the decision to keep a row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import validate_data

from leansvm.estimators.fitting import validation as check
from leansvm.model.matrices import Matrix, RowsLike, as_dense, well_formed
from leansvm.selection.base import ModelSelector
from leansvm.selection.models import CALIBRATING, Model, calibrates, gamma_needs_rows, resolved
from leansvm.selection.online.batches import Batch, Store

#: `gamma="scale"` is resolved on this many rows, which wait for their decision until then.
PREFIX = 128


class OnlineSelector(ModelSelector):
    """The base of the one-pass selectors.

    A subclass supplies `_start`, `_offer` and perhaps `_drain`, and calls `_keep`. It may read
    `_template`, `_kept`, `_labels` (the label of each code) and `_declared` (the classes that were
    announced, or None). `_labels` can run ahead of the rows offered, but `_opens_class` does not.
    """

    def _start(self, length: int | None) -> None:
        """Prepare for the first rows. `length` is that of the stream, if it is given whole."""
        raise NotImplementedError

    def _offer(self, batch: Batch) -> None:
        """Take the next rows. Where the stream is cut must not change what is kept."""
        raise NotImplementedError

    def _drain(self) -> None:
        """Decide the rows that are still held."""

    def _keep(self, batch: Batch) -> None:
        """Keep these rows for good."""
        self._kept.add(batch)

    def _opens_class(self, batch: Batch) -> np.ndarray:
        """Mark each row that is the first of its class in the stream."""
        return self._first_positions[batch.codes] == batch.positions

    def partial_fit(self, X: RowsLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Pass the next rows of the stream.

        `classes` lists all labels that can occur. It is optional, and counts on the first call.
        A batch that is refused as invalid leaves the selector as it was.
        """
        if hasattr(self, "n_samples_seen_"):
            self._continue(X, y, classes, fresh=False)
        else:
            self._check_parameters()
            check.in_one_step(OnlineSelector._continue)(self, X, y, classes, fresh=True)
        return self

    def _continue(self, X: Any, y: Any, classes: Any, fresh: bool) -> None:
        X, y = validate_data(
            self, well_formed(X), y, accept_sparse="csr", dtype=np.float64, order="C", reset=fresh
        )
        declared = None if classes is None else unique_labels(column_or_1d(classes))
        if fresh:
            self._open(X, y, declared, None)
        elif declared is not None and (
            self._declared is None or not np.array_equal(declared, self._declared)
        ):
            raise ValueError(
                f"classes={declared.tolist()} is not what the first call to partial_fit gave."
            )
        self._pass(X, y)

    def finish(self) -> Self:
        """Decide the rows that are still held. The stream may go on afterwards."""
        self._require_stream()
        with self._deciding():
            self._release()
            self._drain()
        return self

    def _fit(self, X: Matrix, labels: check.Labels) -> None:
        y = labels.classes[labels.codes]
        self._open(X, y, labels.classes, len(y))
        self._pass(X, y)
        self.finish()
        if calibrates(model := self._model()):
            rows = np.random.default_rng(0).permutation(len(y))[:CALIBRATING]
            model._calibrate_on(X[rows], labels.codes[rows])

    def _open(
        self, X: Matrix, y: np.ndarray, declared: np.ndarray | None, length: int | None
    ) -> None:
        self.n_samples_seen_, self._unfinished = 0, False
        self._declared, self._length = declared, length
        self._labels, self._first_positions = y[:0].copy(), np.empty(0, int)
        self._kept = Store(X.shape[1], not sparse.issparse(X))
        self._prefix: Store | None = Store(X.shape[1], self._kept.dense)
        self._models: dict[int, Model] = {}

    def _pass(self, X: Matrix, y: np.ndarray) -> None:
        X = as_dense(X) if self._kept.dense else sparse.csr_array(X)
        batch = Batch(X, self._encode(y), self.n_samples_seen_ + np.arange(len(y)))
        with self._deciding():
            self.n_samples_seen_ += batch.size
            if self._prefix is not None:
                length = PREFIX if gamma_needs_rows(self.estimator) else 1
                missing = length - len(self._prefix)
                self._prefix.add(batch.take(slice(missing)))
                if len(self._prefix) == length:
                    self._release()
                batch = batch.take(slice(missing, None))
            if batch.size:
                self._offer(batch)

    @contextmanager
    def _deciding(self) -> Iterator[None]:
        """Refuse to go on after a failure half way, which could keep rows twice or skip them."""
        if self._unfinished:
            raise RuntimeError(
                "An earlier call failed or was interrupted while it decided rows, so this stream "
                "cannot go on. The rows kept until then are in kept_rows_."
            )
        self._unfinished = True
        yield
        self._unfinished = False

    def _release(self) -> None:
        """Resolve gamma on the prefix, and offer its rows."""
        if self._prefix is not None:
            prefix, self._prefix = self._prefix.rows, None
            self._template = resolved(self.estimator, prefix.X, prefix.codes)
            self._start(self._length)
            self._offer(prefix)

    def _encode(self, y: np.ndarray) -> np.ndarray:
        """Return the code of each label, and note the classes that are new."""
        present, firsts, places = np.unique(y, return_index=True, return_inverse=True)
        codes = {label: code for code, label in enumerate(self._labels.tolist())}
        new = np.sort(firsts[[label not in codes for label in present.tolist()]])
        if len(new):
            # This also refuses continuous targets, and a mixture of strings and numbers.
            known = self._labels if self._declared is None else self._declared
            classes = unique_labels(y[new], known) if len(known) else unique_labels(y[new])
            if self._declared is not None and len(classes) > len(known):
                strangers = np.setdiff1d(classes, known).tolist()
                raise ValueError(f"The labels {strangers} are not in classes={known.tolist()}.")
            codes |= {label: len(codes) + rank for rank, label in enumerate(y[new].tolist())}
            self._labels = np.concatenate([self._labels, y[new]])
            self._first_positions = np.append(self._first_positions, self.n_samples_seen_ + new)
        return np.array([codes[label] for label in present.tolist()])[places]

    def _require_stream(self) -> None:
        if not hasattr(self, "n_samples_seen_"):
            raise NotFittedError(
                f"This {type(self).__name__} has seen no rows. Call fit or partial_fit first."
            )

    def _in_order(self) -> Batch:
        self._require_stream()
        kept = self._kept.rows
        return kept.take(np.argsort(kept.positions))

    def _train(self, X: Matrix, y: np.ndarray) -> Model:
        model = clone(self._template)
        if isinstance(model.class_weight, dict) and self._length is None:
            # The estimator would refuse the weight of a class that is still to come.
            present = set(y.tolist())
            model.class_weight = {k: v for k, v in model.class_weight.items() if k in present}
        return model.fit(X, y)

    def _model(self) -> Model:
        # A fresh fit, so that it is what anyone gets from these rows. It is made only on demand.
        if len(self.classes_) < 2:
            raise NotFittedError(
                f"This {type(self).__name__} has not kept rows of two classes yet. Pass more rows, "
                "or call finish() to decide those that it holds."
            )
        if (count := len(self._kept)) not in self._models:
            model = self._named(self._train(self.kept_rows_, self.kept_labels_))
            self._models.clear()
            self._models[count] = model
        return self._models[count]

    @property
    def estimator_(self) -> Model:  # type: ignore[override]
        """The model of the rows kept so far."""
        return self._model()

    @property
    def sample_indices_(self) -> np.ndarray:  # type: ignore[override]
        """The places in the stream of the rows kept so far, in ascending order."""
        self._require_stream()
        return np.sort(self._kept.rows.positions)

    @property
    def classes_(self) -> np.ndarray:  # type: ignore[override]
        """The sorted labels of the rows kept so far."""
        self._require_stream()
        return np.sort(self._labels[np.flatnonzero(np.bincount(self._kept.rows.codes))])

    @property
    def kept_rows_(self) -> Matrix:
        """The rows at `sample_indices_`, in float64."""
        return self._in_order().X

    @property
    def kept_labels_(self) -> np.ndarray:
        """The labels at `sample_indices_`."""
        codes = self._in_order().codes
        return self._labels[codes]
