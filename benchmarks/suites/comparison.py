"""The rows that the suites with peers share."""

from typing import NamedTuple

from benchmarks.runner import Result, fastest
from benchmarks.tables import Row


class Comparison(NamedTuple):
    """One workload's line of speeds, and a line of details for each contestant."""

    speeds: Row
    details: list[Row]


def versus(ours: Result, peers: list[Result], stage: str) -> Row:
    """Set leansvm beside the fastest peer at a stage, "fit" or "predict"."""
    peer = fastest(peers, stage)
    our_time, peer_time = getattr(ours, stage), getattr(peer, stage)
    return {
        f"leansvm {stage}": our_time,
        f"Fastest at {stage}": f"{peer.name} ({peer.note})" if peer.note else peer.name,
        f"Its {stage}": peer_time,
        f"{stage.capitalize()} ratio": peer_time / our_time,
    }


def detail(result: Result, marks: Row) -> Row:
    return {
        "Contestant": result.name,
        "Fit": result.fit,
        "Predict": result.predict,
        **marks,
        "Test accuracy": result.accuracy,
        "Note": result.note,
    }


def speed_rows(outcomes: dict[str, Comparison]) -> list[Row]:
    return [{"Workload": name, **outcome.speeds} for name, outcome in outcomes.items()]


def detail_rows(outcomes: dict[str, Comparison]) -> list[Row]:
    return [{"Workload": name, **row} for name in outcomes for row in outcomes[name].details]
