"""Naming a table's columns, and finding those that a user or a model asks for."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from leansvm.files.tables.table import MAX_COLUMNS, Schema
from leansvm.words import quoted


def check_width(width: int) -> None:
    """Refuse a table with too many columns."""
    if width > MAX_COLUMNS:
        raise ValueError(
            f"it has {width:,} columns, and the limit for a table is {MAX_COLUMNS:,}; "
            "save wider data as .npz or LIBSVM text"
        )


def numbered(width: int) -> list[str]:
    """Names for the columns of a table without a header."""
    return [f"column {place + 1}" for place in range(width)]


def distinct(header: Iterable[str]) -> list[str]:
    """A name for each cell of a header. Empty and repeated ones are named as pandas does it."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for place, cell in enumerate(header):
        name = stem = " ".join(cell.split()) or f"Unnamed: {place}"
        while name in names:
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return list(names)


def name_key(name: str) -> str:
    """One text for names that differ only in letter case, spaces or underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", "").split())


def matches(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """For each wanted name that occurs, the name that is equal, or else the only one like it."""
    wanted, exact = list(wanted), set(names)
    taken = exact.intersection(wanted)
    alike: dict[str, list[str]] = {}
    for name in names:
        if name not in taken:
            alike.setdefault(name_key(name), []).append(name)
    found = {}
    for name in wanted:
        others = [name] if name in exact else alike.get(name_key(name), [])
        if len(others) > 1:
            raise ValueError(f"{quoted(others)} could each be the column {name!r}")
        if others:
            found[name] = others[0]
    return found


def find(wanted: str | int, names: Sequence[str]) -> str | None:
    """The column with this name or, failing that, this number, counted from 1."""
    text = " ".join(str(wanted).split())
    if isinstance(wanted, str) and (found := matches([text], names)):
        return found[text]
    return names[int(text) - 1] if text.isdecimal() and 1 <= int(text) <= len(names) else None


def choose(wanted: str | int, names: Sequence[str], option: str) -> str:
    """As `find`, for a column that must exist."""
    if (name := find(wanted, names)) is None:
        raise ValueError(
            f"{option}: there is no column {wanted!r}; give a number from 1 to {len(names):,}, "
            f"or one of {quoted(names)}"
        )
    return name


def choose_in_order(
    wanted: Iterable[str | int] | str, names: Sequence[str], option: str | None
) -> list[str]:
    """The columns in a list, whose entries may be lists with commas.

    Without an `option` to blame, those that do not exist are passed over.
    """
    chosen = []
    for entry in [wanted] if isinstance(wanted, str) else wanted:
        for each in [entry] if find(entry, names) else filter(None, str(entry).split(",")):
            chosen.append(choose(each, names, option) if option else find(each, names))
    return [name for name in dict.fromkeys(chosen) if name is not None]


def choose_all(
    wanted: Iterable[str | int] | str, names: Sequence[str], option: str | None
) -> set[str]:
    return set(choose_in_order(wanted, names, option))


def layouts(schema: Schema) -> dict[int, list[str]]:
    """For each width, the columns that a file without a header is taken to hold."""
    columns, target, _ = schema.origin
    columns = columns or tuple(schema.kinds)
    used = {name for name, kind in schema.kinds.items() if kind}
    options = [set(columns), set(columns) - {target}, set(schema.kinds), used]
    return {len(each): [name for name in columns if name in each] for each in reversed(options)}


def by_position(schema: Schema, names: Sequence[str], target: str | None) -> dict[str, str]:
    """For each of a model's columns, its name in a file whose names say nothing."""
    own, known = schema.origin.target, layouts(schema)
    others = [name for name in names if name != target]
    expected = known.get(len(others))
    if expected is None or (target is not None and own in expected):
        raise ValueError(
            f"it has the wrong width: {len(names):,} columns, but the model takes "
            f"{len(schema.origin.columns or schema.kinds) - (own is not None):,}, and a label "
            "if there is one"
        )
    return dict(zip(expected, others, strict=True))


def by_name(schema: Schema, names: Sequence[str]) -> dict[str, str]:
    """For each of a model's columns, its name in a table, which must have all that are used."""
    target = schema.origin.target
    found = matches([*schema.kinds, *([target] if target else [])], names)
    if absent := [name for name, kind in schema.kinds.items() if kind and name not in found]:
        plural = "s" * (len(absent) > 1)
        raise ValueError(f"the model needs the column{plural} {quoted(absent)}, which it lacks")
    return found
