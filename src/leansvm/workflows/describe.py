"""Describing a model."""

from leansvm.report.text.model import margin_lines, summarise
from leansvm.report.text.tables import two_columns
from leansvm.words import listing
from leansvm.workflows.options.base import Source
from leansvm.workflows.options.common import ModelArgument
from leansvm.workflows.result import Result


def describe(model: Source) -> Result:
    """The facts of a fitted model or a model file, as ``leansvm inspect`` gives them.

    Examples
    --------
    >>> import leansvm
    >>> leansvm.describe(leansvm.SVC().fit([[0], [1]], ["no", "yes"])).facts["classes"]
    ['no', 'yes']
    """
    return run(model)


def run(model: ModelArgument) -> Result:
    """Describe a saved model."""
    from leansvm.formats.saving import opened
    from leansvm.workflows.steps.description import facts_of

    fitted, metadata, version, format = opened(model)
    facts = facts_of(fitted)
    facts["format_version"] = version
    rows = summarise(facts, metadata.get("first_index"))
    if "n_support_per_class" in facts:
        counts = zip(facts["classes"], facts["n_support_per_class"], strict=True)
        rows["Support vectors"] += f" ({listing(f'{label}: {size:,}' for label, size in counts)})"
        rows |= margin_lines(facts)
    if fitted is not model:
        rows |= {"Format version": str(version)} if version else {"Format": format.upper()}
    return Result(lambda: facts, lambda: two_columns(rows), fitted)
