"""Training a model, and measuring how good it is."""

import time
from contextlib import nullcontext

from leansvm.report.text.model import summarise, tuning_lines
from leansvm.report.text.scores import score_lines, verdict, weighing_lines
from leansvm.report.text.tables import two_columns
from leansvm.words import Facts, quoted
from leansvm.workflows.options.base import Source
from leansvm.workflows.options.common import DataArgument, Task, given, labelled
from leansvm.workflows.options.train import OWN_FORMAT, TrainOptions
from leansvm.workflows.result import Result, check_output, check_report, page_of


def train(source: Source, y: Source = None, **options: object) -> Result:
    """Fit a table's encoding, scaling and an SVM, and score them on rows that they have not seen.

    Parameters
    ----------
    source : path, name of a built-in set, data frame, array or sparse matrix
    y : array, optional
        The labels, unless the source holds them.
    **options
        Those of ``leansvm train``, with underscores for hyphens and lists for commas. `test` may
        also be a data frame, or a pair of rows and labels.

    Returns
    -------
    Result
        Its `model` is the fitted pipeline, and its `facts` are what ``--json`` prints.

    Examples
    --------
    >>> import leansvm
    >>> result = leansvm.train("digits", classes=[1, 7], C=10)
    >>> result.facts["accuracy"], result.model.classes_
    (1.0, array([1, 7]))
    """
    return run(labelled(source, y), TrainOptions.of(options)).finished()


def run(source: DataArgument, options: TrainOptions) -> Result:
    """Train a model and report how good it is."""
    from leansvm.estimators.extras import with_extra
    from leansvm.formats.saving import save
    from leansvm.workflows.steps import libsvm_format, models
    from leansvm.workflows.steps.data import read_training
    from leansvm.workflows.steps.description import facts_of
    from leansvm.workflows.steps.evaluation import on_test_rows, validated
    from leansvm.workflows.steps.importance import importances
    from leansvm.workflows.steps.kernel_matrix import with_kernel_matrix
    from leansvm.workflows.steps.leaks import telling_columns
    from leansvm.workflows.steps.weighing import settled

    output = options.output
    if options.format != OWN_FORMAT and output is None:
        raise ValueError("--format is the format of the model file, so it needs -o MODEL")
    if options.format == "libsvm":
        libsvm_format.check_options(options)
    if options.scheduler is None:
        rows = nullcontext((read_training(source, options, options.task), models.fit_in_memory))
    else:
        rows = with_extra("dask", "leansvm.workflows.cluster.scheduler").training_rows(
            source, options
        )
    with rows as (data, fit):
        check_output(output, data.files)
        check_report(options.report, data.files, [output])
        data, options = with_kernel_matrix(data, options)
        models.check_pca(options, data.X)
        if options.format == "libsvm":
            data = libsvm_format.as_numbers(data)
            options = libsvm_format.suited(options, data)
        plan, done, comparison = settled(options, data, fit)
        validates = data.test is None and options.task != Task.outliers
        found, near = done or (validated(plan, data) if validates else (None, None))
        start = time.perf_counter()
        model, tuning = models.fit_model(plan, data, near=near)
        seconds = time.perf_counter() - start
        if output is not None:
            aims = given(metric=options.metric and str(options.metric), positive=options.positive)
            save(model, output, metadata=data.metadata | aims, format=options.format)
        if found is None or not validates:
            found = on_test_rows(model, plan, data)

    facts: Facts = facts_of(model) | {"seconds": seconds, **found.scores()}
    facts |= {"evaluation": found.kind, "n_evaluated": found.n_rows}
    facts |= {"leaks": telling_columns(data, options.task)} | given(weighing=comparison)
    lines = summarise(facts, data.first_index) | weighing_lines(facts)
    if tuning is not None:
        candidates = [candidate._asdict() for candidate in tuning.candidates]
        facts["tuning"] = {
            "n_rows": tuning.n_rows,
            "best": tuning.best._asdict(),
            "candidates": candidates,
        }
        lines |= tuning_lines(facts["tuning"], plan.aim.judge.metric)
    if facts["leaks"]:
        lines["Gives the label away"] = (
            f"{quoted(facts['leaks'])}; if later rows will lack that, use --drop"
        )
    lines |= {"Time": f"{seconds:.2f} s"} | score_lines(
        options.task, facts, found.n_rows, found.kind
    )
    text = "\n".join([*verdict(facts), two_columns(lines)])
    remark = f"Saved the model to {output}." if output else "Add -o MODEL to save the model."
    ranked = importances(found) if options.report else None
    facts |= {"importances": ranked[1]} if ranked else {}
    page = page_of("train", source, data, model, facts, found.answers, ranked, tuning, lines)
    return Result(lambda: facts, lambda: text, model, [remark], options.report, page)
