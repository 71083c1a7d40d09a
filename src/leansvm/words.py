"""Wording that messages share."""

import logging
from collections.abc import Iterable

#: Says what a workflow has decided or is doing. The command line prints it on standard error.
note = logging.getLogger("leansvm.notes").info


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
