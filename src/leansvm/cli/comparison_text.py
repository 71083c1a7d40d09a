"""The result of `compare` as tables for people."""

from collections.abc import Iterator
from typing import Any

from typer import echo

_SWEEP_COLUMNS = {
    "alpha": ("Alpha", "g"),
    "features": ("Features", ","),
    "accuracy_all": ("With all rows", ".2%"),
    "threshold": ("Threshold", "g"),
    "seen": ("Rows seen", ","),
    "rows": ("Rows kept", ","),
    "accuracy": ("Accuracy", ".2%"),
}


def print_comparison(facts: dict[str, Any]) -> None:
    """Print what `comparison.measure` found."""
    echo("\n\n".join(_sections(facts)))


def _sections(facts: dict[str, Any]) -> Iterator[str]:
    curves, budgets = dict(facts["curves"]), facts["budgets"]
    lines = [
        f"Accuracy on {facts['n_evaluated']:,} {facts['evaluation']} rows",
        f"With all {facts['n_rows']:,} training rows: {facts['accuracy_all']:.2%}",
    ]
    for point in curves.pop("support", []):
        lines.append(f"With the {point['rows']:,} support rows: {point['accuracy']:.2%}")
    yield "\n".join(lines)

    if curves:
        columns = {"Budget": [f"{budget:,}" for budget in budgets]}
        for name, points in curves.items():
            columns[name] = list(map(_point, points, budgets))
        title = "Accuracy against rows kept (in brackets, where a method keeps fewer)"
        draws = f"; random: mean ± deviation of {facts['repeats']:,} draws"
        yield _table(title + draws * ("random" in curves), columns)

        columns = {"Accuracy": [f"{100 * level:g}%" for level in facts["levels"]]}
        for name, counts in facts["rows_needed"].items():
            columns[name] = ["-" if count is None else f"{count:,}" for count in counts]
        yield _table("Rows needed (-: not reached at the budgets tried)", columns)

    sweeps = {
        "thresholds": "The hinge rule by threshold",
        "alphas": "The L1 model by alpha",
    }
    for key, title in sweeps.items():
        if sweep := facts[key]:
            shown = {name: _SWEEP_COLUMNS[name] for name in sweep[0]}
            columns = {
                heading: [format(line[name], style) for line in sweep]
                for name, (heading, style) in shown.items()
            }
            if any(line.get("seen", facts["n_rows"]) < facts["n_rows"] for line in sweep):
                title += f" (a pass stops at {max(line['rows'] for line in sweep):,} kept rows)"
            yield _table(title, columns)


def _point(point: dict[str, Any], budget: int) -> str:
    fewer = f"({point['rows']:,}) " if point["rows"] < budget else ""
    spread = f" ± {100 * point['spread']:5.2f}" if point["spread"] else ""
    return f"{fewer}{point['accuracy']:.2%}{spread}"


def _table(title: str, columns: dict[str, list[str]]) -> str:
    cells = [[name, *texts] for name, texts in columns.items()]
    aligned = [[text.rjust(max(map(len, column))) for text in column] for column in cells]
    return "\n".join([title, *("  ".join(line) for line in zip(*aligned, strict=True))])
