"""The other formulations, one-vs-rest, probabilities and the search, each against its peers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss, r2_score

from benchmarks.contestants import CONTESTANTS, Parameters
from benchmarks.runner import Findings, Result, best_time, fastest, in_child, measure, race
from benchmarks.scorer import accuracy
from benchmarks.suites.comparison import versus
from benchmarks.tables import Row, table
from benchmarks.workloads import WORKLOADS, Data


class Section(NamedTuple):
    """A table, and the function that measures one workload's rows of it."""

    title: str
    caption: str
    run: Callable[[Data, Parameters, list[str]], list[Row]]


def run(data: Data, parameters: Parameters, peers: list[str]) -> list[Row]:
    return _section(parameters).run(data, parameters, peers)


def tables(outcomes: dict[str, list[Row]]) -> list[str]:
    sections: dict[Section, list[Row]] = {}
    for name, rows in outcomes.items():
        section = _section(WORKLOADS[name].parameters)
        sections.setdefault(section, []).extend({"Workload": name, **row} for row in rows)
    return [table(section.title, section.caption, rows) for section, rows in sections.items()]


def _section(parameters: Parameters) -> Section:
    if "probability" in parameters:
        return PROBABILITIES
    if "multi_class" in parameters:
        return ONE_VS_REST
    return SEARCH if parameters["estimator"] == "SVCCV" else FORMULATIONS


def _duel(data: Data, parameters: Parameters, peers: list[str]) -> tuple[Row, Result, Result]:
    """Return the times, our result, and that of the fastest peer that got as far as predicting."""
    ours = measure("leansvm", data, parameters)
    if parameters.get("gamma") == "knn":
        parameters = parameters | {"gamma": ours.solution.gamma_}
    results = race(peers, data, parameters)
    peer = fastest([each for each in results if each.predictions is not None], "fit")
    return versus(ours, results, "fit"), ours, peer


def _both(ours: Result, peer: Result, column: str, mark: Callable[[Result], float]) -> Row:
    return {f"leansvm {column}": mark(ours), f"Peer's {column}": mark(peer) if peer.name else None}


def _formulation(data: Data, parameters: Parameters, peers: list[str]) -> list[Row]:
    row, ours, peer = _duel(data, parameters, peers)
    row |= _both(ours, peer, "support vectors", lambda each: len(each.solution.support_))
    regression = parameters["estimator"].endswith("SVR")
    if regression:
        row |= _both(ours, peer, "R²", lambda each: r2_score(data.y_test, each.predictions))
    elif parameters["estimator"] == "OneClassSVM":
        row |= _both(ours, peer, "share inside", lambda each: np.mean(each.predictions > 0))
    else:
        row |= _both(ours, peer, "accuracy", lambda each: each.accuracy)
    if peer.name and regression:
        row["Largest difference"] = np.abs(ours.predictions - peer.predictions).max()
    elif peer.name:
        row["Agreement"] = accuracy(ours.predictions, peer.predictions)
    return [row]


def _one_vs_rest(data: Data, parameters: Parameters, peers: list[str]) -> list[Row]:
    row, ours, peer = _duel(data, parameters, peers)
    row |= {"leansvm predict": ours.predict, "leansvm accuracy": ours.accuracy}
    row |= _both(ours, peer, "test error", lambda each: 1 - each.accuracy)
    if peer.name:
        row["Agreement"] = accuracy(ours.predictions, peer.predictions)
    return [row]


def _search(data: Data, parameters: Parameters, peers: list[str]) -> list[Row]:
    row, ours, peer = _duel(data, parameters, peers)
    row |= _both(ours, peer, "test accuracy", lambda each: each.accuracy)
    if peer.name:
        own, other = (each.solution.cv_results_["mean_test_score"] for each in (ours, peer))
        row["Largest difference"] = np.abs(own - other).max()
        row["Same choice"] = "yes" if own.argmax() == other.argmax() else "no"
    return [row]


def _probabilities(data: Data, parameters: Parameters, peers: list[str]) -> list[Row]:
    plain = {name: value for name, value in parameters.items() if name != "probability"}
    inner = peers[0] if peers else "leansvm"
    reference = in_child(_reference_loss, inner, data, plain)["loss"]
    rows = []
    for scheme in ["ovo", "ovr"] if len(np.unique(data.y)) > 2 else [None]:
        row = in_child(_calibrate, data, plain | {"multi_class": scheme or "ovo"})
        comparison = {
            "Reference SVC": inner,
            "Its log loss": reference,
            "Change": row["Log loss"] / reference - 1,
        }
        rows.append({"Scheme": scheme or "two classes", **row, **comparison})
    return rows


def _calibrate(data: Data, parameters: Parameters) -> Findings:
    plain = CONTESTANTS["leansvm"](parameters).model
    model = clone(plain).set_params(probability=True).fit(data.X, data.y)  # loads compiled code
    before, after = (best_time(lambda m=each: m.fit(data.X, data.y)) for each in (plain, model))
    yield {"Plain fit": before, "Calibrated fit": after, "Cost ratio": after / before}
    yield {
        "Log loss": log_loss(data.y_test, model.predict_proba(data.X_test), labels=model.classes_)
    }


def _reference_loss(inner: str, data: Data, parameters: Parameters) -> Findings:
    model = CalibratedClassifierCV(CONTESTANTS[inner](parameters).model, ensemble=False)
    probabilities = model.fit(data.X, data.y).predict_proba(data.X_test)
    yield {"loss": log_loss(data.y_test, probabilities, labels=model.classes_)}


FORMULATIONS = Section(
    "NuSVC, SVR, NuSVR and OneClassSVM",
    "Warm times. A ratio is the peer's time over leansvm's. The peers are scikit-learn, LIBSVM and "
    "intelex, which has no OneClassSVM. The outputs are compared on the test rows, with the "
    "fastest peer that was not stopped in prediction: the share of equal labels, or the largest "
    "difference in an estimate.",
    _formulation,
)
ONE_VS_REST = Section(
    "One-vs-rest",
    "The peer is intelex in `OneVsRestClassifier`. leansvm's time includes finding "
    '`gamma="knn"`, and the peer is given that value. Neither time includes the PCA.',
    _one_vs_rest,
)
PROBABILITIES = Section(
    "Probabilities",
    "The cost is a fit with `probability=True` over a plain fit. Log loss is on the test rows, and "
    "a negative change is better than the reference, `CalibratedClassifierCV(SVC(), "
    "ensemble=False)` at the same C and gamma. Where scikit-learn's SVC is too slow, the reference "
    "holds leansvm's, which solves the same one-vs-one problems.",
    _probabilities,
)
SEARCH = Section(
    "Search",
    "`SVCCV` against `GridSearchCV` on intelex in float32, with five folds and the refit. The "
    "difference is the largest, over the grid, in the mean accuracy on the folds.",
    _search,
)
