"""The page of ``leansvm select --report``."""

import numpy as np

from leansvm.cli.choice import Choice, Scores, Scoring
from leansvm.cli.page_parts import add_answers, add_boundary, add_images
from leansvm.cli.pages import name_of, percent
from leansvm.files import Dataset
from leansvm.report import Page, plot_rows_kept
from leansvm.selection.curves import Point

# Random rows are tried beyond the kept count only while their fits stay cheap.
_CHEAP_ROWS = 2000


def select_page(
    source: str, data: Dataset, choice: Choice, scoring: Scoring | None, lines: dict[str, str]
) -> Page:
    """The page of a choice of rows. `lines` is what the command prints."""
    title, count = f"The rows worth keeping in {name_of(source)}", len(choice.rows)
    kept, confused = f"{count:,} of {data.X.shape[0]:,} rows", None
    if scoring is None:
        page = Page(title, f"{kept} were kept; none could be held out to score them.")
    else:
        scores = scoring.scores
        page = Page(title, *_result(kept, count, scores))
        note = f"From {scores.n_evaluated:,} {scores.evaluation} rows"
        note += ", for a second choice made without them." if data.test is None else "."
        _add_curve(page, scoring, note)
        confused = add_answers(page, scoring.trial.y_test, scoring.predicted, note)
    add_images(page, "The kept rows", data, choice.rows)
    add_boundary(page, choice.model, data, confused, choice.rows)
    page.facts("The choice", lines)
    return page


def _result(kept: str, count: int, scores: Scores) -> tuple[str, dict[str, str]]:
    accuracies = scores.accuracy, scores.accuracy_random, scores.accuracy_all
    chosen, random, every = map(percent, accuracies)
    result = (
        f"Trained on {kept}, the model scores {chosen} on {scores.evaluation} rows, against "
        f"{random} with as many random rows and {every} with all."
    )
    names = f"with {count:,} kept rows", "with random rows", "with all rows"
    return result, dict(zip(names, (chosen, random, every), strict=True))


def _add_curve(page: Page, scoring: Scoring, note: str) -> None:
    scores, trial = scoring.scores, scoring.trial
    assert scores.accuracy is not None
    count = scores.n_random
    largest = min(max(count, _CHEAP_ROWS), len(trial.y))
    counts = np.clip([count // 4, count, 4 * count, 16 * count], len(trial.classes), largest)
    curves = {
        "the kept rows": [Point(count, scores.accuracy)],
        "random": [scoring.random(each) for each in np.unique(counts).tolist()],
    }
    with page.picture("Accuracy against rows kept", note, 4.0) as ax:
        plot_rows_kept(curves, scores.accuracy_all, ax=ax)
