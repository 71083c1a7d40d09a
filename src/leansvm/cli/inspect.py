"""``leansvm inspect``."""

from leansvm.cli.options import JsonOption, ModelArgument
from leansvm.cli.output import listing, print_json, print_table


def inspect(model_path: ModelArgument, as_json: JsonOption = False) -> None:
    """Describe a saved model."""
    from leansvm.cli.models import describe, summarise
    from leansvm.files.model_file import read_model_file

    model, _, version = read_model_file(model_path)
    facts = describe(model)
    if as_json:
        print_json(facts | {"format_version": version})
        return
    counts = zip(facts["classes"], facts["n_support_per_class"], strict=True)
    rows = summarise(facts)
    rows["Support vectors"] += f" ({listing(f'{label}: {count:,}' for label, count in counts)})"
    print_table(rows | {"Format version": str(version)})
