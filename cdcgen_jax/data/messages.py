"""The log, and lists of names inside messages."""

import logging
from collections.abc import Sequence

log = logging.getLogger("cdcgen")


def some(items: Sequence[str], limit: int = 5) -> str:
    """The first few items on one line, and how many more there are."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(repr(item) for item in items[:limit]) + rest


def lines(items: Sequence[str], limit: int = 50) -> str:
    """An indented item a line, to follow a colon."""
    rest = [f"... and {len(items) - limit:,} more"] if len(items) > limit else []
    return "".join(f"\n  {item}" for item in [*items[:limit], *rest]) + "\n"
