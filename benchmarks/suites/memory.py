"""The peak resident memory of a new process that fits a large problem."""

from benchmarks.contestants import Parameters
from benchmarks.fresh import fit_afresh
from benchmarks.scorer import accuracy
from benchmarks.tables import Row, table
from benchmarks.workloads import Data


def run(data: Data, parameters: Parameters, peers: list[str]) -> Row:
    fit_afresh(data.head(10_000), parameters)  # so that the compiler's memory is not counted
    findings = fit_afresh(data, parameters)
    model = findings["model"]
    return {
        "Rows": len(data.y),
        "Input": data.X.nbytes,
        "Peak": findings["peak"],
        "Peak above input": findings["peak"] - data.X.nbytes,
        "Fit": findings["fit"][0],
        "Passes": model.n_passes_,
        "Support vectors": len(model.support_),
        "Reported gap": model.optimality_gap_,
        "Accuracy": accuracy(findings["predictions"], data.y_test),
    }


def tables(outcomes: dict[str, Row]) -> list[str]:
    caption = (
        "Peak resident memory of a whole new process, interpreter and libraries included, up to "
        "the end of its fit (Linux only). The gap is the model's own. Accuracy is on the test "
        "rows or, where every row is trained on, on a sample of them."
    )
    return [table("Memory", caption, [{"Workload": name, **row} for name, row in outcomes.items()])]
