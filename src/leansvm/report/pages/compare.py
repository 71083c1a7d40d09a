"""The page of ``leansvm compare --report``."""

from typing import Any

from leansvm.model.metric import Metric
from leansvm.report import Page, plot_rows_kept, plot_sweep
from leansvm.report.text.comparison import sections
from leansvm.selection import METHODS
from leansvm.words import Facts, percent

# An accuracy this near to that of all rows counts as matching it.
_NEAR = 0.01


def compare_page(name: str, facts: Facts) -> Page:
    """The page of what `compare` found."""
    title, curves = f"Ways to choose rows of {name}", facts["curves"]
    page, parts = Page(title, *_result(facts)), sections(facts)
    measure = Metric(facts["metric"]).title_words

    def add_table(key: str) -> None:
        if key in parts:
            heading, columns, note = parts[key]
            heading = f"{measure} at each budget" if key == "curves" else heading
            page.table(heading, columns, note and f"{note.capitalize()}.")

    note = f"From {facts['n_evaluated']:,} {facts['evaluation']} rows."
    with page.picture(f"{measure} against rows kept", note, 4.6) as ax:
        plot_rows_kept(curves, facts["score_all"], measure=measure, ax=ax)
    add_table("curves")
    add_table("rows_needed")
    for key, name in ("thresholds", "threshold"), ("alphas", "alpha"):
        if sweep := facts[key]:
            _add_sweep(
                page, name, {column: [line[column] for line in sweep] for column in sweep[0]}
            )
            add_table(key)
    page.facts("The methods", {name: METHODS[name].summary for name in curves})
    return page


def _result(facts: Facts) -> tuple[str, dict[str, str]]:
    """Name the fewest rows that nearly match all rows or, if none do, the best."""
    points = [(name, point) for name, curve in facts["curves"].items() for point in curve]
    near = [each for each in points if each[1]["score"] >= facts["score_all"] - _NEAR]
    if near:
        method, point = min(near, key=lambda each: (each[1]["rows"], -each[1]["score"]))
        end = "of the choices tried, it is the smallest that comes within a point"
    else:
        method, point = max(points, key=lambda each: each[1]["score"])
        end = "no method did better"
    chosen, every = percent(point["score"]), percent(facts["score_all"])
    result = (
        f"With {point['rows']:,} rows, the method “{method}” scores {chosen}, against {every} with "
        f"all {facts['n_rows']:,}; {end}."
    )
    return result, {f"with {point['rows']:,} rows, by {method}": chosen, "with all rows": every}


def _add_sweep(page: Page, name: str, columns: dict[str, list[Any]]) -> None:
    if "rows" in columns:
        note = "Each point is a pass of the hinge rule" + ", with the L1 model" * (name == "alpha")
        accuracies, counts, counted = columns["accuracy"], columns["rows"], "Rows kept"
    else:
        note = "Each point is an L1 model of all rows"
        accuracies, counts, counted = columns["accuracy_all"], columns["features"], "Features used"
    with page.picture(f"The effect of {'the ' * (name != 'alpha')}{name}", f"{note}.", 3.8) as ax:
        plot_sweep(columns[name], accuracies, counts, name=name.title(), counted=counted, ax=ax)
