"""The one way in which leansvm compiles a function."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, to run without the GIL, and keep the result on disk.

    A function that Python calls must return only numbers, and fill arrays that it is given. Numba
    runs Python code to hand back an array or a named tuple, and crashes if Ctrl-C arrives there.
    """
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # No folder is writable.
        return numba.njit(function, **options)


#: For loops that add up floats, which vectorise only if the order of the terms is free.
summing = partial(compiled, fastmath={"reassoc", "contract"})
#: For helpers that run once a row, where a call would cost more than the work.
inlined = partial(compiled, forceinline=True)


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
