"""Accuracy against rows kept, for every selection method."""

from typing import Annotated

from leansvm.report.text.comparison import comparison_text
from leansvm.workflows.options.base import Flag, Source
from leansvm.workflows.options.common import labelled
from leansvm.workflows.options.compare import CompareOptions
from leansvm.workflows.result import Result, check_report, page_of


def compare(source: Source, y: Source = None, **options: object) -> Result:
    """Measure what each selection method's rows are worth, at several budgets.

    The parameters are as for `train`, with the options of ``leansvm compare``.

    Examples
    --------
    >>> import leansvm
    >>> result = leansvm.compare("digits", classes=[1, 7], methods=["distance"], alphas=[])
    >>> list(result.facts["curves"])
    ['distance']
    """
    return run(labelled(source, y), options=CompareOptions.of(options)).finished()


def run(
    source: Annotated[
        Source | None,
        Flag(metavar="DATA", help="As for train. Without it, you are asked for a set."),
    ] = None,
    *,
    options: CompareOptions,
) -> Result:
    """Print accuracy against rows kept, for every selection method."""
    from leansvm.workflows.steps.comparison import measure
    from leansvm.workflows.steps.data import read_training

    data = read_training(source, options)
    check_report(options.report, data.files)
    facts = measure(data, options)
    page = page_of("compare", source, facts)
    return Result(lambda: facts, lambda: comparison_text(facts), report=options.report, page=page)
