"""What the formats that are source code share."""

from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from scipy import sparse

from leansvm import __version__
from leansvm.formats.exports.columns import Reading
from leansvm.formats.exports.portable import Portable
from leansvm.model.matrices import is_sparse, squared_lengths


def rendered(template: str, model: Portable, filters: dict[str, Any], **more: Any) -> bytes:
    """A template of this package. Users' text reaches it only through the `filters`."""
    environment = Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    environment.filters |= filters
    environment.tests["sparse"] = is_sparse
    text = files(__package__).joinpath(template).read_text()
    vectors = model.vectors
    return (
        environment.from_string(text)
        .render(
            model=model,
            kernel=model.machine.kernel,
            vectors=vectors,
            squares=squared_lengths(sparse.csr_array(vectors)),
            dual=model.dual,
            intercepts=model.machine.intercepts,
            readings={feature.reading.name for feature in model.features},
            Reading=Reading,
            version=__version__,
            **more,
        )
        .encode("ascii")
    )
