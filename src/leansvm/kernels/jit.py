"""The one way in which leansvm compiles a function."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first use, to run without the GIL, and keep the result on disk."""
    compile_ = partial(numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return compile_(cache=True)
    except RuntimeError:  # No folder is writable.
        return compile_()


class _Notice(event.Listener):
    """Explains the pause, once in a process that has to compile."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("leansvm."):
            self.given = True
            print("leansvm: compiling for this processor; later runs skip this.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
