"""The page of ``leansvm select --report``."""

from leansvm.cli.choice import Choice, Scores
from leansvm.cli.labels import as_classes
from leansvm.cli.page_parts import add_answers, add_boundary, add_images
from leansvm.cli.pages import name_of, percent
from leansvm.files import Dataset
from leansvm.report import Page, plot_rows_kept
from leansvm.selection.curves import Point


def select_page(
    source: str, data: Dataset, choice: Choice, scores: Scores, lines: dict[str, str]
) -> Page:
    """The page of a choice of rows. `lines` is what the command prints."""
    title, count = f"The rows worth keeping in {name_of(source)}", len(choice.rows)
    kept, confused = f"{count:,} of {data.X.shape[0]:,} rows", None
    if scores.accuracy is None:
        page = Page(title, f"{kept} were kept; none could be held out to score them.")
    else:
        page = Page(title, *_result(kept, count, scores))
        note = f"From {scores.n_evaluated:,} {scores.evaluation} rows"
        note += ", for a second choice made without them." if data.test is None else "."
        _add_curve(page, scores, note)
        if data.test is not None and data.test.y is not None:
            y = as_classes(data.test.y, choice.model.classes_)
            confused = add_answers(page, y, choice.model.predict(data.test.X), note)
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


def _add_curve(page: Page, scores: Scores, note: str) -> None:
    count = scores.n_random
    curves = {
        "the kept rows": [Point(count, scores.accuracy or 0)],
        "random": [Point(count, scores.accuracy_random or 0, scores.spread_random or 0)],
    }
    with page.picture("Accuracy against rows kept", note, 4.0) as ax:
        plot_rows_kept(curves, scores.accuracy_all, ax=ax)
