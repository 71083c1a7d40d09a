"""Exact support vector machines, several times faster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leansvm.estimators.l1svc import L1SVC
    from leansvm.estimators.single_output import SVR, NuSVR, OneClassSVM
    from leansvm.estimators.svc import SVC, NuSVC
    from leansvm.estimators.tuning import SVCCV
    from leansvm.files.model_file import load, save

__version__ = "0.2.0"
__all__ = ["L1SVC", "SVC", "SVCCV", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "load", "save"]

# Names load on first use, so that the command line starts without Numba or scikit-learn.
_HOMES = {
    "L1SVC": "estimators.l1svc",
    "SVC": "estimators.svc",
    "NuSVC": "estimators.svc",
    "SVCCV": "estimators.tuning",
    "SVR": "estimators.single_output",
    "NuSVR": "estimators.single_output",
    "OneClassSVM": "estimators.single_output",
    "load": "files.model_file",
    "save": "files.model_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'leansvm' has no attribute {name!r}")
    return getattr(import_module(f"leansvm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
