"""What a sensor allows the hub to send it."""

from typing import NamedTuple

from leansvm.fleet.sensor.chooser import Chooser
from leansvm.fleet.wire.sensor_model import SensorModel
from leansvm.fleet.wire.terms import Message

# A model may take this share of the bytes that are left, or under a budget in rows this multiple.
_OF_BYTES, _OF_ROWS = 1 / 3, 2
# No model helps a sensor that sends more than this share of its rows.
_CHOOSY = 0.4
# The most bytes of a reply besides its grid and model, and of a grid: at all, and for each column.
_REPLY, _GRID, _COLUMN = 44, 12, 5


class Wishes(NamedTuple):
    #: Whether it rounds its rows, and whether it needs a model for more than drawing them.
    lossy: bool
    needy: bool
    downlink: float

    def fields(
        self, chooser: Chooser | None, model: SensorModel | None, longest: int, now: float
    ) -> Message:
        """Those of a request. Without a chooser, it asks for nothing."""
        wishes = {"model": model.tag if model else 0, "lossy": self.lossy, "needy": self.needy}
        if chooser is None:
            return wishes | {"allowance": 0}
        stream, size = chooser.stream, chooser.size or 1
        ahead, rate = chooser.ahead(now), chooser.rate(now) if chooser.size else 1
        if chooser.purse:
            ahead = min(ahead, chooser.purse.left(now) - chooser.queued - 150)
        choosy = self.downlink > 0 and rate <= _CHOOSY
        room = ahead * (_OF_BYTES if chooser.purse else _OF_ROWS)
        if self.needy:
            room = room if chooser.purse else longest
        else:
            saved = (stream.position + 4 / rate - stream.spent) * size
            room = min(room, self.downlink * saved - stream.model_bytes) if choosy else 0
        grid = min(_GRID + _COLUMN * min(stream.layout.width or 256, 256), ahead / 2) * self.lossy
        return wishes | {
            "choosy": choosy,
            "allowance": int(min(max(room, grid, 0), longest - _REPLY)),
        }
