"""A sensor for CPython and MicroPython, and the fleet's wire format and admission rule.

Copy this file alone. docs/devices.md is its manual, and docs/protocol.md explains the bits.
"""

import gc
import json
import math
import os
import struct
import time
from array import array
from binascii import crc32, hexlify, unhexlify
from random import getrandbits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION, ESCAPE = 2, 6
HELLO, WELCOME, REPORT, RECEIPT, REFUSAL = range(5)
GREET, WAIT, STOP, NAME, REGRID = range(5)
_WISHES = " grid:tag model:tag allowance:whole lossy:flag choosy:flag needy:flag"
_NEWS = " batch:whole guided:flag again:flag new_grid:blob new_model:blob"
FORMS = (
    "stream:whole live:flag width:whole exact:flag first_index:whole digest:tag names:blob"
    " budget:whole period:whole" + _WISHES,
    "session:tag stop:whole checksum:tag count:whole elsewhere:whole last_used:tag used:whole"
    " width:whole" + _NEWS,
    "session:tag start:whole span:whole checksum:tag packed:flag patient:flag judged:whole"
    " wrong:whole used:whole" + _WISHES,
    "stop:whole" + _NEWS,
    "remedy:whole reason:blob",
)
MODEL = "kernel:whole degree:whole gamma:real coef0:real near:whole far:whole floor:whole"


class Bits:
    """Each method writes its value or, if there is `data`, reads one. So both cannot differ."""

    def __init__(self, data: Any = None) -> None:
        self.reads, self.data = data is not None, bytearray() if data is None else data
        self.held = self.count = self.at = 0

    def bits(self, value: int, size: int) -> int:
        if not self.reads:
            self.held |= value << self.count
            self.count += size
            if self.count > 23:
                self.data += self.held.to_bytes(self.count // 8 + 1, "little")[:-1]
                self.held, self.count = self.held >> (self.count & ~7), self.count & 7
            return value
        if self.count < size:
            part = self.data[self.at : self.at + (size - self.count + 7) // 8]
            self.held |= int.from_bytes(part, "little") << self.count
            self.at, self.count = self.at + len(part), self.count + 8 * len(part)
            if self.count < size:
                raise ValueError("the message is cut short")
        value = self.held & (1 << size) - 1
        self.held, self.count = self.held >> size, self.count - size
        return value

    def done(self) -> bytes:
        return bytes(self.data) + self.held.to_bytes((self.count + 7) // 8, "little")

    def unary(self, value: int, most: int) -> int:
        if not self.reads:
            self.bits((1 << value) - 1, value + (value < most))
            return value
        value = 0
        while value < most and self.bits(0, 1):
            value += 1
        return value

    def flag(self, value: Any) -> int:
        return self.bits(1 if value else 0, 1)

    def tag(self, value: int) -> int:
        return self.flag(value) and self.bits(value, 20)

    def above(self, value: int, size: int) -> int:
        return (1 << size) - 1 + self.bits(value + 1 - (1 << size), size)

    def whole(self, value: int) -> int:
        size = len(bin(value + 1)) - 3
        return self.above(value, self.above(size, self.unary(len(bin(size + 1)) - 3, 5)))

    def signed(self, value: int) -> int:
        code = self.whole(2 * abs(value) - (value < 0))
        return code >> 1 ^ -(code & 1)

    def raw(self, value: bytes, size: int) -> bytes:
        return self.bits(int.from_bytes(value, "little"), 8 * size).to_bytes(size, "little")

    def blob(self, value: Any) -> bytes:
        return self.raw(value or b"", self.whole(len(value or b"")))

    def real(self, value: float) -> float:
        form = "<d" if self.flag(abs(value) > 1e6) else "<f"
        return struct.unpack(form, self.raw(struct.pack(form, value), struct.calcsize(form)))[0]

    def label(self, value: Any) -> Any:
        kind = (int, str, bool, float)[self.unary((int, str, bool, float).index(type(value)), 3)]
        if kind is str:
            return self.blob(str(value).encode()).decode()
        return kind(self.signed(int(value)))

    def each(self, items: Any, code: Any) -> list:
        return [code(items[k] if items else 0) for k in range(self.whole(len(items or ())))]

    def fields(self, record: dict, form: str) -> dict:
        for field in form.split():
            name, code = field.split(":")
            record[name] = getattr(self, code)(record.get(name, 0))
        return record

    def column(self, column: Any) -> tuple:
        size, centre, order, exact = (column or (0, 0, 0, 0))[:4]
        size = self.signed(size)
        return size, self.signed(centre), self.bits(order, 4), self.flag(exact), step_of(size)

    def grid(self, grid: Any) -> tuple:
        width, gaps, columns = grid or (0, 0, 0)
        return self.whole(width), self.bits(gaps, 4), self.each(columns, self.column)

    def cell(self, x: float, column: tuple) -> float:
        _, centre, order, exact, step = column
        steps = round(x / step)
        code = 2 * abs(steps - centre) - (steps < centre)
        wild = code > 0xFFFFFFF or (exact and steps * step != x)
        high = self.unary(ESCAPE if wild else min(code >> order, ESCAPE), ESCAPE)
        if high == ESCAPE:
            if self.flag(wild):
                return self.real(x)
            high += self.whole(max((code >> order) - ESCAPE, 0))
        code = high << order | (order and self.bits(code & (1 << order) - 1, order))
        return (centre + (code >> 1 ^ -(code & 1))) * step

    def row(self, cells: Any, grid: tuple) -> dict:
        cells = dict(enumerate(cells)) if isinstance(cells, array) else cells or {}
        (width, gaps, columns), found, j = grid, {}, -1
        n = len(columns)
        used = gaps and sorted(j for j in cells if 2 * abs(cells[j]) > columns[j % n][4])
        for k in range(self.whole(len(used)) if gaps else width):
            gap = used[k] - j - 1 if used else 0
            if gaps and self.flag(gap):
                j += self.whole(gap >> gaps) << gaps | self.bits(gap & (1 << gaps) - 1, gaps)
            j += 1
            found[j] = self.cell(cells.get(j, 0), columns[j % n])
        return found

    def rows(self, rows: Any, start: int, grid: Any) -> list:
        labels = self.each(list({row[1] for row in rows or ()}), self.label)
        size, found = len(bin(len(labels) * 2 - 1)) - 3, []
        given = iter(rows or ())
        for _ in range((labels and self.whole(len(rows or ()))) or 0):
            position, label, values = next(given)[:3] if rows else (start, labels[0], 0)
            label = labels[self.bits(labels.index(label), size)]
            start += 0 if grid else self.whole(position - start)
            values = self.row(values, grid) if grid else self.blob(values)
            found += [(start, label, values)] * self.reads
            start += 1
        return found

    def model(self, model: dict, keep: Any = None) -> dict:
        self.fields(model, MODEL + " frame:grid of_vectors:grid of_weights:grid")
        model["labels"] = self.each(model.get("labels"), self.label)
        for name in "vectors", "weights":
            grid = model.pop("of_" + name) if keep else model["of_" + name]
            convert = keep or (lambda cells, width: cells)
            code = lambda row: convert(self.row(row, grid), grid[0])  # noqa: B023, E731
            model[name] = self.each(model.get(name), code)
        return model


def step_of(size: int) -> float:
    return (4 + (size & 3)) * 2.0 ** ((size >> 2) - 2)


def tag_of(content: Any) -> int:
    return (crc32(content) & 0xFFFFF or 1) if content else 0


def exchanged(bits: Bits, message: dict, grid_of: Any) -> dict:
    bits.fields(message, "kind:whole ticket:tag")
    bits.fields(message, FORMS[message["kind"]])
    if message["kind"] == REPORT:
        grid = message["packed"] and grid_of(message["grid"])
        if grid is not None:
            message["rows"] = bits.rows(message.get("rows"), message["start"], grid)
    return message


def encode(message: dict, grid: Any = None) -> bytes:
    bits = Bits()
    bits.bits(VERSION, 8)
    exchanged(bits, dict(message), lambda tag: grid)
    content = bits.done()
    return content + struct.pack("<H", crc32(content) & 0xFFFF)


def decode(payload: bytes, grid_of: Any = None) -> dict:
    if payload[-2:] != struct.pack("<H", crc32(payload[:-2]) & 0xFFFF) or payload[0] != VERSION:
        raise ValueError("the message's checksum or version does not match")
    try:
        return exchanged(Bits(payload[1:-2]), {}, grid_of)
    except (IndexError, TypeError):  # fmt: skip
        raise ValueError("the message is malformed")  # noqa: B904


def fitted(report: dict, grid: Any, limit: int) -> bytes:
    """Encodes a report, with as many of its rows as fit, and one at least."""
    while True:
        payload, rows = encode(report, grid), report["rows"]
        if len(payload) <= limit or len(rows) < 2:
            return payload
        rows = report["rows"] = rows[: max(1, len(rows) * limit // len(payload))]
        report["span"], report["checksum"] = rows[-1][0] + 1 - report["start"], rows[-1][3]


def scores(model: dict, row: Any) -> list:
    """A score for each label."""
    columns, kernel, gamma = model["frame"][2], model["kernel"], model["gamma"]
    z = [x / columns[j % len(columns)][4] - columns[j % len(columns)][1] for j, x in enumerate(row)]
    found = list(model["weights"][-1])
    for k, vector in enumerate(model["vectors"]):
        if kernel == 1:
            value = math.exp(-gamma * sum((a - b) ** 2 for a, b in zip(z, vector)))
        else:
            value = gamma * sum(a * b for a, b in zip(z, vector)) + model["coef0"]
            value = value ** model["degree"] if kernel < 3 else math.tanh(value)
        for j in range(len(found)):
            found[j] += value * (model["weights"][k][j] if kernel else j == k)
    return found if len(found) > 1 else [-found[0], found[0]]


def weight(model: Any, margin: float) -> float:
    """How readily to draw a row: most of all near the boundary, on either side of it."""
    distance = min(abs(margin), 99) * 64 / model["near" if margin > 0 else "far"]
    return (1 + distance * distance) ** -2 + model["floor"] / 4096


class Draw:
    """Whenever the credit pays for a row, one of those since the last is drawn by its weight."""

    def __init__(self, random: Any = getrandbits) -> None:
        self.random, self.credit, self.key, self.leader = random, 0.0, -1.0, None

    def offer(self, row: Any, weight: float, gain: float, cost: float) -> Any:
        """Returns the row that is drawn now, if any. An infinite weight is drawn at once."""
        key = weight / -math.log((self.random(20) + 0.5) / 0x100000)
        if key > self.key:
            self.key, self.leader = key, row
        self.credit += gain
        if self.credit < cost - 1e-6 and weight < math.inf:
            return None
        self.key, self.credit = -1.0, min(self.credit - cost, 4 * cost)
        return self.leader


class Purse:
    """At most `limit` bytes in any `period` of seconds, or in all if that is 0."""

    def __init__(self, limit: int, period: int, overhead: int, state: Any = None) -> None:
        self.limit, self.period, self.overhead = limit, period, overhead
        state = state or ([], limit / (4 if period else 1), None)
        self.slots: list = state[0]
        self.saved: float = state[1]
        self.time: Any = state[2]

    def state(self) -> list:
        return [self.slots, self.saved, self.time]

    def left(self, now: float) -> int:
        self.slots = [each for each in self.slots if not self.period or each[0] > now - self.period]
        return self.limit - sum(each[1] for each in self.slots)

    def charge(self, size: int, now: float) -> None:
        if not self.slots or (size > 0 and self.period and now > self.slots[-1][0]):
            self.slots.append([now + self.period // 24, 0])
        self.slots[-1][1] += size
        self.saved -= size

    def price(self, request: dict, size: int) -> int:
        """The most that a request of this size and its reply can take."""
        reply = request["allowance"] + (20 if request["kind"] == REPORT else 44)
        return (size + reply) * 5001 // 5000 + 2 * self.overhead

    def gain(self, now: float) -> float:
        """The bytes that the next row earns. Savings are spent over some hundreds of rows."""
        share = max(now - self.time, 0) / self.period if self.period and self.time else 0
        if self.period:
            self.saved = min(self.saved + 0.9 * share * self.limit, self.limit / 4)
        gain, self.time = max(self.saved, 0) * min(max(8 * share, 0.002), 1), now
        self.saved -= gain
        return gain


def _dense(cells: dict, width: int) -> array:
    return array("f", [cells.get(j, 0) for j in range(width)])


def is_due(sensor: Any, now: float) -> bool:
    """Whether the rows that wait are worth a message of their own."""
    purse, queued = sensor.purse, sensor.queued
    if queued > purse.limit / (6 if purse.period else 3):
        return True
    if queued and purse.period and now > sensor.since + purse.period / 2:
        return True
    return sensor.waiting >= max(sensor.batch, 1) and (not sensor.grid or queued > 300)


class Waiting:
    """A device's first rows, like a list. Each pass reads them from its file, to spare memory."""

    def __init__(self, device: Any, count: int) -> None:
        self.device, self.count = device, count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Any:
        for position, label, row in self.device.queue(self.count):
            exact = b"\x05" + struct.pack("<%df" % len(row), *row)  # noqa: UP031
            yield position, label, array("d", row) if self.device.grid else exact, 0

    def __getitem__(self, which: Any) -> Any:
        """Some first rows, or the last."""
        return (
            max(self, key=lambda row: row[0]) if which == -1 else Waiting(self.device, which.stop)
        )


class Device:
    """Chooses rows, keeps them in a file until the hub has them, and predicts.

    `send(payload)` publishes, and `receive()` returns a reply, or None after some seconds.
    """

    def __init__(
        self, path: str, send: Any, receive: Any, budget: int, period: int = 86400, **more: Any
    ) -> None:
        # If garbage fills MicroPython's heap, what lasts splinters it.
        if hasattr(gc, "threshold"):
            gc.threshold(3000)
        self.path, self.send, self.receive = path, send, receive
        self.clock, self.needy = more.get("clock", time.time), more.get("predicts")
        self.longest, self.draw = more.get("max_message", 1000), Draw()
        try:
            with open(path) as file:
                self.own = json.load(file)
        except OSError:
            self.own = {"stream": getrandbits(29), "start": 0, "width": 0, "grid": "", "model": ""}
        self.purse = Purse(budget, period, more.get("overhead", 32), self.own.get("purse"))
        self.known: set = set()
        self.position, self.cost, self.queued = self.own["start"], 0.0, 0.0
        self.session = self.guided = self.judged = self.wrong = 0
        self.waiting, self.batch, self.pause, self.since = 0, 0, 0, self.clock()
        self.learn({})
        self.save()
        for row in self.queue():
            self.note(row)

    def save(self) -> None:
        self.own["purse"] = self.purse.state()
        with open(self.path + ".new", "w") as file:
            json.dump(self.own, file)
        os.rename(self.path + ".new", self.path)

    def queue(self, most: float = math.inf) -> Any:
        with open(self.path + ".rows", "a+") as file:
            file.seek(0)
            for line in file:
                if line.strip().endswith("]]"):  # Or it was torn by a loss of power.
                    row = json.loads(line)
                    if row[0] >= self.own["start"]:
                        if most < 1:
                            return
                        most -= 1
                        yield row

    def size(self, row: list) -> float:
        bits = Bits()
        if self.grid:
            bits.row(array("d", row), self.grid)
        return len(bits.data) + bits.count / 8 + 0.3 if self.grid else 4 * len(row) + 3

    def note(self, row: list) -> float:
        size = self.size(row[2])
        self.position, self.own["width"] = max(self.position, row[0] + 1), len(row[2])
        self.queued, self.waiting = self.queued + size, self.waiting + 1
        self.cost += (size - self.cost) / min(self.waiting, 30)
        self.known.add(row[1])
        return size

    def learn(self, reply: dict) -> None:
        for name in "grid", "model":
            if reply.get("new_" + name):
                self.own[name] = hexlify(reply["new_" + name]).decode()
        self.model: Any = None
        self.grid: Any = None
        grid, model = unhexlify(self.own["grid"]), unhexlify(self.own["model"])
        self.tags = {"grid": tag_of(grid), "model": tag_of(model)}
        self.grid, self.model = grid and Bits(grid).grid(0), model and Bits(model).model({}, _dense)

    def observe(self, row: Any, label: Any = None) -> Any:
        """Take a row of numbers, with its label if it has one. Return the prediction, or None."""
        if not sum(abs(x) for x in row) < 1e30 or len(row) != (self.own["width"] or len(row)):
            raise ValueError("a row needs finite numbers, and as many as the others")
        model, now, chance = self.model, self.clock(), 1.0
        found = scores(model, row) if model else []
        answer = model["labels"][found.index(max(found))] if found else None
        if label is None:
            return answer
        if model and label in model["labels"]:
            own = found.pop(model["labels"].index(label))
            self.judged, self.wrong = self.judged + 1, self.wrong + (answer != label)
            chance = weight(model, (own - max(found)) / 2) if self.guided else 1
        elif label not in self.known:
            chance = math.inf
        cost, self.position = self.cost, self.position + 1
        drawn = [self.position - 1, label, list(row)]
        drawn = self.draw.offer(drawn, chance, self.purse.gain(now), cost)
        if drawn:
            with open(self.path + ".rows", "a") as file:
                file.write("\n" + json.dumps(drawn))
            self.purse.saved += cost - self.note(drawn)
        if is_due(self, now) and now >= self.since + self.pause:
            del model  # There may be no room for two.
            self.sync()
        return answer

    def ask(self, request: dict) -> dict:
        now, purse = self.clock(), self.purse
        request.update(self.tags)
        request.update(
            {"ticket": getrandbits(19) + 1, "lossy": 1, "choosy": 1, "needy": self.needy}
        )
        request["used"] = purse.limit - purse.left(now)
        room = min(purse.left(now) - self.queued, purse.limit / 4 if purse.period else math.inf)
        request["allowance"] = int(max(0, min(room / 3, self.longest - 44)))
        payload = fitted(request, self.grid, min(self.longest, purse.left(now) - 150))
        price = purse.price(request, len(payload))
        if price > purse.left(now):
            raise OSError("the budget is spent")
        purse.charge(price, now)
        self.save()
        self.send(payload)
        reply: dict = {"ticket": 0}
        while reply["ticket"] != request["ticket"]:
            answer = self.receive()
            if not answer:
                raise OSError("the hub does not answer")
            reply = decode(answer)
        purse.charge(len(payload) + len(answer) + 2 * purse.overhead - price, now)
        if reply["kind"] == REFUSAL:
            if reply["remedy"] == STOP:
                raise RuntimeError("the hub refuses: " + reply["reason"].decode())
            self.session = 0
            if reply["remedy"] == REGRID:
                self.own["grid"] = ""
            self.learn({})
            raise OSError("the hub asks for another try")
        self.own["start"], self.position = reply["stop"], max(self.position, reply["stop"])
        self.batch, self.guided = reply["batch"], reply["guided"]
        del request["rows"]
        if reply["new_grid"] or reply["new_model"]:
            self.learn(reply)
        return reply

    def report(self) -> dict:
        count, total, start = 0, 60.0, self.own["start"]
        for row in self.queue():
            total += self.size(row[2])
            if count and total > self.longest:
                break
            count += 1
        rows = Waiting(self, count)
        span = rows[-1][0] + 1 - start if rows else 0
        found = {"kind": REPORT, "session": self.session, "start": start, "span": span}
        found.update({"rows": rows, "packed": bool(self.grid)})
        found.update({"judged": self.judged, "wrong": self.wrong})
        return found

    def sync(self) -> bool:
        """Send the rows that wait, and say whether the hub has them all."""
        self.since, own, purse, again = self.clock(), self.own, self.purse, False
        try:
            if not self.session and own["width"]:
                hello = {"kind": HELLO, "stream": own["stream"], "live": 1, "exact": 1, "rows": ()}
                hello.update({"width": own["width"], "budget": purse.limit, "period": purse.period})
                self.session = self.ask(hello)["session"]
            while self.waiting or again:
                again = self.ask(self.report())["again"] and bool(self.waiting)
                purse.saved += self.queued
                self.judged = self.wrong = self.waiting = self.queued = 0
                for row in self.queue():
                    self.note(row)
                purse.saved -= self.queued
        except (OSError, ValueError):  # fmt: skip
            self.pause = min(2 * self.pause + 2, 3600)
            return False
        self.save()
        open(self.path + ".rows", "w").close()
        self.pause = 0
        return True
