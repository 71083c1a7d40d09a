"""Exact support vector machines, several times faster."""

from typing import TYPE_CHECKING

from leansvm.exports import on_first_use
from leansvm.workflows import WORKFLOWS

if TYPE_CHECKING:
    from leansvm.compression.models import compress
    from leansvm.estimators.l1svc import L1SVC
    from leansvm.estimators.linear import LinearSVC, LinearSVR
    from leansvm.estimators.single_output import SVR, NuSVR, OneClassSVM
    from leansvm.estimators.svc import SVC, NuSVC
    from leansvm.estimators.tuning import SVCCV
    from leansvm.formats.saving import load, save
    from leansvm.formats.scikit_learn import to_sklearn
    from leansvm.workflows.compare import compare
    from leansvm.workflows.describe import describe
    from leansvm.workflows.evaluate import evaluate
    from leansvm.workflows.select import select
    from leansvm.workflows.simulate import simulate
    from leansvm.workflows.train import train

__version__ = "0.2.0"
_HOMES = {
    "compression.models": "compress",
    "estimators.l1svc": "L1SVC",
    "estimators.linear": "LinearSVC LinearSVR",
    "estimators.single_output": "SVR NuSVR OneClassSVM",
    "estimators.svc": "SVC NuSVC",
    "estimators.tuning": "SVCCV",
    "formats.saving": "load save",
    "formats.scikit_learn": "to_sklearn",
} | {f"workflows.{name}": name for name in WORKFLOWS.values()}
__all__, __getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
