"""One request at a time, repeated until its reply comes."""

import math
import secrets

from leansvm.fleet.hub.core import HOLD
from leansvm.fleet.wire import messages
from leansvm.fleet.wire.messages import Ask, Rejected, Reply, Request

# In seconds: the bounds of the wait for a reply, which grows with each repetition.
_SHORTEST, _LONGEST = 1.0, 30.0


class Exchange:
    def __init__(self) -> None:
        self.request: Request | None = None
        #: When the request is next to be sent.
        self.due = math.inf
        self.repetitions = self.bytes_up = self.bytes_down = 0
        # A random start keeps the replies to an earlier run from passing for this one's.
        self._ticket = 2**16 + secrets.randbelow(2**31)
        self._usual, self._payload, self._first_sent = _SHORTEST, b"", math.inf

    def ticket(self) -> int:
        self._ticket += 1
        return self._ticket

    def start(self, request: Request, at: float) -> None:
        self.request, self._payload, self.due = request, messages.encode(request), at
        self.repetitions = -1

    def cancel(self) -> None:
        self.request, self.due = None, math.inf

    def hurry(self) -> None:
        """Send the request again at once, since the way to the hub has just opened."""
        if self.request is not None:
            self.due, self.repetitions, self._usual = -math.inf, -1, _SHORTEST

    @property
    def size(self) -> int:
        return len(self._payload)

    def outgoing(self, now: float) -> bytes | None:
        if now < self.due:
            return None
        self.repetitions += 1
        self._first_sent = self._first_sent if self.repetitions else now
        wait = min(self._usual * 1.5 ** min(self.repetitions, 20), _LONGEST)
        self.due = now + wait + HOLD * isinstance(self.request, Ask)
        self.bytes_up += len(self._payload)
        return self._payload

    def incoming(self, payload: bytes, now: float) -> tuple[Request, Reply] | None:
        """The request and its reply, if that is what this is."""
        self.bytes_down += len(payload)
        request = self.request
        try:
            reply = messages.decode_reply(payload)
        except Rejected as error:
            if error.cause == "version" and request and error.ticket == request.ticket:
                raise ValueError(f"the hub is of another release: {error}") from None
            return None
        if request is None or reply.ticket != request.ticket:
            return None
        if not isinstance(request, Ask):
            self._usual = max(_SHORTEST, 1.5 * (now - self._first_sent))
        self.cancel()
        return request, reply
