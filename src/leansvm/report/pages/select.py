"""The page of ``leansvm select --report``."""

import numpy as np
from sklearn.pipeline import Pipeline

from leansvm.files import Dataset
from leansvm.model.metric import Metric
from leansvm.report import Page, plot_rows_kept
from leansvm.report.pages.parts import add_answers, add_boundary, add_images
from leansvm.selection.curves import Point, Scoring
from leansvm.words import Facts, percent

# Random rows are tried beyond the kept count only while their fits stay cheap.
_CHEAP_ROWS = 2000


def select_page(
    name: str,
    data: Dataset,
    rows: np.ndarray,
    model: Pipeline,
    scoring: Scoring | None,
    facts: Facts,
    lines: dict[str, str],
) -> Page:
    """The page of a choice of rows. `lines` is what the command prints."""
    title, kept = f"The rows worth keeping in {name}", f"{len(rows):,} of {data.X.shape[0]:,} rows"
    page, confused = Page(title, f"{kept} were kept; none could be held out to score them."), None
    if scoring is not None:
        metric = Metric(facts["metric"])
        names = {"": f"{len(rows):,} kept", "_random": "random", "_all": "all"}
        figures = {
            f"with {name} rows": percent(score)
            for end, name in names.items()
            if (score := facts[f"{metric}{end}"]) is not None
        }
        chosen, random, *every = figures.values()
        chosen += f" in {metric.words}" * (metric != Metric.accuracy)
        whole = f" and {every[0]} with all" if every else ""
        result = (
            f"Trained on {kept}, the model scores {chosen} on {facts['evaluation']} rows, against "
            f"{random} with as many random rows{whole}."
        )
        page = Page(title, result, figures)
        note = f"From {facts['n_evaluated']:,} {facts['evaluation']} rows"
        note += ", for a second choice made without them." if data.test is None else "."
        _add_curve(page, scoring, facts, note)
        predicted = scoring.model.predict(scoring.trial.X_test)
        confused = add_answers(page, scoring.trial.y_test, predicted, note)
    add_images(page, "The kept rows", data, rows)
    add_boundary(page, model, data, confused, rows)
    page.facts("The choice", lines)
    return page


def _add_curve(page: Page, scoring: Scoring, facts: Facts, note: str) -> None:
    count, trial, metric = facts["n_random"], scoring.trial, Metric(facts["metric"])
    largest = min(max(count, _CHEAP_ROWS), len(trial.y))
    counts = np.clip([count // 4, count, 4 * count, 16 * count], len(trial.classes), largest)
    curves = {
        "the kept rows": [Point(count, facts[metric])],
        "random": [scoring.random(each) for each in np.unique(counts).tolist()],
    }
    with page.picture(f"{metric.title_words} against rows kept", note, 4.0) as ax:
        plot_rows_kept(curves, facts[f"{metric}_all"], measure=metric.title_words, ax=ax)
