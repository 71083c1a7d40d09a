"""`LinearSVC` and `LinearSVR` against scikit-learn's, both with the same settings."""

import math

from sklearn import svm

from benchmarks.contestants import Parameters, peer_model
from benchmarks.runner import Result, measure
from benchmarks.scorer import linear_objective
from benchmarks.tables import Row, table
from benchmarks.workloads import Data


def run(data: Data, parameters: Parameters, peers: list[str]) -> Row:
    settings = peer_model(svm, parameters).get_params()
    ours = measure("leansvm", data, parameters)
    theirs = measure(peers[0], data, parameters) if peers else Result("")
    own, other = (
        linear_objective(settings, each.solution, data.X, data.y) if each.solution else math.nan
        for each in (ours, theirs)
    )
    return {
        "leansvm fit": ours.fit,
        "scikit-learn fit": theirs.fit,
        "Fit ratio": theirs.fit / ours.fit,
        "Objective": own,
        "scikit-learn's excess": other / own - 1,
    }


def tables(outcomes: dict[str, Row]) -> list[str]:
    note = "The excess is how far scikit-learn's objective lies above leansvm's, as a share."
    rows = [{"Workload": name} | row for name, row in outcomes.items()]
    return [table("LinearSVC and LinearSVR", note, rows)]
