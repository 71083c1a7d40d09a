"""A process's way into the command line, which spares it work that no small command needs."""

import gc
import io
import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from leansvm.cli import main

# NumPy scores this much in less time than it takes to load compiled code.
_PLAIN_WORK = 4e7
# SciPy and scikit-learn import these for functions that a plain fit or prediction never calls.
_RARELY_USED = "numpy.f2py", "numpy.testing", "scipy.stats"
# The packages whose imports have no effect that they rely on. Those of Numba fill registries.
_LAZY = "joblib", "leansvm", "scipy", "sklearn"


class _Deferred(ModuleType):
    """Stands for a module until one of its attributes is asked for.

    `importlib.util.LazyLoader` does not help: an import statement is enough to make it load.
    """

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def defer_imports() -> None:
    """Put off the import of the modules that are rarely used and, from Python 3.15 on, of most."""
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(lambda importer, *_: str(importer).partition(".")[0] in _LAZY)
        sys.set_lazy_imports("all")
    for name in _RARELY_USED:
        if name not in sys.modules:
            module, (parent, _, child) = _Deferred(name), name.rpartition(".")
            module.__spec__ = find_spec(name)
            sys.modules[name] = module
            setattr(sys.modules[parent], child, module)


def run() -> None:
    """The ``leansvm`` program."""
    # Imports make many objects and little garbage, and at the exit all memory is freed anyway.
    gc.set_threshold(100_000)
    if sys.argv[1:2] in (["train"], ["predict"], ["inspect"]) and "--help" not in sys.argv:
        defer_imports()
        if sys.argv[1] == "predict":
            import_module("leansvm.kernels.plain").Plain.allowance = _PLAIN_WORK
    # Leaving by an exception removes drafts and temporary files.
    for name in {"SIGTERM", "SIGHUP"} & {*dir(signal)}:
        if signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if isinstance(getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # Unbuffered, a write to a full disk is cut short without an error.
        sys.stdout = open(1, "w", 1, sys.stdout.encoding, sys.stdout.errors, closefd=False)  # noqa: SIM115
    stream = sys.stdout  # After a broken pipe, Typer wraps it in one whose flush never fails.
    try:
        main()
    finally:
        gc.freeze()
        try:
            print(end="", file=stream, flush=True)
        except OSError:  # It has been reported, and Python would try once more.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
