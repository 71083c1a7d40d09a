"""``leansvm inspect``."""

from leansvm.cli.options import JsonOption, ModelArgument
from leansvm.cli.output import listing, print_json, print_table


def inspect(model_path: ModelArgument, as_json: JsonOption = False) -> None:
    """Describe a saved model."""
    from leansvm.cli.models import describe, summarise
    from leansvm.files.model_file import read_model_file

    model, metadata, version = read_model_file(model_path)
    facts = describe(model)
    if as_json:
        print_json(facts | {"format_version": version})
        return
    counts = zip(facts["classes"], facts["n_support_per_class"], strict=True)
    rows = summarise(facts, metadata.get("first_index"))
    rows["Support vectors"] += f" ({listing(f'{label}: {count:,}' for label, count in counts)})"
    narrowest, widest = min(facts["margin"]), max(facts["margin"])
    span, total = f"{narrowest:.4g}", ""
    if (problems := len(facts["margin"])) > 1:
        span, total = f"{span} to {widest:.4g}", f", summed over {problems:,} binary problems"
    rows["Margin width"] = span
    rows["On the margin"] = f"{sum(facts['n_on_margin']):,}{total}"
    rows["Inside the margin"] = f"{sum(facts['n_inside_margin']):,}{total}"
    print_table(rows | {"Format version": str(version)})
