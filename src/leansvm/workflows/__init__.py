"""What the commands do, for Python too.

Each module has its options, and a function `run` that returns a `Result`. They import NumPy,
scikit-learn and Numba inside functions, so that ``--help`` is quick.
"""

#: Commands, each with its module here, whose function of the same name `leansvm` exports.
WORKFLOWS = {
    "train": "train",
    "predict": "evaluate",
    "inspect": "describe",
    "select": "select",
    "compare": "compare",
    "simulate": "simulate",
}
#: All of them. In Python, the last two are `compress` and `save`.
COMMANDS = WORKFLOWS | {"compress": "compress", "export": "export"}
