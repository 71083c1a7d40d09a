"""Wording that messages share."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

#: Says what a workflow has decided or is doing. The command line prints it on standard error.
note = logging.getLogger("leansvm.notes").info

#: What a workflow found, as JSON holds it.
type Facts = dict[str, Any]


@contextmanager
def quietly() -> Iterator[None]:
    """Leave out notes and warnings, of a step that is repeated many times."""
    logger = logging.getLogger("leansvm.notes")
    logger.addFilter(refuse := lambda record: False)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.removeFilter(refuse)


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Join items with commas, and cut a long list short."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def quoted(names: Iterable[str]) -> str:
    """Names for a message of one line."""
    return listing(repr(name[:60]) for name in names)


def percent(share: float | None) -> str:
    """An accuracy as text."""
    return "-" if share is None else f"{share:.2%}"


def in_bytes(count: float) -> str:
    """A size as text. A kB is 1,000 bytes."""
    if count < 1000:
        return f"{count:.0f} bytes"
    return f"{count / 1e3:,.1f} kB" if count < 1e6 else f"{count / 1e6:,.1f} MB"
