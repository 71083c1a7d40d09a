"""Finding the rows of a faulty sensor, which are stored but would spoil everyone's model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

# Up to this width, each column is judged by itself.
_NARROW = 64
# A value is wild if it lies so many times the range of the others beyond them. Those leave out this
# share of the rows at each end, and no more than that share can be wild.
_WILD, _ENDS = 20, 0.02
# A sensor's latest rows show whether it is stuck. It takes so many, and so many of two classes.
_LATEST, _LEAST, _OF_A_CLASS = 100, 10, 3
# Values are alike within this share of a column's usual range. A stuck sensor has this share of
# such rows in a class, where the others have under that share.
_ALIKE, _NEARLY_ALL, _RARE = 0.03, 0.8, 0.1


class Faults(NamedTuple):
    #: The rows to leave out of training.
    rows: np.ndarray
    #: The stuck column of each sensor that has one.
    stuck: dict[int, int]


def faults_of(X: sparse.csr_array, codes: np.ndarray, sensors: np.ndarray) -> Faults:
    """Those among rows of these classes, from these sensors."""
    found, stuck = np.zeros(len(codes), bool), {}
    if X.shape[1] > _NARROW:
        owners = np.repeat(np.arange(len(codes)), np.diff(X.indptr))
        wild = np.bincount(owners, _are_wild(X.data[:, None])[:, 0], len(codes)) > 0
    else:
        values, wild = X.toarray(), found.copy()
        for sensor, column, rows in _stuck(values, codes, sensors):
            found[rows], stuck[sensor] = True, column
        wild[~found] = _are_wild(values[~found]).any(axis=1)
    if wild.sum() <= max(1, _ENDS * len(codes)):
        found |= wild
    # A class keeps its rows if it has no others.
    return Faults(found & np.isin(codes, codes[~found]), stuck)


def _are_wild(values: np.ndarray) -> np.ndarray:
    if len(values) < _LEAST:
        return np.zeros(values.shape, bool)
    ordered = np.sort(values[:: len(values) // 20_000 + 1], axis=0)
    end = max(1, int(_ENDS * len(ordered)))
    low, high = ordered[end], ordered[-1 - end]
    # A column that is nearly constant may take any value that the others do.
    reach = _WILD * np.where(high > low, high - low, np.abs([low, high]).max() or np.inf)
    return (values < low - reach) | (values > high + reach)


def _stuck(
    values: np.ndarray, codes: np.ndarray, sensors: np.ndarray
) -> list[tuple[int, int, np.ndarray]]:
    """Each sensor that repeats one value whatever the class, its column, and those rows."""
    order = np.argsort(sensors, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(sensors[order])) + 1)
    members = [rows for rows in members if len(rows) >= _LEAST]
    if len(members) < 2:
        return []
    reach = _ALIKE * np.diff(np.quantile(values, [0.02, 0.98], axis=0), axis=0)[0]
    measured, found = ((values != 0) & (values != 1)).any(axis=0), []
    for rows in members:
        latest = rows[-max(_LEAST, min(_LATEST, len(rows) // 2)) :]
        usual = np.median(values[latest], axis=0)
        alike = np.abs(values[latest] - usual) <= reach
        for column in np.flatnonzero(measured & (alike.mean(axis=0) >= _NEARLY_ALL)):
            same = np.abs(values[:, column] - usual[column]) <= reach[column]
            own = sensors == sensors[rows[0]]
            held, every = (
                np.bincount(codes[own & each], minlength=codes.max() + 1) for each in (same, own)
            )
            others = np.bincount(codes[~own], minlength=len(held))
            rare = np.bincount(codes[~own & same], minlength=len(held)) < _RARE * others
            shown = (held >= _OF_A_CLASS) & (2 * held >= every)
            if shown.sum() > 1 and (shown & rare).any():
                found.append((int(sensors[rows[0]]), int(column), np.flatnonzero(own & same)))
    # A column that is constant at most sensors tells where they stand.
    counts = np.bincount([column for _, column, _ in found])
    return [each for each in found if 2 * counts[each[1]] <= len(members)]
