"""One request at a time, repeated until its reply comes, and paid for in advance.

A dear request is not repeated. A short *probe* asks how far the hub has come, which tells a slow
link from a lost message. Messages that are lost again and again are too large for the broker.
"""

import logging
import math
import secrets
from collections import Counter
from collections.abc import Callable

from leansvm.fleet import device
from leansvm.fleet.wire.terms import HOLD, Message

# In seconds: the bounds of the wait for a reply, which doubles with each repetition. Under a budget
# in bytes it grows further.
_SHORTEST, _LONGEST, _THRIFTY = 1.0, 30.0, 3600.0
# In bytes: a message that is repeated as it is, and one that any broker takes.
_CHEAP, _SAFE = 100, 200
_TICKETS = 2**20

log = logging.getLogger("leansvm.fleet")


class Ceiling:
    """The size of messages that get through, as far as is known."""

    def __init__(self, most: int) -> None:
        self.size = self._most = most
        self._losses, self._successes, self._patience = 0, 0, 8

    def lost(self, size: int, what: str) -> None:
        self._losses += 1
        if self._losses > 1 and size > _SAFE:
            self.size, self._losses, self._successes = max(size // 4, _SAFE), 0, 0
            self._patience *= 2
            log.warning(
                f"A {what} of {size:,} bytes does not get through, so the next have at most "
                f"{self.size:,}. If the broker has a limit, --max-message saves these tries."
            )

    def passed(self) -> None:
        self._losses, self._successes = 0, self._successes + 1
        if self._successes > self._patience:
            self.size, self._successes = min(2 * self.size, self._most), 0


class Exchange:
    def __init__(self, purse: device.Purse | None, longest: int, save: Callable[[], None]) -> None:
        self.request: Message | None = None
        #: When the request is next to be sent, and when it first was.
        self.due = self.begun = math.inf
        self.repetitions = self.bytes_up = self.bytes_down = self.size = 0
        self.up, self.down = Ceiling(longest), Ceiling(longest)
        #: Whether the purse cannot pay for the request now.
        self.starved = False
        # A random start keeps the replies to an earlier run from passing for this one's.
        self._ticket, self._purse, self._save = secrets.randbelow(_TICKETS), purse, save
        self._usual, self._payload = _SHORTEST, b""
        self._sent: Message = {"ticket": 0}
        #: For each ticket: its unanswered messages, and what was paid for each reply.
        self._open, self._paid = Counter[int](), dict[int, int]()

    def ticket(self) -> int:
        self._ticket = self._ticket % (_TICKETS - 1) + 1
        return self._ticket

    def start(self, request: Message, payload: bytes) -> None:
        self.request = self._sent = request
        self._payload, self.size, self.due, self.repetitions = payload, len(payload), -math.inf, -1

    def hurry(self) -> None:
        """Send the request again at once, since the way to the hub has just opened."""
        if self.request is not None and self.repetitions >= 0:
            self.due, self.repetitions, self._usual = -math.inf, 0, _SHORTEST

    def outgoing(self, now: float) -> bytes | None:
        if self.request is None or now < self.due:
            return None
        request = self.request
        if (
            self.repetitions >= 0
            and self._sent is request
            and self.size + request["allowance"] > _CHEAP
        ):
            self._sent = request | {"allowance": 0}
            if request["kind"] == device.REPORT:
                empty: Message = dict.fromkeys(("span", "judged", "packed", "asks", "patient"), 0)
                self._sent |= empty | {"ticket": self.ticket(), "rows": []}
            self._payload = device.encode(self._sent)
        if not self._pay(now):
            return None
        self.repetitions += 1
        self.begun = self.begun if self.repetitions else now
        wait = min(
            self._usual * 2 ** min(self.repetitions, 20), _THRIFTY if self._purse else _LONGEST
        )
        self.due = now + wait + HOLD * (self._sent.get("span") == 0 < self._sent["allowance"])
        self.bytes_up += len(self._payload)
        return self._payload

    def _pay(self, now: float) -> bool:
        if (purse := self._purse) is None:
            return True
        price, ticket = purse.price(self._sent, len(self._payload)), self._sent["ticket"]
        if starved := price > purse.left(now):
            self.due = now + (purse.period / 100 or math.inf)
        else:
            purse.charge(price, now)
            self._save()
            self._open[ticket] += 1
            self._paid[ticket] = price - len(self._payload) - 2 * purse.overhead
        self.starved = starved
        return not starved

    def incoming(self, payload: bytes, now: float) -> tuple[Message, Message] | None:
        """The request as the hub has answered it, and the reply, if that is what this is."""
        self.bytes_down += len(payload)
        try:
            reply = device.decode(payload)
        except ValueError:
            return None
        request, ticket = self.request, reply["ticket"]
        if self._purse and self._open[ticket]:
            self._open -= Counter([ticket])
            self._purse.charge(len(payload) + len(payload) // 5000 - self._paid[ticket], now)
            self._paid = {each: self._paid[each] for each in self._open}
            self._save()
        if request is None or ticket not in (request["ticket"], self._sent["ticket"]):
            return None
        answered = request if ticket == request["ticket"] else self._sent
        if reply["kind"] == device.RECEIPT:
            self._learn(request, reply, probed=answered is not request)
        if request.get("span"):
            self._usual = min(max(_SHORTEST, 1.5 * (now - self.begun)), _LONGEST)
        self.request, self.due, self.starved = None, math.inf, False
        return answered, reply

    def _learn(self, request: Message, reply: Message, probed: bool) -> None:
        if request["rows"] and reply["stop"] <= request["start"]:
            self.up.lost(self.size, "message")
        elif probed:
            self.down.lost(min(request["allowance"], self.down.size), "reply")
        elif request["rows"]:
            self.up.passed()
        if reply["new_model"]:
            self.down.passed()
