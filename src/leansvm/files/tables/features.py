"""The rule for each kind of column: what it learns from training rows, and the features it makes.

A rule is a dictionary of plain values, so that a model file can hold it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from leansvm.files.tables import cells
from leansvm.files.tables.columns import Spelling, interpret
from leansvm.files.tables.table import Column, Text
from leansvm.model.affine import Affine, Moments

type Rule = dict[str, Any]

DAY = 86400
_WEEK, _YEAR = 7 * DAY, round(365.2425 * DAY)
_SAMPLE = 10_000
_FEW_CATEGORIES = 20
# A spelling is a slip if another of the same word is this many times as common.
_SLIP = 5
# Where a gap is this common, it may mean something, and so becomes a feature.
_COMMON_GAPS = 0.05


def _on_circle(wave: np.ufunc, period: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda seconds: wave(
        np.float32(2 * np.pi / period) * (seconds % period).astype(np.float32)
    )


CYCLES = {"time of day": DAY, "day of week": _WEEK, "season": _YEAR}
DATE_PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "days": lambda seconds: seconds / DAY,
    # 1 January 1970 was a Thursday.
    "weekend": lambda seconds: (seconds // DAY + 3) % 7 >= 5,
    **{
        f"{cycle}, {wave.__name__}": _on_circle(wave, period)
        for cycle, period in CYCLES.items()
        for wave in (np.sin, np.cos)
    },
}


def learn(column: Column, literal: bool) -> Rule:
    """The rule for a column. Its kind is None if there is nothing to learn."""
    if isinstance(column, Text):
        return _learn_categories(column, literal)
    gaps = np.isnan(column)
    n_missing = int(np.count_nonzero(gaps))
    if n_missing == len(column):
        return {"kind": None, "reason": "empty"}
    known = column[~gaps] if n_missing else column
    rule = {"n_missing": n_missing, "flagged": n_missing >= _COMMON_GAPS * len(column)}
    if column.dtype.kind == "M":
        return rule | _learn_dates(known.view(np.int64))
    return rule | {"kind": "numbers", "fill": float(np.median(_sample(known)))}


def _sample(values: np.ndarray) -> np.ndarray:
    if len(values) <= _SAMPLE:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)]


def _learn_categories(column: Text, literal: bool) -> Rule:
    counts = column.counts
    found = dict(zip(column.values[counts > 0], counts[counts > 0].tolist(), strict=True))
    n_missing = sum(found.pop(text, 0) for text in ([""] if literal else cells.markers(found)))
    n_respelt = sum(found.pop(text) for text in ([] if literal else _slips(found)))
    # A category of one row teaches nothing about another row.
    least = 1 if len(found) <= _FEW_CATEGORIES else 2
    categories = sorted(text for text, count in found.items() if count >= least)
    if not categories:
        return {"kind": None, "reason": "like identifiers" if found else "empty"}
    if found[categories[0]] == len(column):
        return {"kind": None, "reason": "the same in every row"}
    counted = {"n_missing": n_missing, "n_respelt": n_respelt}
    return {"kind": "categories", "categories": categories} | counted


def _slips(counts: dict[str, int]) -> list[str]:
    """Rare spellings, such as Male among many male, which will be matched to the usual one."""
    usual = {cells.loose(text): text for text in sorted(counts, key=counts.__getitem__)}
    if len(usual) == len(counts):
        return []
    return [text for text in counts if _SLIP * counts[text] <= counts[usual[cells.loose(text)]]]


def _learn_dates(seconds: np.ndarray) -> Rule:
    """Only a cycle that training has seen twice says something about later rows."""
    first, last = int(seconds.min()), int(seconds.max())
    seconds, parts = _sample(seconds), ["days"]
    if 0 < DATE_PARTS["weekend"](seconds).mean() < 1:
        parts.append("weekend")
    seen = {
        "time of day": np.ptp(seconds % DAY) > 3600,
        "day of week": last - first >= 2 * _WEEK and np.ptp(seconds // DAY % 7) > 0,
        "season": last - first >= 1.5 * _YEAR,
    }
    parts += [part for part in DATE_PARTS if seen.get(part.partition(",")[0])]
    fill = int(np.median(seconds))
    return {"kind": "dates", "fill": fill, "span": [first, last], "parts": parts}


def of_trend(column: np.ndarray, rule: Rule, used: bool) -> Rule:
    """The rule for a column that only grows. If used, it is held within its span, as days are."""
    if rule["kind"] == "dates" and (used or len(rule["parts"]) > 1):
        return rule | {"parts": rule["parts"][not used :]}
    if not used:
        return {"kind": None, "reason": "only growing with time"}
    return rule | {"span": [float(np.nanmin(column)), float(np.nanmax(column))]}


def standardised(column: np.ndarray, rule: Rule) -> Rule:
    """The rule with a mean and a deviation for each feature. Those of 0 and 1 stay as they are."""
    moments = Moments.of(np.column_stack(measurements(column, rule)))
    measured = moments.measured > 0
    return rule | Affine.standardising(moments, measured, measured)._asdict()


def width(rule: Rule) -> int:
    """The number of features that a rule makes."""
    return len(rule["words"] if rule["kind"] == "text" else feature_names("", rule))


def feature_names(name: str, rule: Rule) -> list[str]:
    """The names of the features that a rule makes."""
    if rule["kind"] is None:
        return []
    if rule["kind"] == "categories":
        return [f"{name}={category}" for category in rule["categories"]]
    if rule["kind"] == "text":
        return [f"{name}: {word}" for word in rule["words"]]
    names = [f"{name} ({part})" for part in rule["parts"]] if rule["kind"] == "dates" else [name]
    return names + [f"{name} (missing)"] * rule["flagged"]


def measurements(column: np.ndarray, rule: Rule) -> list[np.ndarray]:
    """The features of a column of numbers or dates."""
    gaps = np.isnan(column)
    values = column.view(np.int64) if rule["kind"] == "dates" else column
    if gaps.any():
        values = np.where(gaps, rule["fill"], values)
    features = [np.clip(values, *rule["span"]) if "span" in rule else values]
    if rule["kind"] == "dates":
        # Far from every training row, an RBF model would give all later rows one answer.
        [held] = features
        features = [DATE_PARTS[part](held if part == "days" else values) for part in rule["parts"]]
    features += [gaps] * rule["flagged"]
    if "scale" in rule:
        return list(
            Affine(rule["offset"], rule["scale"])(np.column_stack(features).astype(float)).T
        )
    return features


def category_places(column: Column, rule: Rule) -> np.ndarray:
    """Each row's place among the categories, or -1 for a missing cell or an unknown category."""
    text = text_of(column)
    # A few rows of a large table still carry all its values.
    used = np.unique(text.codes) if len(text) < len(text.values) else slice(None)
    places = np.full(len(text.values), -1, np.int32)
    places[used] = cells.closest(text.values[used], rule["categories"], text is not column)
    return places[text.codes]


def unknown_categories(column: Column, rule: Rule) -> list[str]:
    """The distinct texts of a column that are neither missing nor among the categories."""
    text = text_of(column)
    texts = text.values[np.unique(text.codes[category_places(column, rule) < 0])].tolist()
    return sorted(each for each in texts if not cells.markers([each]))


def _one_each(rule: Rule, *names: str) -> bool:
    """Whether these arrays of a rule have a number for each feature."""
    arrays = [rule[name] for name in names]
    return all(each.shape == (width(rule),) and np.isfinite(each).all() for each in arrays)


def text_of(column: Column) -> Text:
    text, _ = interpret("", column, Spelling(), "categories")
    assert isinstance(text, Text)
    return text


def is_sound(rule: Rule) -> bool:
    """Whether a rule from a model file can be applied."""
    if rule["kind"] is None:
        return True
    if rule["kind"] in ("categories", "text"):
        texts = rule["categories" if rule["kind"] == "categories" else "words"]
        distinct = all(isinstance(text, str) for text in texts) and len(set(texts)) == len(texts)
        return distinct and (rule["kind"] == "categories" or _one_each(rule, "idf"))
    if "scale" in rule and not (_one_each(rule, "offset", "scale") and rule["scale"].all()):
        return False
    numbers = [rule["fill"]]
    if rule["kind"] == "dates" or "span" in rule:
        numbers += rule["span"]
        if len(numbers) != 3 or not set(rule.get("parts", ())) <= DATE_PARTS.keys():
            return False
    known = rule["kind"] in ("numbers", "dates") and isinstance(rule["flagged"], bool)
    return known and bool(np.isfinite(numbers).all())
