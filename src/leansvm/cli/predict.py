"""``leansvm predict``."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from leansvm.cli.options import DataArgument, DataOptions, JsonOption, ModelArgument
from leansvm.cli.output import check_output, note, print_json


def predict(
    model_path: ModelArgument,
    source: DataArgument,
    *,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write the labels here.")
    ] = None,
    data_options: DataOptions,
    as_json: JsonOption = False,
) -> None:
    """Write the predicted label of each row, one a line."""
    from leansvm.cli.data import read_for_model
    from leansvm.cli.labels import accuracy, label_texts, plain_labels
    from leansvm.cli.models import describe
    from leansvm.files.model_file import read_model_file
    from leansvm.files.storage import write_atomically

    model, metadata, _ = read_model_file(model_path)
    n_features = describe(model)["n_features"]
    data = read_for_model(source, data_options, n_features, metadata.get("first_index"))
    check_output(output, (model_path, *data.files))

    predicted = model.predict(data.X)
    score = None if data.y is None else accuracy(data.y, predicted, model.classes_)
    lines = "\n".join(label_texts(predicted)) + "\n"
    if output is not None:
        write_atomically(output, lines.encode())
    if as_json:
        labels = {} if output else {"labels": plain_labels(predicted)}
        print_json({"n_rows": len(predicted), "accuracy": score} | labels)
        return
    if output is None:
        echo(lines, nl=False)
    if score is not None:
        note(f"Accuracy: {score:.2%} on {len(predicted):,} rows")
