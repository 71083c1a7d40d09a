"""What a reply tells a sensor besides how far its rows have come."""

import math

from leansvm.fleet.device import tag_of
from leansvm.fleet.hub.advice import Advice, first_rows
from leansvm.fleet.wire.terms import Message

# The bytes of a request, a second one that waits for training, and their replies.
_EXCHANGES = 120
# A sensor's next batch is at least this share of its rows so far, with a model and without one.
_GUIDED, _UNGUIDED, _LONGEST = 0.05, 1.0, 4096
# Under a budget in bytes, advice is worth waiting for if it lacks this share of the rows.
_STALE = 0.3


def is_worth_waiting(advice: Advice, request: Message, rows: int) -> bool:
    """Whether a sensor should wait for newer advice, which will know of so many `rows`."""
    if not request["allowance"]:
        return False
    if request["lossy"] and not advice.grid:
        return True
    if not (request["choosy"] or request["needy"]):
        return False
    if request["lossy"] and not request["needy"]:
        return bool(advice.worth) and advice.due < (1 - _STALE) * rows
    return bool(advice.worth or request["needy"] or advice.classes < 2)


def news(advice: Advice, request: Message, sent: int, width: int, total: int) -> Message:
    """For a sensor that has `sent` so many of the hub's `total` rows.

    A model is paid for by the rows that it chooses, so it sets the length of the next batch.
    """
    room, found = request["allowance"], {"guided": advice.worth > 0 and request["choosy"]}
    if request["lossy"] and tag_of(advice.grid) != request["grid"] and len(advice.grid) <= room:
        found["new_grid"], room = advice.grid, room - len(advice.grid)
    batch, model = (
        max(2, _UNGUIDED * sent * (1 if request["choosy"] else 3))
        if request["allowance"]
        else _LONGEST,
        advice.model,
    )
    if model and (found["guided"] or request["needy"]) and len(model.content) <= room:
        found["new_model"] = b"" if model.tag == request["model"] else model.content
        price = (len(model.content) + _EXCHANGES) / advice.sizes[request["lossy"]]
        paid = 1 if request["needy"] and not request["lossy"] else price / max(advice.worth, 0.25)
        batch = max(_GUIDED * sent, paid)
    if request["lossy"] and not (advice.grid or request["grid"]):
        batch = max(2, (first_rows(width) - total) / 2)
    return found | {"batch": min(math.ceil(batch), _LONGEST)}
