"""The result of `compare` as tables for people."""

from typing import Any

from leansvm.model.metric import Metric
from leansvm.report.text.tables import Section
from leansvm.words import Facts

_SWEEP_COLUMNS = {
    "alpha": ("Alpha", "g"),
    "features": ("Features", ","),
    "accuracy_all": ("With all rows", ".2%"),
    "threshold": ("Threshold", "g"),
    "seen": ("Rows seen", ","),
    "rows": ("Rows kept", ","),
    "accuracy": ("Accuracy", ".2%"),
}


def comparison_text(facts: Facts) -> str:
    """All that `compare` found."""
    metric = Metric(facts["metric"])
    lines = [
        f"{metric.title_words} on {facts['n_evaluated']:,} {facts['evaluation']} rows",
        f"With all {facts['n_rows']:,} training rows: {facts['score_all']:.2%}",
    ]
    for name, (point, *_) in facts["curves"].items():
        if name not in facts["rows_needed"]:  # It has no budget, and so one point.
            lines.append(f"With the {point['rows']:,} {name} rows: {point['score']:.2%}")
    return "\n\n".join(["\n".join(lines), *map(Section.text, sections(facts).values())])


def sections(facts: Facts) -> dict[str, Section]:
    """The tables, by the key of their facts."""
    found, budgets, title = {}, facts["budgets"], Metric(facts["metric"]).title_words
    if curves := {name: facts["curves"][name] for name in facts["rows_needed"]}:
        columns = {"Budget": [f"{budget:,}" for budget in budgets]}
        for name, points in curves.items():
            columns[name] = list(map(_point, points, budgets, strict=True))
        note = "in brackets, where a method keeps fewer"
        note += f"; random: mean ± deviation of {facts['repeats']:,} draws" * ("random" in curves)
        found["curves"] = Section(f"{title} against rows kept", columns, note)

        columns = {title: [f"{100 * level:g}%" for level in facts["levels"]]}
        for name, counts in facts["rows_needed"].items():
            columns[name] = ["-" if count is None else f"{count:,}" for count in counts]
        note = "a dash: not reached at the budgets tried"
        found["rows_needed"] = Section("Rows needed", columns, note)

    sweeps = {"thresholds": "The hinge rule by threshold", "alphas": "The L1 model by alpha"}
    for key, title in sweeps.items():
        if sweep := facts[key]:
            shown = {name: _SWEEP_COLUMNS[name] for name in sweep[0]}
            columns = {
                heading: [format(line[name], style) for line in sweep]
                for name, (heading, style) in shown.items()
            }
            note = ""
            if any(line.get("seen", facts["n_rows"]) < facts["n_rows"] for line in sweep):
                note = f"a pass stops at {max(line['rows'] for line in sweep):,} kept rows"
            found[key] = Section(title, columns, note)
    return found


def _point(point: dict[str, Any], budget: int) -> str:
    fewer = f"({point['rows']:,}) " if point["rows"] < budget else ""
    spread = f" ± {100 * point['spread']:5.2f}" if point["spread"] else ""
    return f"{fewer}{point['score']:.2%}{spread}"
