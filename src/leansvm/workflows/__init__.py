"""What the commands do, for Python too.

Each module has its options, and a function `run` that returns a `Result`. They import NumPy,
scikit-learn and Numba inside functions, so that ``--help`` is quick.
"""
