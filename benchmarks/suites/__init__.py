"""The suites, each a module with two functions.

``run(data, parameters, peers)`` measures one workload and returns rows of raw values.
``tables(outcomes)`` lays out those rows, given by the name of their workload, as Markdown.
"""

from benchmarks.suites import drop_in, family, kernel, l1, linear, memory, startup

SUITES = {
    "kernel": kernel,
    "linear": linear,
    "drop-in": drop_in,
    "l1": l1,
    "family": family,
    "memory": memory,
    "startup": startup,
}
