"""The simple ways to choose rows that the selectors have to beat."""

import re
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans

from leansvm.selection.curves import Trial
from leansvm.selection.draws import dealt

_ROUNDS = 10


def stratified(trial: Trial, count: int, seed: int) -> np.ndarray:
    """Random rows, with each class at its share and none left out."""
    codes = np.searchsorted(trial.classes, trial.y)
    order = dealt(codes, np.ones(len(codes)), np.random.default_rng(seed))
    firsts = np.unique(codes[order], return_index=True)[1]
    return np.append(order[firsts], np.delete(order, firsts))[:count]


def medoids(trial: Trial, count: int, seed: int) -> np.ndarray:
    """The rows nearest to each class's k-means centres."""
    chosen = []
    labels, shares = np.unique(trial.y[stratified(trial, count, seed)], return_counts=True)
    for label, share in zip(labels, shares, strict=True):
        members = np.flatnonzero(trial.y == label)
        means = KMeans(share, init="random", n_init=1, max_iter=15, random_state=seed)
        chosen.append(members[means.fit_transform(trial.X[members]).argmin(axis=0)])
    return np.unique(np.concatenate(chosen))


def uncertain(trial: Trial, count: int, seed: int) -> np.ndarray:
    """A fifth at random, and then batches of the rows that the model so far is least sure of."""
    rows = stratified(trial, max(count // 5, len(trial.classes)), seed)
    for size in np.linspace(len(rows), count, _ROUNDS + 1)[1:].astype(int):
        model = clone(trial.estimator).set_params(decision_function_shape="ovo")
        scores = model.fit(trial.X[rows], trial.y[rows]).decision_function(trial.X)
        scores, contests = scores.reshape(len(trial.y), -1), model._contests
        winners = contests.votes(scores, True).argmax(axis=1)[:, None]
        own = (contests.pairs[0] == winners) | (contests.pairs[1] == winners)
        sureness = np.where(own, np.abs(scores), np.inf).min(axis=1)
        sureness[rows] = np.inf
        rows = np.append(rows, np.argsort(sureness)[: size - len(rows)])
    return rows


def vowpal_wabbit(trial: Trial, order: np.ndarray) -> tuple[int, float]:
    """The vectors and test accuracy of its online SVM, with a linear kernel, after one pass."""
    from vowpalwabbit import Workspace

    def lines(X: Any) -> list[str]:
        pairs = (zip(row.indices, row.data, strict=True) for row in sparse.csr_matrix(X))
        return ["| " + " ".join(f"{place}:{value:g}" for place, value in each) for each in pairs]

    learner, positive = Workspace("--ksvm --kernel linear", enable_logging=True), trial.classes[1]
    for line, label in zip(lines(trial.X[order]), trial.y[order], strict=True):
        learner.learn(f"{1 if label == positive else -1} {line}")
    said = np.array([learner.predict(line) for line in lines(trial.X_test)]) > 0
    learner.finish()
    vectors = re.findall(r"Num support = (\d+)", "".join(learner.get_log()))[0]
    return int(vectors), float(np.mean(said == (trial.y_test == positive)))
