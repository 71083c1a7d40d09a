"""Writes the API reference from the docstrings: ``make reference``."""

from importlib import import_module
from pathlib import Path

import pdoc

PACKAGES = "", ".selection", ".files", ".fleet", ".report"

if __name__ == "__main__":
    names = [f"leansvm{package}" for package in PACKAGES]
    for module in map(import_module, names):
        # pdoc sees only the names that have been loaded.
        vars(module).update({name: getattr(module, name) for name in module.__all__})
    pdoc.render.configure(docformat="numpy", show_source=False)
    pdoc.pdoc(*names, "leansvm.selection.curves", output_directory=Path("reference"))
