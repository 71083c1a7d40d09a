"""Writing a saved model in a format that runs without leansvm."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from leansvm.formats import FORMATS
from leansvm.words import in_bytes
from leansvm.workflows.options.base import Flag, Options
from leansvm.workflows.options.common import ModelArgument
from leansvm.workflows.result import Result, check_output

Export = StrEnum("Export", [name for name in FORMATS if name != "leansvm"])  # type: ignore[misc]
_ENDINGS = {".onnx": "onnx", ".h": "c", ".py": "python"}


@dataclass(frozen=True)
class ExportOptions(Options):
    """The file, and its format."""

    output: Annotated[Path, Flag("-o", "--output", metavar="FILE", help="Write the model here.")]
    format: Annotated[
        Export | None, Flag(help="The format.  [default: by the ending .onnx, .h or .py]")
    ] = None


def run(model: ModelArgument, options: ExportOptions) -> Result:
    """Write a model as ONNX, a C header, a Python module or LIBSVM's text."""
    output = options.output
    if (format := options.format or _ENDINGS.get(output.suffix.lower())) is None:
        raise ValueError(f"the name {output.name} shows no format; give --format")
    from leansvm.formats.saving import opened, save

    fitted, metadata, *_ = opened(model)
    check_output(output, [Path(model)])
    save(fitted, output, metadata=metadata, format=str(format))
    size = output.stat().st_size
    facts = {"format": str(format), "path": str(output), "bytes": size}
    return Result(lambda: facts, lambda: f"Wrote {output}: {in_bytes(size)}.")
