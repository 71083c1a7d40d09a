"""Asking a model about rows, and scoring its answers where they have labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from leansvm.report.text.model import score_line
from leansvm.workflows.options.base import Flag, Source
from leansvm.workflows.options.common import (
    DataArgument,
    DataOptions,
    ModelArgument,
    Task,
    labelled,
)
from leansvm.workflows.result import Result, check_output


@dataclass(frozen=True)
class EvaluateOptions(DataOptions):
    """What to write, and where."""

    output: Annotated[
        Path | None, Flag("-o", "--output", metavar="FILE", help="Write the predictions here.")
    ] = None
    proba: Annotated[
        bool, Flag("--proba", "--probability", help="Write each class's probability, as CSV.")
    ] = False


def evaluate(model: Source, source: Source, y: Source = None, **options: object) -> Result:
    """Predict each row with a fitted model or a model file, and score the rows that have labels.

    The other parameters are as for `train`, with the options of ``leansvm predict``.

    Examples
    --------
    >>> import leansvm
    >>> model = leansvm.SVC().fit([[0], [1]], ["no", "yes"])
    >>> leansvm.evaluate(model, [[0.1], [0.7]], ["no", "no"]).facts
    {'n_rows': 2, 'accuracy': 0.5, 'labels': ['no', 'yes']}
    """
    return run(model, labelled(source, y), EvaluateOptions.of(options))


def run(model: ModelArgument, source: DataArgument, options: EvaluateOptions) -> Result:
    """Write the prediction for each row, one a line."""
    from leansvm.estimators.steps import steps_of
    from leansvm.files.labels import label_texts, plain_labels, spelt
    from leansvm.files.sources import name_of
    from leansvm.files.storage import write_packed
    from leansvm.formats.saving import opened
    from leansvm.report.text.predictions import csv_line, label_lines
    from leansvm.workflows.steps.data import check_targets, labelled_rows, read_to_predict
    from leansvm.workflows.steps.description import task_of
    from leansvm.workflows.steps.measures import measure

    fitted, metadata, *_ = opened(model)
    task, output = task_of(steps_of(fitted)[-1]), options.output
    spellings = metadata.get("spellings", {})
    if options.proba and not hasattr(fitted, "predict_proba"):
        advice = "train it with --probability" if task == Task.classify else "it is no classifier"
        raise ValueError(
            f"--proba: {'the model' if fitted is model else model} has no probabilities; {advice}"
        )
    options.check_task(task)
    data = read_to_predict(source, options, fitted, metadata.get("first_index"))
    if task == Task.regress and data.y is not None:
        check_targets(data.y, name_of(source))
    check_output(output, data.files if fitted is model else (Path(model), *data.files))

    predicted = fitted.predict(data.X)
    table = fitted.predict_proba(data.X).tolist() if options.proba else None
    scored = None if task == Task.outliers else labelled_rows(data, name_of(source))
    if scored is None or data.y is None:
        found = measure(task, fitted, data.y, predicted)
    else:
        found = measure(task, fitted, data.y[scored] if len(scored) else None, predicted[scored])

    def text() -> str:
        if table is not None:
            header = csv_line(label_texts(spelt(fitted.classes_, spellings)))
            return "\n".join([header, *(",".join(map(str, row)) for row in table)])
        as_csv = output is not None and ".csv" in map(str.lower, output.suffixes[-2:])
        return "\n".join(label_lines(spelt(predicted, spellings), as_csv))

    def facts() -> dict[str, Any]:
        answers: dict[str, Any] = {} if output else {"labels": plain_labels(predicted)}
        if table is not None and not output:
            answers |= {"classes": plain_labels(fitted.classes_), "probabilities": table}
        return {"n_rows": len(predicted)} | found.scores() | answers

    if output is not None:
        write_packed(output, f"{text()}\n".encode())
    remarks = [": ".join(score_line(task, found.scores(), found.n_rows))] if found.values else []
    return Result(facts, str if output else text, fitted, remarks)
