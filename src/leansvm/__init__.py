"""Exact support vector machines, several times faster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leansvm.estimators.l1svc import L1SVC
    from leansvm.estimators.svc import SVC
    from leansvm.files.model_file import load, save

__all__ = ["L1SVC", "SVC", "load", "save"]

# Names load on first use, so that the command line starts without Numba or scikit-learn.
_HOMES = {
    "L1SVC": "leansvm.estimators.l1svc",
    "SVC": "leansvm.estimators.svc",
    "load": "leansvm.files.model_file",
    "save": "leansvm.files.model_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'leansvm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
