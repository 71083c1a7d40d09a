"""The page of ``leansvm simulate --report``."""

from leansvm.report import Page, plot_bytes_sent, plot_rows_kept
from leansvm.report.text.simulation import TITLES, sections
from leansvm.words import Facts, percent


def simulate_page(name: str, facts: Facts) -> Page:
    """The page of the object that ``--json`` prints."""
    sensors = f"{facts['sensors']:,} sensor{'s' * (facts['sensors'] > 1)}"
    page = Page(f"{sensors} and a hub, on {name}", *_result(facts))
    curves = {TITLES[key]: points for key, points in facts["curves"].items()}
    ways = {name: points for name, points in curves.items() if name != TITLES["all"]}
    note = f"From {facts['n_evaluated']:,} {facts['evaluation']} rows."
    with page.picture("Accuracy against bytes sent", f"{note} Both directions count.", 4.6) as ax:
        plot_bytes_sent(ways, facts["accuracy_all"], facts["bytes_all"], ax=ax)
    # Averaging sends models, not rows.
    ways.pop(TITLES["averaging"], None)
    with page.picture("Accuracy against rows sent", note, 4.4) as ax:
        plot_rows_kept(ways, facts["accuracy_all"], ax=ax).set_xlabel("Rows sent")

    for section in sections(facts):
        page.table(*section)
    setting = {
        "Sensors": f"{facts['sensors']:,}",
        "Rows that they saw": f"{facts['n_rows']:,}",
        "Split": facts["split"],
        "Budget": f"{facts['budget']:,} {facts['budget_unit']} in all",
        "Mean delay": f"{facts['delay']:g} s",
        "Messages lost": f"{100 * facts['loss']:g}%",
    }
    page.facts("The simulation", setting)
    return page


def _result(facts: Facts) -> tuple[str, dict[str, str]]:
    accuracy, every = percent(facts["accuracy"]), facts["accuracy_all"]
    share = f"{(facts['bytes_up'] + facts['bytes_down']) / facts['bytes_all']:.1%}"
    outcome = "has no model" if facts["accuracy"] is None else f"scores {accuracy}"
    against = "" if every is None else f", against {every:.2%} with every row"
    result = (
        f"From {facts['rows_sent']:,} of {facts['n_rows']:,} rows, and for {share} of the bytes "
        f"that all would take, the hub {outcome}{against}."
    )
    sent = f"{facts['rows_sent']:,}"
    return result, {"accuracy": accuracy, "rows sent": sent, "of the bytes of all rows": share}
