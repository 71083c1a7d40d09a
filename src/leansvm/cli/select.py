"""``leansvm select``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

from leansvm.cli.methods import MethodOptions, RepeatsOption, SeedOption, TestOption
from leansvm.cli.options import DataArgument, DataOptions, JsonOption, ModelOptions
from leansvm.cli.output import check_output, note, print_json, print_table
from leansvm.cli.pages import ReportOption, check_report, write_report

_MODEL_KEYS = ("classes", "scale", "pca", "kernel", "C", "gamma", "degree", "coef0", "alpha")


def select(
    source: DataArgument,
    *,
    method_options: MethodOptions,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write the chosen rows here.")
    ] = None,
    indices: Annotated[
        bool, Option("--indices", help="Write the rows' places in DATA, from 0, instead.")
    ] = False,
    model_path: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Save the model of those rows here.")
    ] = None,
    test: TestOption = None,
    repeats: RepeatsOption = 10,
    seed: SeedOption = 0,
    report: ReportOption = None,
    data_options: DataOptions,
    model_options: ModelOptions,
    as_json: JsonOption = False,
) -> None:
    """Keep the few rows that matter, and report what they are worth."""
    from leansvm.cli.choice import Chooser, Scores
    from leansvm.cli.data import read_training
    from leansvm.cli.description import describe, summarise
    from leansvm.cli.models import check_pca
    from leansvm.files.excerpts import excerpt_paths, write_rows
    from leansvm.files.model_file import save
    from leansvm.files.storage import write_packed

    data = read_training(source, test, data_options)
    check_pca(model_options, data.X)
    targets = [] if output is None else [output] if indices else excerpt_paths(data, output)
    for target in targets:
        # A folder for IDX files may not exist yet, and then it is the thing to be written.
        check_output(target if target.parent.exists() else output, data.files)
    check_output(model_path, data.files)
    if model_path and model_path.resolve() in [target.resolve() for target in targets]:
        raise ValueError(f"cannot write both the rows and the model to {model_path}")
    check_report(report, data.files, [output, model_path, *targets])

    chooser = Chooser(data, method_options, model_options, seed)
    choice = chooser.choose()
    scoring = chooser.score(choice, repeats)
    positions = data.take(choice.rows).positions
    assert positions is not None
    listed = "".join(f"{position}\n" for position in positions)
    if output is not None and indices:
        write_packed(output, listed.encode())
    elif output is not None:
        write_rows(data, choice.rows, output)
    if model_path is not None:
        save(choice.model, model_path, metadata=data.metadata)

    model = describe(choice.model)
    facts = {
        "method": method_options.method,
        "n_rows": data.X.shape[0],
        "n_kept": len(positions),
        "seconds": choice.seconds,
        "repeats": repeats,
        **(scoring.scores if scoring else Scores())._asdict(),
        **{key: model[key] for key in _MODEL_KEYS if key in model},
    }
    lines = _lines(facts, summarise(model, data.first_index))
    if as_json:
        print_json(facts | {"indices": positions.tolist()})
    elif indices and output is None:
        echo(listed, nl=False)
        for name, value in lines.items():
            note(f"{name}: {value}")
    else:
        print_table(lines)
        what = "indices" if indices else "rows"
        note(f"Wrote the {what} to {output}." if output else "Add -o FILE to write the rows.")
    if report is not None:
        from leansvm.cli.select_page import select_page

        write_report(report, lambda: select_page(source, data, choice, scoring, lines))


def _lines(facts: dict[str, Any], model: dict[str, str]) -> dict[str, str]:
    kept, rows = facts["n_kept"], facts["n_rows"]
    lines = {
        "Method": facts["method"],
        "Rows kept": f"{kept:,} of {rows:,} ({kept / rows:.2%})",
        **{name: model[name] for name in ("Scaling", "Kernel")},
        "Time": f"{facts['seconds']:.2f} s",
    }
    if facts["accuracy"] is None:
        return lines | {"Accuracy": "not measured: every class has only one row"}
    scored = f"{facts['n_evaluated']:,} {facts['evaluation']} rows"
    if facts["evaluation"] == "held-out":
        scored += ", for a second choice made without them"
    random = f"{facts['accuracy_random']:.2%} ± {facts['spread_random']:.2%}"
    return lines | {
        "Accuracy": f"{facts['accuracy']:.2%} on {scored}",
        "With all rows": f"{facts['accuracy_all']:.2%}",
        "With random rows": f"{random} ({facts['repeats']:,} draws of {facts['n_random']:,})",
    }
