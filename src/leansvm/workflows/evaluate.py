"""Asking a model about rows, and scoring its answers where they have labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from leansvm.report.text.scores import score_lines, verdict
from leansvm.workflows.options.base import Flag, Source
from leansvm.workflows.options.common import (
    DataArgument,
    DataOptions,
    MetricOptions,
    ModelArgument,
    Task,
    given,
    labelled,
)
from leansvm.workflows.result import Result, check_output


@dataclass(frozen=True)
class EvaluateOptions(DataOptions, MetricOptions):
    """What to write, and where."""

    output: Annotated[
        Path | None, Flag("-o", "--output", metavar="FILE", help="Write the predictions here.")
    ] = None
    proba: Annotated[
        bool, Flag("--proba", "--probability", help="Write each class's probability, as CSV.")
    ] = False
    scores: Annotated[
        bool, Flag("--scores", help="Write a table with each class's probability or score.")
    ] = False
    keep: Annotated[
        list[str] | None, Flag(metavar="A,B", help="Write a table that begins with these columns.")
    ] = None

    def table_settings(self) -> dict[str, Any]:
        return super().table_settings() | given(keep=self.keep or None)


def evaluate(model: Source, source: Source, y: Source = None, **options: object) -> Result:
    """Predict each row with a fitted model or a model file, and score the rows that have labels.

    The other parameters are as for `train`, with the options of ``leansvm predict``.

    Examples
    --------
    >>> import leansvm
    >>> model = leansvm.SVC().fit([[0], [1]], ["no", "yes"])
    >>> leansvm.evaluate(model, [[0.1], [0.7]], ["no", "no"]).facts["labels"]
    ['no', 'yes']
    """
    return run(model, labelled(source, y), EvaluateOptions.of(options))


def run(model: ModelArgument, source: DataArgument, options: EvaluateOptions) -> Result:
    """Write the prediction for each row, one a line."""
    from leansvm.estimators.steps import steps_of
    from leansvm.files.sources import name_of
    from leansvm.formats.saving import opened
    from leansvm.workflows.steps.data import check_targets, read_to_predict
    from leansvm.workflows.steps.description import task_of
    from leansvm.workflows.steps.predictions import Predictions

    fitted, metadata, *_ = opened(model)
    task, output = task_of(steps_of(fitted)[-1]), options.output
    if options.proba and not hasattr(fitted, "predict_proba"):
        advice = "train it with --probability" if task == Task.classify else "it is no classifier"
        raise ValueError(
            f"--proba: {'the model' if fitted is model else model} has no probabilities; {advice}"
        )
    options.check_task(task)
    aims = MetricOptions.of(
        {name: getattr(options, name) or metadata.get(name) for name in ("metric", "positive")}
    )
    aims.check_metric(task)
    data = read_to_predict(source, options, fitted, metadata.get("first_index"))
    if task == Task.regress and data.y is not None:
        check_targets(data.y, name_of(source))
    check_output(output, data.files if fitted is model else (Path(model), *data.files))

    predictions = Predictions(fitted, task, data, metadata.get("spellings", {}))
    found = predictions.evaluation(aims, name_of(source))
    scores, wanted = found.scores(), (options.proba, options.scores)
    if output is not None:
        predictions.write(output, *wanted)
    lines = score_lines(task, scores, found.n_rows) if found.n_rows else {}
    return Result(
        lambda: (
            {"n_rows": data.X.shape[0]} | scores | ({} if output else predictions.facts(*wanted))
        ),
        str if output else lambda: predictions.text(*wanted),
        fitted,
        [*verdict(scores), *map(": ".join, lines.items())],
    )
