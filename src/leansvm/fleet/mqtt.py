"""The only file that knows MQTT. It is used for best-effort delivery; replies do the rest."""

import ipaddress
import logging
import queue
import socket
import ssl
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import MQTT_LOG_ERR, Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from leansvm.fleet.wire.terms import check_name

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_INBOX = 1024
# In seconds. A sensor finds out that its connection is dead when it has something to send.
_HUB_KEEPALIVE, _SENSOR_KEEPALIVE, _MODEST_KEEPALIVE = 60, 65535, 600

log = logging.getLogger("leansvm.fleet")


@dataclass(frozen=True)
class Broker:
    """Where a broker is, and how to prove oneself to it. Making one opens no connection.

    Parameters
    ----------
    url : str
        ``mqtt://HOST[:PORT]``, or ``mqtts://HOST[:PORT]`` for TLS, which is always verified.
    username, password : str, optional
        A password needs TLS, unless the host is ``localhost`` or a loopback address.
    ca : path, optional
        The certificates to trust, in place of the system's.
    cert, key : path, optional
        A client certificate and its unencrypted key.
    client_id : str, optional
        By default it is made from the topic and the name.

    Examples
    --------
    >>> Broker("mqtts://broker.example", username="door", password="secret").address
    ('broker.example', 8883)
    """

    url: str = field(repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: str | PathLike[str] | None = None
    cert: str | PathLike[str] | None = None
    key: str | PathLike[str] | None = None
    client_id: str | None = None

    def __post_init__(self) -> None:
        # No message repeats the URL, since a password may have been put there.
        try:
            parts, (host, _) = urlsplit(self.url), self.address
            valid = host and parts.path in ("", "/") and not (parts.query or parts.fragment)
        except ValueError, KeyError:
            valid = False
        if not valid:
            raise ValueError(
                "the broker must be given as mqtt://HOST[:PORT] or mqtts://HOST[:PORT]"
            )
        if parts.password is not None:
            raise ValueError("a password does not belong in the broker's URL, where others see it")
        if parts.username and self.username is None:
            object.__setattr__(self, "username", unquote(parts.username))
        if not self.secure and (self.ca or self.cert or self.key):
            raise ValueError(
                "certificates are for a broker at mqtts://, and this one is at mqtt://"
            )
        if self.key and not self.cert:
            raise ValueError("a key needs its certificate")
        if self.password is not None and not (self.secure or _is_loopback(host)):
            raise ValueError(f"will not send a password to {host} in clear text; use mqtts://")
        if self.password is not None and not self.username:
            raise ValueError("a password needs a user name")

    @property
    def secure(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        usual = _PORTS[parts.scheme]
        return parts.hostname or "", parts.port or usual

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca)
            # It is on by default, and refuses the CAs that most guides have one make.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            files = ", ".join(str(path) for path in (self.ca, self.cert, self.key) if path)
            raise OSError(f"cannot load the certificates in {files}: {error.strerror}") from None
        return context


def _is_loopback(host: str) -> bool:
    """Judged from the text alone: what a name resolves to can change."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def check_topic(topic: str) -> None:
    """Refuse a topic that would match others, or is the broker's own."""
    for level in topic.split("/"):
        check_name(level, "each level of the topic")
    if topic.startswith("$") or len(topic) > 1000:
        raise ValueError("the topic must not start with $, or have more than 1,000 characters")


class Link:
    """A connection, for which nothing is queued while it is down.

    It renews itself, unless it is `thrifty`. Then it sends nothing unasked, and needs `open`.
    """

    def __init__(
        self,
        broker: Broker,
        subscriptions: list[str],
        longest: int,
        name: str = "",
        thrifty: bool = False,
    ) -> None:
        self._broker, self._subscriptions, self._longest = broker, subscriptions, longest
        self._inbox: queue.Queue[tuple[str, bytes] | None] = queue.Queue(_INBOX)
        self._failure: OSError | None = None
        self._noted, self._thrifty = False, thrifty
        self._keepalive = _SENSOR_KEEPALIVE if thrifty else _HUB_KEEPALIVE
        #: Whether it is neither connected nor trying to be.
        self.closed = True
        #: Whether it is subscribed now, and how often it has been.
        self.up, self.connections = False, 0
        client = self._client = Client(
            CallbackAPIVersion.VERSION2, broker.client_id or name, reconnect_on_failure=not thrifty
        )
        client.on_log = self._logged
        if broker.secure:
            client.tls_set_context(broker.tls())
        client.username_pw_set(broker.username, broker.password)
        client.reconnect_delay_set(1, 8)
        client.on_socket_open, client.on_connect = self._opened, self._connected
        client.on_subscribe, client.on_message = self._subscribed, self._arrived
        client.on_connect_fail, client.on_disconnect = self._unreachable, self._lost

    def __enter__(self) -> Self:
        if not self._thrifty:
            self.open()
        return self

    def __exit__(self, *failure: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def open(self) -> None:
        """Connect anew."""
        self.__exit__()
        self.up = self.closed = False
        self._client.connect_async(*self._broker.address, keepalive=self._keepalive)
        self._client.loop_start()

    def publish(self, topic: str, payload: bytes) -> None:
        if self.up:
            self._client.publish(topic, payload)

    def nudge(self) -> None:
        """End the wait of `receive`, from any thread."""
        with suppress(queue.Full):
            self._inbox.put_nowait(None)

    def receive(self, seconds: float) -> list[tuple[str, bytes]]:
        """The messages that have come, with their topics. Raise OSError if the broker is barred."""
        if self._failure:
            raise self._failure
        items = []
        with suppress(queue.Empty):
            items.append(self._inbox.get(timeout=seconds))
            items += [self._inbox.get_nowait() for _ in range(self._inbox.qsize())]
        return [item for item in items if item]

    # paho calls the rest on its own thread.

    def _opened(self, client: Client, data: Any, sock: Any) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _connected(self, client: Client, data: Any, flags: Any, code: Any, more: Any) -> None:
        if code == "Client identifier not valid" and self._keepalive > _MODEST_KEEPALIVE:
            self._keepalive = _MODEST_KEEPALIVE  # This is how Mosquitto refuses a long one.
        elif code.is_failure:
            self._trouble(f"refuses the connection: {code}", final=code != "Server unavailable")
        else:
            client.subscribe([(topic, 0) for topic in self._subscriptions])

    def _subscribed(self, client: Client, data: Any, mid: int, codes: Any, more: Any) -> None:
        if any(code.is_failure for code in codes):
            self._trouble(f"refuses a subscription to {' or '.join(self._subscriptions)}", True)
            return
        log.info("Connected to the broker at %s:%d.", *self._broker.address)
        self.up, self._noted, self.connections = True, False, self.connections + 1
        self.nudge()

    def _arrived(self, client: Client, data: Any, message: MQTTMessage) -> None:
        # A retained message is of the past. While the inbox is full, the broker has to wait.
        with suppress(queue.Full, UnicodeError):
            if not message.retain:
                self._inbox.put(
                    (message.topic, bytes(message.payload[: self._longest + 1])), timeout=1
                )

    def _unreachable(self, client: Client, data: Any) -> None:
        error = sys.exception()  # paho calls this while it handles the error.
        final = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError)
        self._trouble(f"cannot be reached: {error}", final)
        self.closed = self._thrifty

    def _logged(self, client: Client, data: Any, level: int, text: str) -> None:
        """In TLS 1.3, a broker objects to a certificate after the handshake, and paho logs that."""
        if level == MQTT_LOG_ERR and "_ALERT_" in text:
            self._trouble(f"needs a client certificate, or another one: {text}", final=True)

    def _lost(self, client: Client, data: Any, flags: Any, code: Any, more: Any) -> None:
        self.up, self.closed = False, self._thrifty
        if self._broker.secure and not self.connections:
            self._trouble("hangs up; is it away, or does it need a client certificate?", False)
        elif code.is_failure:
            self._trouble("has closed the connection", final=False)

    def _trouble(self, what: str, final: bool) -> None:
        """What has never worked is a mistake. What has worked before may well work again."""
        message = "the broker at {}:{} {}".format(*self._broker.address, what)
        if final and not self.connections:
            self._failure = self._failure or OSError(message)
        elif not (self._noted or self._failure):
            self._noted = True
            log.warning("Waiting, since %s", message)
