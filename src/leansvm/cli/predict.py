"""``leansvm predict``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from leansvm.cli.options import DataArgument, DataOptions, JsonOption, ModelArgument, Task
from leansvm.cli.output import check_output, note, print_json


def predict(
    model_path: ModelArgument,
    source: DataArgument,
    *,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write the predictions here.")
    ] = None,
    proba: Annotated[
        bool, Option("--proba", "--probability", help="Write each class's probability, as CSV.")
    ] = False,
    data_options: DataOptions,
    as_json: JsonOption = False,
) -> None:
    """Write the prediction for each row, one a line."""
    from leansvm.cli.data import check_targets, labelled_rows, read_to_predict
    from leansvm.cli.description import describe
    from leansvm.cli.labels import header, label_lines, plain_labels, spelt
    from leansvm.cli.measures import Evaluation, measure
    from leansvm.files.model_file import read_model_file
    from leansvm.files.storage import write_packed

    model, metadata, _ = read_model_file(model_path)
    facts = describe(model)
    task = facts["task"]
    if proba and not facts.get("probability"):
        advice = "train it with --probability" if task == Task.classify else "it is no classifier"
        raise ValueError(f"--proba: {model_path} has no probabilities; {advice}")
    data_options.check_task(task)
    data = read_to_predict(source, data_options, model, metadata.get("first_index"))
    if task == Task.regress and data.y is not None:
        check_targets(data.y, source)
    check_output(output, (model_path, *data.files))

    predicted, spellings = model.predict(data.X), metadata.get("spellings", {})
    if proba:
        probabilities = model.predict_proba(data.X)
        table = probabilities.tolist()
        lines = [
            header(spelt(model.classes_, spellings)),
            *(",".join(map(str, row)) for row in table),
        ]
        extra: dict[str, Any] = {"classes": facts["classes"], "probabilities": table}
    else:
        as_csv = output is not None and ".csv" in map(str.lower, output.suffixes[-2:])
        lines, extra = label_lines(spelt(predicted, spellings), as_csv), {}
    scored = None if task == Task.outliers else labelled_rows(data, source)
    if scored is None or data.y is None:
        evaluation = measure(task, model, data.y, predicted)
    elif len(scored):
        evaluation = measure(task, model, data.y[scored], predicted[scored])
    else:
        evaluation = Evaluation(task)
    text = "\n".join(lines) + "\n"
    if output is not None:
        write_packed(output, text.encode())
    if as_json:
        answers = {} if output else {"labels": plain_labels(predicted)} | extra
        print_json({"n_rows": len(predicted)} | evaluation.scores() | answers)
        return
    if output is None:
        echo(text, nl=False)
    if evaluation.values:
        note(": ".join(evaluation.line()))
