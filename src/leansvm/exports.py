"""Public names that load on first use, so that a command imports only what it needs."""

from collections.abc import Callable
from importlib import import_module


def on_first_use(package: str, homes: dict[str, str]) -> tuple[list[str], Callable[[str], object]]:
    """A package's `__all__` and `__getattr__`. `homes` lists the names of each of its modules."""
    modules = {name: module for module, names in homes.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return sorted(modules), find
