"""Scores with their context, as lines for people."""

import math

from leansvm.model.metric import Metric
from leansvm.words import Facts, percent

# With more classes, only those with the lowest recall get a line.
_MAX_CLASSES = 12


def verdict(facts: Facts) -> list[str]:
    """A line to put first if the model is not clearly better than a guess."""
    if facts.get("beats_baseline") is not False:
        return []
    metric = Metric(facts["metric"])
    own, bar = facts[metric], facts["baselines"][metric]
    doubt = ", within the margin of error" * (own < bar if metric.is_error else own > bar)
    return [
        f"This model is no better than the baseline of always guessing{doubt}: its {metric.words} "
        f"is {metric.text(own)}, against {metric.text(bar)}."
    ]


def score_lines(task: str, facts: Facts, n_rows: int, kind: str | None = None) -> dict[str, str]:
    """A title and a text for each score among these facts, with the task's own last."""
    title, key, form = {
        "classify": ("Accuracy", "accuracy", "{accuracy:.2%} on"),
        "regress": ("R^2", "rmse", "{r2:.4f} (RMSE {rmse:.6g}) on"),
        "outliers": ("Flagged", "flagged", "{flagged:.2%} of"),
    }[task]
    if facts[key] is None:
        return {title: "not measured: no rows could be held out"}
    last = {title: f"{form.format(**facts)} {n_rows:,} {f'{kind} ' if kind else ''}rows"}
    return last if task == "outliers" else _class_lines(facts) | _context(facts, task) | last


def _context(facts: Facts, task: str) -> dict[str, str]:
    main, own = Metric(facts["metric"]), Metric.r2 if task == "regress" else Metric.accuracy
    lines = {}
    for metric in map(Metric, facts["baselines"]):
        shown = metric in (main, Metric.balanced_accuracy, Metric.auc, Metric.mae) and metric != own
        if shown and not math.isnan(facts[metric]):
            bar = metric.text(facts["baselines"][metric])
            lines[metric.words[0].upper() + metric.words[1:]] = (
                f"{metric.text(facts[metric])} (baseline {bar})"
            )
    if not math.isnan(facts["baseline"]):
        guess = "the mean" if task == "regress" else "the commonest class"
        lines["Baseline"] = f"{own.words} {own.text(facts['baseline'])}, by always guessing {guess}"
    if not math.isnan(sum(facts["interval"])):
        low, high = map(main.text, facts["interval"])
        lines["95% interval"] = f"{main.words} {low} to {high}"
    return lines


def _class_lines(facts: Facts) -> dict[str, str]:
    recall = {label: each for label, each in facts.get("recall", {}).items() if each == each}
    shown = (
        sorted(recall, key=recall.__getitem__)[:_MAX_CLASSES]
        if len(recall) > _MAX_CLASSES
        else recall
    )
    lines = {}
    for label in shown:
        precision = percent(None if math.isnan(own := facts["precision"][label]) else own)
        title = f"Class {' '.join(label.split())}"[:40]
        lines[title] = f"recall {percent(recall[label])}, precision {precision}"
    return lines


def weighing_lines(facts: Facts) -> dict[str, str]:
    """The scores without class weights and with them, and the option for the one not taken."""
    lines = {}
    for name, found in facts.get("weighing", {}).items():
        if found["accuracy"] is not None:
            option = f"--class-weight {name}" + (f" -C {found['C']:g}" if found["C"] else "")
            taken = (name == "balanced") == (facts["class_weight"] == "balanced")
            lines["With weights" if name == "balanced" else "Without weights"] = (
                f"accuracy {found['accuracy']:.2%}, balanced {found['balanced_accuracy']:.2%} "
                + ("(taken)" if taken else f"({option} takes this)")
            )
    return lines
