"""Modules that need an optional extra."""

from importlib import import_module
from typing import Any

_PURPOSES = {"dask": "Training on a cluster", "onnx": "Writing ONNX"}


def with_extra(extra: str, module: str) -> Any:
    """Import the module, or say how to install what it lacks."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{_PURPOSES[extra]} needs the extra '{extra}', and {error.name} is missing. In a "
            f"clone of leansvm, run: pip install '.[{extra}]'",
            name=error.name,
        ) from error
