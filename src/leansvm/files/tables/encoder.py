"""The step that turns a table's columns into numbers."""

from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, groupby
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from leansvm.files.tables import features, prose
from leansvm.files.tables.frames import as_table, columns_for
from leansvm.files.tables.table import Origin, Schema, Table
from leansvm.kernels.threads import thread_count
from leansvm.words import quoted

MAX_CATEGORIES = 100_000
# Rows with more indicators than this come out sparse, if few of their features are not 0.
_DENSE_CATEGORIES = 150
_THREADED_ROWS = 100_000

#: A column, its rule, and the place of its first feature.
_Job = tuple[Any, features.Rule, int]


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encode categories and dates, fill missing cells, and leave out identifiers.

    It takes a `Table`, a data frame, a dictionary of columns, a list of records, or a 2-D array.
    After `fit`, columns are matched by name, in any order or letter case, and an array's by
    position. A table's `prose` becomes TF-IDF features, and its numbers are then standardised
    here, since no scaler could tell them from the words. docs/tables.md has the rules.

    Attributes
    ----------
    rules_ : dict
        For each column, its "kind" ("numbers", "categories", "dates", "text", or None if it
        is left out) and what was learnt about it.
    origin_ : tuple
        The columns of the training file, its target, and whether it had a header.
    date_orders_ : dict
        "dmy" or "mdy" for each column whose training dates were written in that order.
    utc_ : bool
        Whether times with a zone are turned into UTC, as they are unless an old file was loaded.
    sparse_ : bool
        Whether rows come out as a CSR matrix, because the categories or words are many.
    n_features_in_ : int

    Examples
    --------
    >>> encoder = TableEncoder().fit({"size": [1, 2, 6], "colour": ["red", "blue", "red"]})
    >>> encoder.get_feature_names_out().tolist()
    ['size', 'colour=blue', 'colour=red']
    >>> encoder.transform({"Colour": ["red", "green"], "Size": [None, 3]}).tolist()
    [[2.0, 0.0, 1.0], [3.0, 0.0, 0.0]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a rule for each column."""
        table = as_table(X)
        if 0 in table.shape:
            raise ValueError(f"cannot learn from a table of shape {table.shape}")
        rules = {name: _rule(table, name) for name in table.columns}
        n_used = sum(rule["kind"] is not None for rule in rules.values())
        if not n_used:
            reasons = " or ".join(sorted({str(rule["reason"]) for rule in rules.values()}))
            raise ValueError(f"no column is left to learn from: {quoted(rules)} ({reasons})")
        sizes = {name: len(rule.get("categories") or ()) for name, rule in rules.items()}
        if (total := sum(sizes.values())) > MAX_CATEGORIES:
            largest = max(sizes, key=sizes.__getitem__)
            raise ValueError(
                f"the table has {total:,} categories, and the limit is {MAX_CATEGORIES:,}; "
                f"--drop {largest!r} would leave out {sizes[largest]:,}"
            )
        self.rules_: dict[str, features.Rule] = rules
        self.origin_: tuple[Any, ...] = tuple(table.origin)
        self.date_orders_, self.utc_ = dict(table.date_orders), True
        self.sparse_ = bool(table.prose) or total > max(_DENSE_CATEGORIES, 4 * n_used)
        self.n_features_in_ = len(rules)
        return self

    def transform(self, X: Any) -> Any:
        """The features of some rows, as float64."""
        columns = columns_for(X, self.schema())
        parts: list[Any] = []
        for is_text, names in groupby(columns, lambda name: self.rules_[name]["kind"] == "text"):
            own, rules = zip(*((columns[name], self.rules_[name]) for name in names), strict=True)
            if is_text:
                parts += map(prose.weighted, map(features.text_of, own), rules, strict=True)
            else:
                widths = list(map(features.width, rules))
                jobs = list(zip(own, rules, accumulate(widths, initial=0), strict=False))
                parts.append(
                    (_sparse if self.sparse_ else _dense)(jobs, (len(own[0]), sum(widths)))
                )
        return parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each feature, such as "age", "sex=male" or "date (weekend)"."""
        check_is_fitted(self)
        names = (features.feature_names(*each) for each in self.rules_.items())
        return np.array([name for some in names for name in some], dtype=object)

    def schema(self) -> Schema:
        """What `read` needs, as its argument `like`, to read a later file for this encoder."""
        check_is_fitted(self)
        kinds = {name: rule["kind"] for name, rule in self.rules_.items()}
        return Schema(kinds, Origin(*self.origin_), self.date_orders_, self.utc_)

    def notes(self) -> list[str]:
        """A line for each thing that is done to the columns."""
        check_is_fitted(self)
        groups: dict[str, list[str]] = {}
        for name, rule in self.rules_.items():
            if rule["kind"] is None:
                groups.setdefault(f"Left out, as {rule['reason']}", []).append(name)
            elif rule["kind"] == "categories":
                groups.setdefault("Encoded as categories", []).append(name)
                if rule["n_respelt"]:
                    groups.setdefault("Rare spellings joined to the usual one", []).append(name)
            elif rule["kind"] == "text":
                title = f"Free text, encoded as TF-IDF of {len(rule['words']):,} words"
                groups.setdefault(title, []).append(name)
            elif rule["kind"] == "dates":
                parts = dict.fromkeys(part.partition(",")[0] for part in rule["parts"])
                groups.setdefault(f"Dates, encoded as {', '.join(parts)}", []).append(name)
        lines = [f"{title}: {quoted(names)}." for title, names in groups.items()]
        if gaps := {name: n for name, rule in self.rules_.items() if (n := rule.get("n_missing"))}:
            total = sum(gaps.values())
            lines.append(f"Filled {total:,} missing cell{'s' * (total > 1)} in {quoted(gaps)}.")
        return lines

    def unknown_categories(self, X: Any) -> dict[str, list[str]]:
        """For each column that has some, the categories in X that have no feature."""
        found = {
            name: features.unknown_categories(column, self.rules_[name])
            for name, column in columns_for(X, self.schema()).items()
            if self.rules_[name]["kind"] == "categories"
        }
        return {name: texts for name, texts in found.items() if texts}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _rule(table: Table, name: str) -> features.Rule:
    column = table.columns[name]
    if name in table.identifiers:
        return {"kind": None, "reason": "like identifiers"}
    if name in table.prose:
        return prose.learn(features.text_of(column))
    rule = features.learn(column, name in table.literal)
    if name in table.trends and rule["kind"] and isinstance(column, np.ndarray):
        rule = features.of_trend(column, rule, table.trends[name])
    if table.prose and rule["kind"] and isinstance(column, np.ndarray):
        return features.standardised(column, rule)
    return rule


def _dense(jobs: list[_Job], shape: tuple[int, int]) -> np.ndarray:
    matrix = np.zeros(shape, order="F")

    def fill(job: _Job) -> None:
        column, rule, start = job
        if rule["kind"] == "categories":
            places = features.category_places(column, rule)
            rows = np.flatnonzero(places >= 0)
            matrix[rows, start + places[rows]] = 1
        else:
            for place, values in enumerate(features.measurements(column, rule), start):
                matrix[:, place] = values

    # Most of the time goes to the first touch of new memory, which threads can share.
    with ThreadPoolExecutor(thread_count(None)) as threads:
        list((threads.map if shape[0] > _THREADED_ROWS else map)(fill, jobs))
    return matrix


def _sparse(jobs: list[_Job], shape: tuple[int, int]) -> sparse.csr_matrix:
    values, places = [], []
    for column, rule, start in jobs:
        if rule["kind"] == "categories":
            found = features.category_places(column, rule)
            values.append(found >= 0)
            places.append(start + np.maximum(found, 0))
        else:
            for place, feature in enumerate(features.measurements(column, rule), start):
                values.append(feature)
                places.append(np.full(shape[0], place, np.int32))
    entries = np.stack(values, axis=1, dtype=float).ravel(), np.stack(places, axis=1).ravel()
    matrix = sparse.csr_matrix((*entries, np.arange(shape[0] + 1) * len(values)), shape)
    matrix.eliminate_zeros()
    return matrix
