"""Small pieces of the sentences that we write."""

import json
from collections.abc import Iterable
from difflib import get_close_matches

# No-break and wide spaces, and the joiners that Persian, Indic scripts and emoji are written with.
_HARMLESS = frozenset("\u00a0\u202f\u3000\u200c\u200d")
_MOST_NAMED = 5
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode
_LONGEST_QUOTE = 260  # A Kubernetes name has up to 253 characters.


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive a terminal or break a header."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in _HARMLESS else char.encode("unicode_escape").decode() for char in text
    )


def quoted(value: object) -> str:
    """A user's value inside one of our sentences: as JSON, on one line, and not endless."""
    text = printable(_as_json(value))
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    """`a`, `a and b`, `a, b and c`."""
    *first, last = list(items) or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def some_of(items: Iterable[str], conjunction: str = "and") -> str:
    """The first few by name, and how many more there are."""
    ordered = sorted(items)
    rest = [f"{len(ordered) - _MOST_NAMED} more"] if len(ordered) > _MOST_NAMED else []
    return listed([*ordered[:_MOST_NAMED], *rest], conjunction)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """A sentence to append to a message, with its leading space; empty when nothing is close."""
    close = get_close_matches(word[:_LONGEST_QUOTE], sorted(set(candidates) - {word}), n=1, cutoff=0.7)
    return f" Did you mean {quoted(close[0])}?" if close else ""
