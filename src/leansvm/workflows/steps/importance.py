"""Which of a table's columns a model relies on."""

from dataclasses import replace

import numpy as np

from leansvm.estimators.metrics import Answers, Judge
from leansvm.files import Table
from leansvm.model.metric import Metric
from leansvm.workflows.steps.dependence import splitter_of
from leansvm.workflows.steps.measures import Evaluation

MAX_COLUMNS = 300
# The rows that are scored for each column, with their repeats, and for all columns together.
_ROWS, _ALL_ROWS = 5000, 200_000


def importances(found: Evaluation) -> tuple[Metric, dict[str, float]] | None:
    """For each column, how much a score worsens on held-out rows when that column is shuffled."""
    if found.aim is None or not found.trials or not isinstance(found.trials[0][1].X, Table):
        return None
    aim, random = found.aim, np.random.default_rng(0)
    names = list(found.trials[0][0][0].schema().stored_kinds)
    if len(names) > MAX_COLUMNS:
        return None
    if aim.classes is not None and len(aim.classes) == 2:  # It sees changes that flip no answer.
        aim = aim._replace(judge=Judge(Metric.auc, 1))
    size, trials = min(_ROWS, _ALL_ROWS // len(names)) // len(found.trials), []
    for model, data in found.trials:
        rows = splitter_of(data, found.task).sample(size)
        trials.append((model, data.take(np.tile(rows, min(max(size // len(rows), 1), 10)))))

    def merit(name: str | None) -> float:
        parts = []
        for model, data in trials:
            columns = dict(data.X.columns)
            if name in columns:
                columns[name] = columns[name][random.permutation(len(data.X))]
            parts.append(aim.answers(model, replace(data, X=replace(data.X, columns=columns))))
        return aim.judge.merit(Answers.joined(parts))

    whole = merit(None)
    losses = {name: whole - merit(name) for name in names}
    return (
        None
        if np.isnan(whole)
        else (aim.judge.metric, dict(sorted(losses.items(), key=lambda item: -item[1])))
    )
