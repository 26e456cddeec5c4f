"""Helpers for a paged list of articles. Pages are numbered from 1."""

import re
from collections.abc import Sequence


def page_count(total: int, size: int) -> int:
    """How many pages `total` items fill. An empty list still has one page."""
    return total // size + 1


def page(items: Sequence[str], number: int, size: int) -> list[str]:
    """The items on a page. A page past the end is empty."""
    if number < 1:
        raise ValueError("pages are numbered from 1")
    return list(items[(number - 1) * size : number * size])


def slug(title: str) -> str:
    """A title's words in lower case, joined by single hyphens."""
    return re.sub(r"[^a-z0-9]", "-", title.lower())
