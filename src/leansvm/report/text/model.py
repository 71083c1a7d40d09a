"""The facts of a model, its search and its score, as lines for people."""

from typing import Any

from leansvm.model.kernel import KERNEL_SETTINGS
from leansvm.model.metric import Metric
from leansvm.words import Facts, listing


def settings(values: dict[str, Any]) -> list[str]:
    """Each known value as name=value."""
    return [
        f"{name}={value}" if isinstance(value, str) else f"{name}={value:.4g}"
        for name, value in values.items()
        if value is not None
    ]


def summarise(facts: Facts, first_index: int | None) -> dict[str, str]:
    """A model's facts as lines for people. Features are counted from `first_index`."""
    names = ["alpha", "C", "nu", "epsilon", *KERNEL_SETTINGS.get(facts["kernel"], [])]
    components = f", reduced to {facts['pca']:,} by PCA" if facts["pca"] else ""
    kind = [facts["estimator"]]
    if len(facts.get("classes", [])) > 2:
        schemes = {"ovr": "one-vs-rest", "ovo": "one-vs-one", "crammer_singer": "Crammer-Singer"}
        kind.append(schemes[facts["multi_class"]])
    if facts.get("probability"):
        kind.append("with probabilities")
    weights = facts.get("class_weight")
    lines = {
        "Model": ", ".join(kind),
        "Rows": facts["n_rows"] and f"{facts['n_rows']:,}",
        "Label": facts.get("target"),
        "Columns": listing(facts.get("columns", [])),
        "Features": f"{facts['n_features']:,}{components}",
        "Classes": listing(facts.get("classes", [])),
        "Class weights": weights if isinstance(weights, str) else listing(settings(weights or {})),
        "Scaling": facts["scale"],
        "Kernel": ", ".join([facts["kernel"], *settings({key: facts.get(key) for key in names})]),
        "Support vectors": f"{facts['n_support']:,}",
    }
    if "agreement" in facts:
        lines["Support vectors"] += f", compressed from {facts['n_original_vectors']:,}"
        share = facts["agreement"]
        figure = f"R^2 {share:.4f}" if facts["task"] == "regress" else f"{share:.2%}"
        lines["Agreement"] = (
            f"{figure} with the original, on {facts['n_checked']:,} held-out rows"
            if facts["n_checked"]
            else "it has the original's own weights"
        )
    if facts.get("gap") is not None:
        lines["Duality gap" if "loss" in facts else "Optimality gap"] = f"{facts['gap']:.2g}"
    if names := facts.get("kept_names", []):
        lines["Features kept"] = f"{len(names):,}: {', '.join(names)}"
    elif "kept_features" in facts:
        first = 0 if facts["pca"] else first_index or 0
        kept = [str(feature + first) for feature in facts["kept_features"]]
        title = "Components kept" if facts["pca"] else "Features kept"
        lines[title] = f"{len(kept):,}, counted from {first}: {' '.join(kept)}" if kept else "none"
    return {name: line for name, line in lines.items() if line}


def margin_lines(facts: Facts) -> dict[str, str]:
    """What a classifier's facts say of its margins."""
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


def tuning_lines(tuning: dict[str, Any], metric: Metric) -> dict[str, str]:
    """The best setting at each size of PCA."""
    lines = {
        "Search": f"on {tuning['n_rows']:,} rows; its scores chose the model, so they flatter it"
    }
    for candidate in tuning["candidates"]:
        pca, params, score, seconds, threshold = candidate.values()
        figure, params = f"{metric.words} {metric.text(score)}", params | {"threshold": threshold}
        chosen = " (chosen)" * (candidate == tuning["best"] and len(tuning["candidates"]) > 1)
        text = ", ".join([figure, f"{seconds:.3f} s a fit", *settings(params)])
        lines["  Best" if pca is None else f"  PCA {pca:,}"] = text + chosen
    return lines
