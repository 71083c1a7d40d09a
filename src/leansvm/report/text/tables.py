"""Aligned columns."""

from typing import NamedTuple


def two_columns(rows: dict[str, str]) -> str:
    """Names beside their values."""
    width = max(map(len, rows))
    return "\n".join(f"{name:{width}}  {value}" for name, value in rows.items())


class Section(NamedTuple):
    """A table: its heading, its columns by name, and how to read it."""

    heading: str
    columns: dict[str, list[str]]
    note: str = ""

    def text(self) -> str:
        """The table, in aligned columns."""
        title = self.heading + f" ({self.note})" * bool(self.note)
        cells = [[name, *texts] for name, texts in self.columns.items()]
        aligned = [[text.rjust(max(map(len, column))) for text in column] for column in cells]
        return "\n".join([title, *("  ".join(line) for line in zip(*aligned, strict=True))])
