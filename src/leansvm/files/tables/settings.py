"""What a user can say about a table, where its file leaves something open."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from leansvm.files.tables.records import SPACES

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
_MARKS = {"point": ".", "comma": ","}


@dataclass
class Settings:
    """The options of `read` for tables, which its docstring explains."""

    target: str | int | None = None
    drop: Sequence[str | int] = ()
    categories: Sequence[str | int] = ()
    numbers: Sequence[str | int] = ()
    text: Sequence[str | int] = ()
    group: str | int | None = None
    time: str | int | None = None
    keep: Sequence[str | int] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    #: The folder below which names such as year=2024 are columns.
    root: Path | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if self.separator != SPACES and (len(self.separator) != 1 or self.separator in '"\r\n'):
                raise ValueError(
                    f"--separator takes one character, tab or space, not {self.separator!r}"
                )
        if self.decimal is not None:
            self.decimal = _MARKS.get(self.decimal, self.decimal)
            if self.decimal not in _MARKS.values():
                raise ValueError(f"--decimal takes point or comma, not {self.decimal!r}")
        if self.dates not in (None, "dmy", "mdy"):
            raise ValueError(f"--dates takes dmy or mdy, not {self.dates!r}")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(f"--encoding: {self.encoding!r} is no known encoding") from None
            self.encoding = codecs.lookup(self.encoding).name
