"""``leansvm compare``."""

import sys
from typing import Annotated

from typer import Argument, Option, prompt

from leansvm.cli import quantities
from leansvm.cli.methods import Method, RepeatsOption, SeedOption, TestOption
from leansvm.cli.options import DataOptions, JsonOption, ModelOptions
from leansvm.cli.output import note, print_json
from leansvm.cli.pages import ReportOption, check_report, write_report

_THRESHOLDS = "0.1,0.5,1"


def compare(
    source: Annotated[
        str | None,
        Argument(metavar="DATA", help="As for train. Without it, you are asked for a set."),
    ] = None,
    *,
    methods: Annotated[str, Option(metavar="A,B", help=f"Some of {', '.join(Method)}.")] = "all",
    budgets: Annotated[
        str | None, Option(metavar="N,P%", help="Counts or shares of rows.  [default: up to 500]")
    ] = None,
    levels: Annotated[
        str, Option(metavar="P,P", help="Find the rows needed for these accuracies.")
    ] = "50,65,80,95",
    thresholds: Annotated[
        str | None,
        Option(metavar="A,B|none", help=f"Sweep the hinge rule.  [default: {_THRESHOLDS}]"),
    ] = None,
    alphas: Annotated[
        str | None,
        Option(metavar="A,B|none", help="Sweep the L1 penalty.  [default: around --l1, or 0.01]"),
    ] = None,
    repeats: RepeatsOption = 20,
    max_rows: Annotated[
        int, Option(min=2, metavar="N", help="Choose from a random sample of at most N rows.")
    ] = 15_000,
    test: TestOption = None,
    seed: SeedOption = 0,
    report: ReportOption = None,
    data_options: DataOptions,
    model_options: ModelOptions,
    as_json: JsonOption = False,
) -> None:
    """Print accuracy against rows kept, for every selection method."""
    from leansvm.cli.comparison import Plan, measure
    from leansvm.cli.comparison_text import print_comparison
    from leansvm.cli.data import read_training

    around = ",".join(f"{factor * (model_options.l1 or 0.01):g}" for factor in (0.1, 0.3, 1, 3))
    plan = Plan(
        methods=_methods(methods),
        budgets=None
        if budgets is None
        else quantities.several(quantities.budget, budgets, "--budgets"),
        levels=quantities.several(quantities.level, levels, "--levels"),
        thresholds=_sweep(thresholds or _THRESHOLDS, "--thresholds"),
        alphas=_sweep(alphas or around, "--alphas"),
        repeats=repeats,
        max_rows=max_rows,
        seed=seed,
    )
    if thresholds and plan.thresholds and Method.hinge not in plan.methods:
        raise ValueError("--thresholds is for the method hinge, which --methods leaves out")
    source = source or _ask()
    data = read_training(source, test, data_options)
    check_report(report, data.files)
    facts = measure(data, plan, model_options)
    (print_json if as_json else print_comparison)(facts)
    if report is not None:
        from leansvm.cli.compare_page import compare_page

        write_report(report, lambda: compare_page(source, facts))


def _methods(text: str) -> list[Method]:
    names = list(Method) if text == "all" else [name.strip() for name in text.split(",")]
    for name in names:
        if name not in list(Method):
            raise ValueError(f"--methods takes some of {', '.join(Method)}, not {name!r}")
    return [Method(name) for name in dict.fromkeys(names)]


def _sweep(text: str, option: str) -> list[float]:
    return [] if text == "none" else quantities.several(quantities.from_zero, text, option)


def _ask() -> str:
    from leansvm.files.built_in import BUILT_IN

    names = ", ".join(BUILT_IN)
    if not sys.stdin.isatty():
        raise ValueError(f"give DATA: a file, a folder of IDX files, or one of {names}")
    while (name := prompt(f"Which set ({names})?", "digits", err=True).strip()) not in BUILT_IN:
        note(f"There is no built-in set named {name!r}.")
    return name
