"""Just enough MQTT 3.1.1 for a device, on CPython and MicroPython. It connects when it sends."""

import socket
import struct


def _text(text):
    return struct.pack(">H", len(text.encode())) + text.encode()


class Link:
    def __init__(self, host, port, topic, name):
        self.address = socket.getaddrinfo(host, port)[0][-1]
        self.name, self.socket = topic + "-" + name, None
        self.up, self.down = (_text(topic + way + name) for way in ("/up/", "/down/"))
        #: Is told the bytes of each connection.
        self.on_connect = lambda size: None

    def _write(self, kind, body):
        size = len(body)
        length = [size] if size < 128 else [size & 127 | 128, size >> 7]
        self.stream.write(bytes([kind] + length) + body)  # noqa: RUF005

    def _read(self, size):
        content = b""
        while len(content) < size:
            part = self.stream.read(size - len(content))
            if not part:
                raise OSError("the broker has gone")
            content += part
        return content

    def close(self):
        if self.socket:
            self.socket.close()
        self.socket = None

    def send(self, payload):
        try:
            if not self.socket:
                self.socket = socket.socket()
                self.socket.settimeout(5)
                self.socket.connect(self.address)
                self.stream = self.socket.makefile("rwb", 0)
                self.on_connect(28 + len(self.name) + len(self.down))
                # A clean session without keep-alives, and a subscription at QoS 0.
                self._write(0x10, _text("MQTT") + b"\x04\x02\xff\xff" + _text(self.name))
                self._write(0x82, b"\x00\x01" + self.down + b"\x00")
            self._write(0x30, self.up + payload)
        except OSError:
            self.close()
            raise

    def receive(self):
        try:
            while True:
                kind, size, shift, more = self._read(1)[0], 0, 0, True
                while more:
                    byte = self._read(1)[0]
                    size, shift, more = size | (byte & 127) << shift, shift + 7, byte > 127
                body = self._read(size)
                if kind == 0x30:
                    return body[len(self.down) :]
        except OSError:
            self.close()
