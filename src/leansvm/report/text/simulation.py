"""The result of `simulate` as tables for people."""

from typing import Any

from leansvm.report.text.tables import Section
from leansvm.words import Facts, percent

TITLES = {
    "leansvm": "leansvm",
    "all": "Every row",
    "random": "Random rows, as many",
    "packed": "Random rows, packed",
    "plain": "Random rows, plain",
    "hinge": "The hinge rule",
    "averaging": "Averaged models",
}


def sections(facts: Facts) -> list[Section]:
    """The ends of all methods, and the way of ours."""

    def columns(points: list[dict[str, Any]]) -> dict[str, list[str]]:
        return {
            "Rows": [f"{point['rows']:,}" for point in points],
            "Bytes": [f"{point['bytes']:,}" for point in points],
            "Of all bytes": [f"{point['bytes'] / facts['bytes_all']:.1%}" for point in points],
            "Accuracy": [percent(point["accuracy"]) for point in points],
        }

    curves = facts["curves"]
    ends = {"Method": [TITLES[name] for name in curves]}
    ends |= columns([points[-1] for points in curves.values()])
    way = columns(curves["leansvm"])
    for name, title in ("random", "As many random rows"), ("plain", "Plain rows, same bytes"):
        if name in curves:
            way[title] = columns(curves[name])["Accuracy"]
    stopped = "The hinge rule has no budget, and was stopped early" * facts["hinge_stopped"]
    total = f"In all, {facts['bytes_up']:,} bytes went up and {facts['bytes_down']:,} down"
    return [
        Section(f"Accuracy on {facts['n_evaluated']:,} {facts['evaluation']} rows", ends, stopped),
        Section("leansvm on the way", way, total),
    ]
