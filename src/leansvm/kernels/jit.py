"""The one way in which leansvm compiles a function."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, codegen, event

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES
#: What the processor has, by LLVM's names.
FEATURES = {name[1:] for name in _FEATURES.split(",") if name.startswith("+")}
#: The width of a `Vector`. Four of sums and one of operands have to fit the register file.
VECTOR_BITS = 2048 if "avx512f" in FEATURES else 512


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, to run without the GIL, and keep the result on disk.

    A function that Python calls must return only numbers, and fill arrays that it is given. Numba
    runs Python code to hand back an array or a named tuple, and crashes if Ctrl-C arrives there.
    """
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(function, **options)
    try:
        dispatcher._cache = _CodeCache(function)
    except RuntimeError:  # No folder is writable.
        _Notice.cached = False
    return dispatcher


#: For loops that add up floats, which vectorise only if the order of the terms is free.
summing = partial(compiled, fastmath={"reassoc", "contract"})
#: For functions that only compiled code calls. They compile sooner, and crash if Python calls them.
internal = partial(compiled, no_cpython_wrapper=True)
#: The same, for helpers that run once a row, where a call would cost more than the work.
inlined = partial(internal, forceinline=True)
#: For loops that allocate nothing. Threads that share arrays would fight over their counts of
#: references.
uncounted = partial(compiled, _nrt=False)


def read_only(array: np.ndarray) -> np.ndarray:
    """The user's array in one form. Numba would compile anew for each layout, and if writable."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@cache
def _sources() -> str:
    """A checksum of all modules that compile something, since any may be built into another."""
    texts = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiling = b"".join(text for text in texts if b"kernels.jit" in text)
    return hashlib.sha256(compiling).hexdigest()


class _CodeCache(caching.FunctionCache):
    """Numba's own cache sees only edits to a function's file, and ends the run if it is damaged."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = self._cache_file._source_stamp, _sources(), VECTOR_BITS

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Damage can surface as almost anything.
            self._forget()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except Exception:
            # The index is written first, and would now name a file of older code.
            self._forget()
            _say(_UNCACHED)

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


_UNCACHED = "cannot keep compiled code; set NUMBA_CACHE_DIR to a writable folder with room."


@cache
def _say(message: str) -> None:
    with suppress(OSError):
        print(f"leansvm: {message}", file=sys.stderr)


class _Notice(event.Listener):
    """Explains the pause, once in a process that has to compile."""

    cached = True

    def on_start(self, started: event.Event) -> None:
        if (name := started.data["dispatcher"].__module__).startswith("leansvm."):
            for each in list(vars(module := sys.modules[name])):
                getattr(module, each)  # Numba cannot see through a lazy import.
            _say(
                "compiling for this processor" + ("; later runs skip this." if self.cached else ".")
            )
            if not self.cached:
                _say(_UNCACHED)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
