"""Keeping the few rows that matter."""

from dataclasses import replace
from typing import TYPE_CHECKING

from leansvm.model.metric import Metric
from leansvm.report.text.model import summarise
from leansvm.report.text.tables import two_columns
from leansvm.words import Facts
from leansvm.workflows.options.base import Source
from leansvm.workflows.options.common import DataArgument, labelled
from leansvm.workflows.options.select import SelectOptions
from leansvm.workflows.result import Result, check_output, check_report, page_of

if TYPE_CHECKING:
    from leansvm.workflows.steps.streaming import Streamed

_MODEL_KEYS = (
    "classes",
    "scale",
    "pca",
    "kernel",
    "C",
    "gamma",
    "degree",
    "coef0",
    "alpha",
    "class_weight",
)


def select(source: Source, y: Source = None, **options: object) -> Result:
    """Keep the few rows that matter, and measure what they are worth.

    The parameters are as for `train`, with the options of ``leansvm select``. The result's model is
    that of the kept rows, and ``facts["indices"]`` lists them.

    Examples
    --------
    >>> import leansvm
    >>> leansvm.select("digits", classes=[1, 7], method="distance", budget=20).facts["n_kept"]
    20
    """
    return run(labelled(source, y), SelectOptions.of(options)).finished()


def run(source: DataArgument, options: SelectOptions) -> Result:
    """Keep the few rows that matter, and report what they are worth."""
    from leansvm.files.tables.database import database
    from leansvm.workflows.steps.streaming import Streamed

    with database() as opened:
        return _run(source, Streamed.of(opened, source, options), options)


def _run(source: Source, long: Streamed | None, options: SelectOptions) -> Result:
    from leansvm.files.excerpts import copy_rows, excerpt_paths, write_rows
    from leansvm.files.storage import write_packed
    from leansvm.formats.saving import save
    from leansvm.workflows.steps.choice import choose, score
    from leansvm.workflows.steps.data import read_training
    from leansvm.workflows.steps.description import facts_of
    from leansvm.workflows.steps.models import check_pca
    from leansvm.workflows.steps.trials import plan_for

    data = long.sample if long else read_training(source, options)
    output, indices = options.output, options.indices
    check_pca(options, data.X)
    targets = [] if output is None else [output] if indices else excerpt_paths(data, output)
    for target in targets:
        # A folder for IDX files may not exist yet, and then it is the thing to be written.
        check_output(target if target.parent.exists() else output, data.files)
    check_output(options.model, data.files)
    if options.model and options.model.resolve() in [target.resolve() for target in targets]:
        raise ValueError(f"cannot write both the rows and the model to {options.model}")
    check_report(options.report, data.files, [output, options.model, *targets])

    plan = plan_for(options, data)
    rows, model, seconds = choice = long.choose(plan) if long else choose(data, plan, options)
    positions = (rows if long or data.positions is None else data.positions[rows]).tolist()
    listed = "\n".join(map(str, positions))
    if output is not None and indices:
        write_packed(output, f"{listed}\n".encode())
    elif output is not None:
        (copy_rows if long else write_rows)(data, rows, output)
    if options.model is not None:
        save(model, options.model, metadata=data.metadata)

    options = replace(options, with_all=False) if long else options
    (scores, scoring), described = score(choice, data, plan, options), facts_of(model)
    facts = {
        "method": options.method,
        "n_rows": long.rows if long else data.X.shape[0],
        "n_kept": len(rows),
    }
    facts |= {"seconds": seconds, "repeats": options.repeats, **scores}
    facts |= {key: described[key] for key in _MODEL_KEYS if key in described} | {
        "indices": positions
    }
    lines = _lines(facts, summarise(described, data.first_index), bool(long))
    what = "indices" if indices else "rows"
    text = two_columns(lines)
    remarks = [f"Wrote the {what} to {output}." if output else "Add -o FILE to write the rows."]
    if indices and output is None:
        text, remarks = listed, [f"{name}: {value}" for name, value in lines.items()]
    page = None if long else page_of("select", source, data, rows, model, scoring, facts, lines)
    return Result(lambda: facts, lambda: text, model, remarks, options.report, page)


def _lines(facts: Facts, model: dict[str, str], sampled: bool) -> dict[str, str]:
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
        scored += f", for a second choice made {'from a sample ' * sampled}without them"
    metric = Metric(facts["metric"])
    every = facts[f"{metric}_all"]
    random = f"{metric.text(facts[f'{metric}_random'])} ± {metric.text(facts['spread_random'])}"
    return lines | {
        metric.title_words: f"{metric.text(facts[metric])} on {scored}",
        "With all rows": "not trained; add --with-all" if every is None else metric.text(every),
        "With random rows": f"{random} ({facts['repeats']:,} draws of {facts['n_random']:,})",
    }
