"""``leansvm train``."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from leansvm.cli.options import DataArgument, DataOptions, JsonOption, ModelOptions
from leansvm.cli.output import check_output, note, print_json, print_table


def train(
    source: DataArgument,
    *,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="MODEL", help="Save the model here.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="DATA", help="Measure accuracy on these rows.")
    ] = None,
    data_options: DataOptions,
    model_options: ModelOptions,
    as_json: JsonOption = False,
) -> None:
    """Train a classifier and report its accuracy."""
    from leansvm.cli.data import read_training
    from leansvm.cli.evaluation import evaluate
    from leansvm.cli.models import check_pca, describe, fit_model, summarise
    from leansvm.files.model_file import save

    data = read_training(source, test, data_options)
    assert data.y is not None
    check_output(output, data.files)
    check_pca(model_options, *data.X.shape)

    start = time.perf_counter()
    model = fit_model(model_options, data.X, data.y)
    seconds = time.perf_counter() - start
    evaluation = evaluate(model, data, model_options)
    if output is not None:
        save(model, output, metadata={"first_index": data.first_index})

    facts = describe(model)
    if as_json:
        print_json(facts | {"seconds": seconds} | evaluation._asdict())
    else:
        lines = summarise(facts, data.first_index)
        print_table(lines | {"Time": f"{seconds:.2f} s", "Accuracy": str(evaluation)})
        note(f"Saved the model to {output}." if output else "Add -o MODEL to save the model.")
