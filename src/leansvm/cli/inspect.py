"""``leansvm inspect``."""

from typing import Any

from leansvm.cli.options import JsonOption, ModelArgument
from leansvm.cli.output import listing, print_json, print_table


def inspect(model_path: ModelArgument, as_json: JsonOption = False) -> None:
    """Describe a saved model."""
    from leansvm.cli.description import describe, summarise
    from leansvm.files.model_file import read_model_file

    model, metadata, version = read_model_file(model_path)
    facts = describe(model)
    if as_json:
        print_json(facts | {"format_version": version})
        return
    rows = summarise(facts, metadata.get("first_index"))
    if "classes" in facts:
        counts = zip(facts["classes"], facts["n_support_per_class"], strict=True)
        rows["Support vectors"] += f" ({listing(f'{label}: {size:,}' for label, size in counts)})"
        rows |= _margin_lines(facts)
    print_table(rows | ({"Format version": str(version)} if version else {"Format": "LIBSVM"}))


def _margin_lines(facts: dict[str, Any]) -> dict[str, str]:
    if facts["margin"] is None or facts["n_on_margin"] is None:
        return {}
    span, total = f"{min(facts['margin']):.4g}", ""
    if (problems := len(facts["margin"])) > 1:
        span += f" to {max(facts['margin']):.4g}"
        total = f", summed over {problems:,} binary problems"
    return {
        "Margin width": span,
        "On the margin": f"{sum(facts['n_on_margin']):,}{total}",
        "Inside the margin": f"{sum(facts['n_inside_margin']):,}{total}",
    }
