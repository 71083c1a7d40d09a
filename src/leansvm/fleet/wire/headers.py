"""A fleet's MQTT topics, and the bytes that MQTT 3.1.1 adds to its messages."""

from typing import NamedTuple


class Topics(NamedTuple):
    """Those of one sensor."""

    root: str
    name: str

    @property
    def up(self) -> str:
        return f"{self.root}/up/{self.name}"

    @property
    def down(self) -> str:
        return f"{self.root}/down/{self.name}"

    @property
    def call(self) -> str:
        return f"{self.root}/hub"

    @property
    def client_id(self) -> str:
        return f"{self.root}-{self.name}".replace("/", "-")

    @property
    def overhead(self) -> int:
        """The most that a message below 16 kB gains."""
        return 5 + len(self.down.encode())

    def connection(self, *credentials: str | None) -> int:
        """CONNECT, SUBSCRIBE, their replies and DISCONNECT, for a client id and what follows it."""
        texts = [text.encode() for text in credentials or [self.client_id] if text is not None]
        topics = [topic.encode() for topic in (self.down, self.call)]
        connect = _packet(10 + sum(2 + len(text) for text in texts))
        return connect + 4 + _packet(2 + sum(3 + len(topic) for topic in topics)) + 6 + 2


def published(topic: str, payload: bytes) -> int:
    """The size of a PUBLISH at QoS 0."""
    return _packet(2 + len(topic.encode()) + len(payload))


def _packet(size: int) -> int:
    return 1 + max(1, -(-size.bit_length() // 7)) + size
