"""Write weir's plugins in Python 3.9 or later. Copy this file into the plugins folder, without the right to execute it.

A plugin is a class with one of the decorators `receiver`, `transform`, `actor` and `sink`. Its annotated attributes
that are set to `option(...)` are the step's options. The program ends with `serve()`.

Records and rows are dicts of None, bool, int, float, Decimal, str, datetime, list and dict. A state or position
comes back exactly as it was left. It may also hold bytes, tuples, sets, dates, timedeltas, and the deque, Counter,
OrderedDict and defaultdict of `collections`.
"""

from __future__ import annotations

import io
import os
import pickle
import queue
import struct
import sys
import threading
import time
import typing
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any, BinaryIO, NoReturn, TypeVar

Row = dict[str, Any]
_Class = TypeVar("_Class", bound=type)

_VERSION = 1
_MARK = b"\xf7"
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MISSING, _NULL, _BOOL, _INT, _DECIMAL, _FLOAT, _DIGITS, _TIME, _TEXT, _LIST, _OBJECT = range(11)
_MOST_PLACES = 9
_TYPES: dict[Any, str] = {
    str: "text", bool: "boolean", int: "integer", float: "number", timedelta: "duration", list[str]: "list",
}
_ABSENT: Any = object()
_steps: dict[tuple[str, str], tuple[type, str]] = {}


class BadRecord(Exception):
    """Makes a dead letter in a receiver or sink, whose other exceptions are taken for an outage."""


class BadOption(Exception):
    """BadOption(name, message) is raised by a step's `check`."""


class Fatal(Exception):
    """Fails the job, which keeps its state."""


class Number(float):
    """A fraction from a record. `exact` has its digits, which it keeps if it is passed on unchanged."""

    exact: Decimal


class Record(Row):
    """A record. In a sink, `id` identifies a reducer's row, and `removed` says that it is withdrawn."""

    id = b""
    removed = False
    _time: int | None = None

    @property
    def time(self) -> datetime | None:
        """The event time, or else the arrival time."""
        return None if self._time is None else _datetime(self._time)


class Actor:
    """One key of a keyed actor. `state` is None for a new key."""

    def __init__(self, call: _Call, index: int, reader: _Reader) -> None:
        self._call, self._index = call, index
        self.key: Any = reader.value()
        saved = reader.sized()
        self._live = bool(saved)
        self.state: Any = _load(saved) if saved else None
        self._timer = reader.varint() if reader.byte() else None

    @property
    def now(self) -> datetime:
        """The time of the record, of the timer, or in `tick` that of the job's clock."""
        return _datetime(self._call.now)

    def emit(self, row: Row, name: str = "") -> None:
        """Sets the key's row of that name. In a class with `events = True`, it adds a plain record."""
        self._call.reply += _emitted(self._index, name, row)

    def remove(self, name: str = "") -> None:
        """Withdraws the key's row of that name."""
        self._call.reply += b"R" + _uvarint(self._index) + _sized(name.encode())

    def delete(self) -> None:
        """Forgets the key's state and timer, and withdraws its rows."""
        self.state, self._timer, self._live = None, None, False
        self._call.reply += b"D" + _uvarint(self._index)

    def set_timer(self, at: datetime | None) -> None:
        """Starts or moves the key's one timer. None stops it."""
        self._timer = None if at is None else _nanoseconds(at)

    def _save(self) -> bytes:
        if not self._live and self.state is None and self._timer is None:
            return b""
        timer = b"\0" if self._timer is None else b"\1" + _varint(self._timer)
        return b"S" + _uvarint(self._index) + _sized(_dump(self.state)) + timer


# Only plain data is saved, so that a state outlasts edits to the plugin, and loading one runs no other code.
_SAVED = {(cls.__module__, cls.__qualname__): cls for cls in (
    bool, int, float, str, list, dict, set, Decimal, date, datetime, timedelta, timezone,
    Counter, OrderedDict, defaultdict, deque, Number, Record,
)}


class _Saver(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if callable(value) and value not in _SAVED.values():
            raise TypeError(f"weir cannot save {value!r:.80}; keep plain data such as dicts, lists and numbers")
        return NotImplemented


class _Loader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _SAVED[module, name]


def _dump(state: Any) -> bytes:
    _Saver(saved := io.BytesIO(), protocol=4).dump(state)
    return saved.getvalue()


def _load(saved: bytes) -> Any:
    try:
        return _Loader(io.BytesIO(saved)).load()
    except Exception as error:
        raise Fatal("what is saved is not from weir.py; go back to the earlier plugin, or use --reset") from error


class _Option(Row):
    pass


def option(doc: str, default: str = "", *, main: bool = False, required: bool = False, path: bool = False,
           secret: bool = False, oneof: Sequence[str] = ()) -> Any:
    """Declares an option of type str, bool, int, float, timedelta or list[str]. The default is as in a job file."""
    return _Option(doc=doc, default=default, main=main, required=required, path=path, secret=secret, oneof=list(oneof))


def _register(kind: str, name: str, summary: str) -> Callable[[_Class], _Class]:
    def add(step: _Class) -> _Class:
        _steps[kind, name] = step, summary
        return step
    return add


def receiver(name: str, summary: str) -> Callable[[_Class], _Class]:
    """The class has `next(position)`, which returns the record at a position, and moves that dict past it.

    It returns None if there is nothing for now, and raises EOFError at the end.
    """
    return _register("receiver", name, summary)


def transform(name: str, summary: str) -> Callable[[_Class], _Class]:
    """The class has `transform(record)`, which yields rows. An exception makes a dead letter."""
    return _register("transform", name, summary)


def actor(name: str, summary: str) -> Callable[[_Class], _Class]:
    """The class has `receive(actor, record)`, and may have `timer(actor)`, `tick(actor)`, `reads()` and `events`.

    An exception makes a dead letter and undoes nothing, so check a record before changing the state.
    """
    return _register("actor", name, summary)


def sink(name: str, summary: str) -> Callable[[_Class], _Class]:
    """The class has `write(record)`, and may have `flush()`, after which the rows count as written."""
    return _register("sink", name, summary)


def serve() -> NoReturn:
    """Answers weir until it closes standard input. What the program prints goes to weir's log."""
    if sys.stdin.isatty():
        sys.exit("This is a plugin for weir. Put it in the plugins folder, and `weir steps` lists what it offers.")
    source, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, requests), daemon=True).start()
    server = _Server()
    while request := requests.get():
        reply = server.answer(_Reader(request))
        replies.write(_MARK + struct.pack(">I", len(reply)) + reply)
        replies.flush()
    getattr(server.step, "close", lambda: None)()
    sys.exit()


def _listen(source: BinaryIO, requests: queue.SimpleQueue[bytes]) -> None:
    while len(head := source.read(5)) == 5:
        requests.put(source.read(int.from_bytes(head[1:], "big")))
    requests.put(b"")
    time.sleep(1)
    os._exit(1)  # a call that hangs must not keep the process alive


class _Call:
    def __init__(self) -> None:
        self.reply, self.now = bytearray(), 0

    def attempt(self, index: int, bad: type[Exception], method: Callable[..., Any], *args: Any) -> bool:
        try:
            method(*args)
            return True
        except Fatal:
            raise
        except bad as error:
            self.reply += b"X" + _uvarint(index) + _sized(_explain(error))
            return False


class _Server:
    step: Any = None

    def answer(self, request: _Reader) -> bytes:
        ask = chr(request.byte())
        handlers: dict[str, Callable[[_Reader], bytes]] = {
            "D": self.describe, "P": self.plan, "O": self.open, "N": self.next, "M": self.map, "W": self.write,
        }
        try:
            return b"d" + (self.act(ask, request) if ask in "RTK" else handlers[ask](request))
        except Fatal as error:
            return b"f" + str(error).encode(errors="replace")
        except Exception as error:
            return (b"c" if ask in "MRTK" else b"e") + _explain(error)

    def describe(self, _: _Reader) -> bytes:
        steps = [{"name": name, "kind": kind, "summary": summary, "options": _options(step)}
                 for (kind, name), (step, summary) in _steps.items()]
        return _value({"version": _VERSION, "steps": steps})

    def make(self, request: _Reader) -> Any:
        cls = _steps[request.text(), request.text()][0]
        step, values = cls(), request.value()
        for declared in _options(cls):
            value = values.get(declared["name"])
            if declared["type"] == "duration":
                value = timedelta(microseconds=value // 1000)
            elif declared["type"] == "number":
                value = float(value)
            setattr(step, declared["name"], [] if value is None else value)
        getattr(step, "check", lambda: None)()
        return step

    def plan(self, request: _Reader) -> bytes:
        try:
            step = self.make(request)
        except BadOption as error:
            return _value({"problems": [dict(zip(("option", "message"), error.args))]})
        reads = list(step.reads()) if hasattr(step, "reads") else None
        return _value({"reads": reads, "events": getattr(step, "events", False), "ticks": hasattr(step, "tick")})

    def open(self, request: _Reader) -> bytes:
        step = self.make(request)
        getattr(step, "open", lambda: None)()
        self.step = step
        return b""

    def next(self, request: _Reader) -> bytes:
        most, saved = request.uvarint(), request.sized()
        position = _load(saved) if saved else {}
        call, rest, until = _Call(), 0, time.monotonic() + 0.05

        def read() -> None:
            nonlocal rest
            if (row := self.step.next(position)) is None:
                rest = 1
            else:
                call.reply += _emitted(0, "", row)

        try:
            for _ in range(most):
                call.attempt(0, BadRecord, read)
                if rest or time.monotonic() > until or len(call.reply) > 1 << 19:
                    break
        except EOFError:
            rest = 2
        return bytes([rest]) + _sized(_dump(position)) + call.reply

    def map(self, request: _Reader) -> bytes:
        call = _Call()

        def one(index: int, record: Record) -> None:
            call.reply += b"".join(_emitted(index, "", row) for row in self.step.transform(record) or ())

        for index, record in enumerate(request.block()):
            call.attempt(index, Exception, one, index, record)
        return bytes(call.reply)

    def write(self, request: _Reader) -> bytes:
        call = _Call()
        for index, record in enumerate(request.block()):
            call.attempt(index, BadRecord, self.step.write, record)
        getattr(self.step, "flush", lambda: None)()
        return bytes(call.reply)

    def act(self, ask: str, request: _Reader) -> bytes:
        call = _Call()
        call.now = request.varint()
        actors = [Actor(call, index, request) for index in range(request.uvarint())]
        index = 0
        while request.at < len(request.data):
            for record in request.block():
                if key := request.uvarint():
                    one = actors[key - 1]
                    call.now, was_live, one._live = record._time or 0, one._live, True
                    if not call.attempt(index, Exception, self.step.receive, one, record):
                        one._live = one._live and was_live
                    index += 1
        for index, one in enumerate(actors if ask != "R" else ()):
            if ask == "T":
                call.now, one._timer = one._timer or 0, None
            call.attempt(index, Exception, lambda a: (self.step.timer if ask == "T" else self.step.tick)(a), one)
        return bytes(call.reply) + b"".join(one._save() for one in actors)


def _options(step: type) -> list[Row]:
    return [{"name": name, "type": _TYPES.get(hint, str(hint)), **declared}
            for name, hint in typing.get_type_hints(step).items()
            if isinstance(declared := getattr(step, name, None), _Option)]


def _explain(error: Exception) -> bytes:
    text = str(error) if isinstance(error, BadRecord) else f"{type(error).__name__}: {error}"
    return text.encode(errors="replace")


def _datetime(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def _nanoseconds(at: datetime) -> int:
    return max(-1 << 63, min((at - _EPOCH) // timedelta(microseconds=1) * 1000, (1 << 63) - 1))


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size:self.at]

    def uvarint(self) -> int:
        n = shift = 0
        while (byte := self.byte()) > 127:
            n, shift = n | (byte & 127) << shift, shift + 7
        return n | byte << shift

    def varint(self) -> int:
        n = self.uvarint()
        return n >> 1 ^ -(n & 1)

    def sized(self) -> bytes:
        return self.take(self.uvarint())

    def text(self) -> str:
        return self.sized().decode()

    def value(self, missing: Any = None) -> Any:
        scale, form = divmod(self.byte(), 16)
        if form == _TEXT:
            return self.text()
        if form == _INT:
            return self.varint()
        if form == _BOOL:
            return self.varint() != 0
        if form == _FLOAT:
            return struct.unpack("<d", self.take(8))[0]
        if form == _TIME:
            return _datetime(struct.unpack("<q", self.take(8))[0])
        if form == _LIST:
            return [self.value() for _ in range(self.uvarint())]
        if form == _OBJECT:
            return {self.text(): self.value() for _ in range(self.uvarint())}
        if form in (_DECIMAL, _DIGITS):
            digits = f"{self.varint()}e-{scale}" if form == _DECIMAL else self.text()
            if digits.lstrip("-").isdigit():
                return int(digits)
            number = Number(digits)
            number.exact = Decimal(digits)
            return number
        return missing if form == _MISSING else None

    def times(self, count: int) -> Iterable[int]:
        last = 0
        return [last := last + self.varint() for _ in range(count)]

    def block(self) -> list[Record]:
        flags, records = self.byte(), [Record() for _ in range(self.uvarint())]
        for _ in range(self.uvarint()):
            name = self.text()
            for record in records:
                if (value := self.value(_ABSENT)) is not _ABSENT:
                    record[name] = value
        for record, at in zip(records, self.times(len(records) if flags & 1 else 0)):
            record._time = at
        self.times(len(records) if flags & 2 else 0)
        for record in records if flags & 12 else ():
            record.id, record.removed = self.sized() if flags & 4 else b"", bool(flags & 8)
        return records


def _uvarint(n: int) -> bytes:
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _uvarint(n >> 7)


def _varint(n: int) -> bytes:
    return _uvarint(n << 1 ^ n >> 63)


def _sized(data: bytes) -> bytes:
    return _uvarint(len(data)) + data


def _fields(row: Row) -> bytes:
    if not isinstance(row, dict) or not all(isinstance(name, str) for name in row):
        raise TypeError(f"weir needs a dict whose keys are all str, not {row!r:.80}")
    return _uvarint(len(row)) + b"".join(_sized(name.encode()) + _value(value) for name, value in row.items())


def _emitted(index: int, name: str, row: Row) -> bytes:
    return b"E" + _uvarint(index) + _sized(name.encode()) + _fields(row)


def _exact(number: Decimal) -> bytes:
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        return bytes([_NULL])
    if -_MOST_PLACES <= exponent <= 0 and len(digits) <= 18:
        whole = int("-" * sign + "".join(map(str, digits)))
        return bytes([_DECIMAL - 16 * exponent if exponent else _INT]) + _varint(whole)
    return bytes([_DIGITS]) + _sized(str(number).encode())


def _value(value: Any) -> bytes:
    if isinstance(value, str):
        return bytes([_TEXT]) + _sized(value.encode())
    if value is None:
        return bytes([_NULL])
    if isinstance(value, bool):
        return bytes([_BOOL]) + _varint(value)
    if isinstance(value, int):
        return bytes([_INT]) + _varint(value) if -1 << 63 <= value < 1 << 63 else _exact(Decimal(value))
    if isinstance(value, (Number, Decimal)):
        return _exact(value.exact if isinstance(value, Number) else value)
    if isinstance(value, float):
        return bytes([_FLOAT]) + struct.pack("<d", value) if value - value == 0 else bytes([_NULL])
    if isinstance(value, datetime):
        return bytes([_TIME]) + struct.pack("<q", _nanoseconds(value))
    if isinstance(value, (list, tuple)):
        return bytes([_LIST]) + _uvarint(len(value)) + b"".join(map(_value, value))
    if isinstance(value, dict):
        return bytes([_OBJECT]) + _fields(value)
    raise TypeError(f"weir cannot hold a {type(value).__name__}")
