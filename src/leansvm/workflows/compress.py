"""Making a saved model small."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from leansvm.report.text.model import summarise
from leansvm.report.text.tables import two_columns
from leansvm.words import in_bytes
from leansvm.workflows.options import quantities
from leansvm.workflows.options.base import Flag
from leansvm.workflows.options.common import (
    DataArgument,
    DataOptions,
    ModelArgument,
    SeedOption,
    VectorsOption,
)
from leansvm.workflows.result import Result, check_output


@dataclass(frozen=True)
class CompressOptions(DataOptions):
    """How small, and where to."""

    output: Annotated[
        Path | None, Flag("-o", "--output", metavar="MODEL", help="Save the small model here.")
    ] = None
    vectors: VectorsOption = None
    tolerance: Annotated[
        str | None,
        Flag(metavar="P%", help="Take the fewest that change so many answers.  [default: 1%]"),
    ] = None
    seed: SeedOption = 0


def run(model: ModelArgument, source: DataArgument, options: CompressOptions) -> Result:
    """Make a model of few vectors that answers nearly as MODEL does on rows like DATA."""
    if options.vectors is not None and options.tolerance is not None:
        raise ValueError("give --vectors or --tolerance, not both")
    tolerance = quantities.loss(options.tolerance, "--tolerance") if options.tolerance else None
    from leansvm.compression.models import compress
    from leansvm.formats.saving import opened, save
    from leansvm.workflows.steps.data import read_to_predict
    from leansvm.workflows.steps.description import facts_of

    (fitted, metadata, *_), output = opened(model), options.output
    data = read_to_predict(source, options, fitted, metadata.get("first_index"), tests=False)
    check_output(output, (Path(model), *data.files))
    small = compress(fitted, data.X, options.vectors, tolerance, random_state=options.seed)
    facts, remark = facts_of(small), "Add -o MODEL to save the small model."
    if output is not None:
        save(small, output, metadata=metadata)
        facts["bytes"], before = output.stat().st_size, Path(model).stat().st_size
        remark = f"Saved it to {output}: {in_bytes(facts['bytes'])}, from {in_bytes(before)}."
    text = two_columns(summarise(facts, metadata.get("first_index")))
    return Result(lambda: facts, lambda: text, small, [remark])
