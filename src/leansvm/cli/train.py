"""``leansvm train``."""

import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from leansvm.cli.options import DataArgument, DataOptions, JsonOption, Task
from leansvm.cli.output import check_output, note, print_json, print_table
from leansvm.cli.pages import ReportOption, check_report, write_report
from leansvm.cli.train_options import Format, TrainOptions


def train(
    source: DataArgument,
    *,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="MODEL", help="Save the model here.")
    ] = None,
    file_format: Annotated[
        Format, Option("--format", help="The format of the model file.")
    ] = Format.leansvm,
    test: Annotated[
        str | None, Option(metavar="DATA", help="Score the model on these rows.")
    ] = None,
    report: ReportOption = None,
    data_options: DataOptions,
    options: TrainOptions,
    as_json: JsonOption = False,
) -> None:
    """Train a model and report how good it is."""
    from leansvm.cli import libsvm_format
    from leansvm.cli.description import describe, summarise
    from leansvm.cli.evaluation import evaluate
    from leansvm.cli.kernel_matrix import with_kernel_matrix
    from leansvm.cli.models import check_pca, fit_model
    from leansvm.files.model_file import save

    data_options.check_task(options.task)
    if file_format == Format.libsvm:
        libsvm_format.check_options(options, output)
    if options.scheduler is not None and report is not None:
        raise ValueError("--report draws from rows in memory, so it takes no --scheduler")
    with _training_rows(source, test, data_options, options) as (data, fit):
        check_output(output, data.files)
        check_report(report, data.files, [output])
        data, options = with_kernel_matrix(data, options)
        check_pca(options, data.X)
        if file_format == Format.libsvm:
            data = libsvm_format.as_numbers(data)
            options = libsvm_format.suited(options, data)
        start = time.perf_counter()
        model, tuning = fit_model(options, data, fit)
        seconds = time.perf_counter() - start
        # The model is safe before more is fitted to score it.
        if output is not None:
            metadata = data.metadata
            save(model, output, metadata=metadata, format=file_format.value)
        evaluation = evaluate(model, data, options, fit)

    facts = describe(model)
    lines = summarise(facts, data.first_index)
    if tuning is not None:
        lines |= _tuning_lines(tuning, options.task)
    title, text = evaluation.line()
    lines |= {"Time": f"{seconds:.2f} s", title: text}
    if as_json:
        facts |= {"seconds": seconds, **evaluation.scores()}
        facts |= {"evaluation": evaluation.kind, "n_evaluated": evaluation.n_rows}
        print_json(facts | ({} if tuning is None else {"tuning": _tuning_facts(tuning)}))
    else:
        print_table(lines)
        note(f"Saved the model to {output}." if output else "Add -o MODEL to save the model.")
    if report is not None:
        from leansvm.cli.train_page import train_page

        write_report(
            report, lambda: train_page(source, data, model, options, evaluation, tuning, lines)
        )


def _training_rows(
    source: str, test: str | None, data_options: DataOptions, options: TrainOptions
) -> AbstractContextManager[Any]:
    from leansvm.cli.data import read_training
    from leansvm.cli.models import fit_in_memory
    from leansvm.estimators.dask_input import cluster_module

    given = source, test, data_options, options.task
    if options.scheduler is None:
        return nullcontext((read_training(*given), fit_in_memory))
    return cluster_module("leansvm.cli.scheduler").training_rows(options.scheduler, *given)


def _tuning_facts(tuning: Any) -> dict[str, Any]:
    return {
        "n_rows": tuning.n_rows,
        "best": tuning.best._asdict(),
        "candidates": [candidate._asdict() for candidate in tuning.candidates],
    }


def _tuning_lines(tuning: Any, task: Task) -> dict[str, str]:
    from leansvm.cli.description import settings

    lines = {"Search": f"on {tuning.n_rows:,} rows; its scores chose the model, so they flatter it"}
    for candidate in tuning.candidates:
        pca, params, score, seconds = candidate
        figure = f"R^2 {score:.4f}" if task == Task.regress else f"accuracy {score:.2%}"
        chosen = " (chosen)" if candidate is tuning.best and len(tuning.candidates) > 1 else ""
        text = ", ".join([figure, f"{seconds:.3f} s a fit", *settings(params)])
        lines["  Best" if pca is None else f"  PCA {pca:,}"] = text + chosen
    return lines
